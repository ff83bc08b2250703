package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// judgeDown is [Down] for a container whose restart is unfinished. Its status may still tell of
// what came before the restart.
func (o *observer) judgeDown(c podview.Container, status *corev1.ContainerStatus) api.Status {
	r, down := o.entry(c).Restart, Down(o.pod, c, &o.draft.Record, o.now)
	why, message := podview.WhyDown(status)
	if o.pod.Spec.NodeName == "" {
		return down
	}
	if o.seeUnlessPlain(c, status); why == "" {
		return down
	}
	if r.ChangesImage() && status.ContainerID != r.ContainerID {
		if o.see(c, status); isPlainlyNew(c, status, r) {
			o.draft.Credit(c.Name, record.Proved)
		}
	}
	waiting := o.waiting(reason.Restarting, outcome.Sentence("container "+c.Name+" is not running", message))
	switch exited := status.State.Terminated != nil || podview.WaitingReason(status) == podview.CrashLoop; {
	case exited && r.PullFailure != "":
		// Between failed pulls, the kubelet reports the old container's exit as a crash loop.
		down.Reason, down.Message = reason.ImagePullFailed, "container "+c.Name+": "+r.PullFailure
		return down
	case podview.FailsToPull(status, c.Image):
		// A status that names the write acknowledges it.
		o.draft.See(status, !r.Overtaken, o.now)
		o.draft.ImageUnpulled(c.Name, message)
		return down
	case podview.FailsToPull(status, r.Before),
		exited && (status.ContainerID == r.ContainerID || o.entry(c).CrashMayBeOld(c.Image, status)):
		return waiting
	}
	// The last image's failure lingers in the status after a new one is set, and does not always name it.
	if left := o.draft.Since().Add(o.settlePeriod()).Sub(o.now); left > 0 {
		return outcome.Worst(waiting, api.Status{RequeueAfter: left})
	}
	return down
}

// Down says why a container is not running: a stall if the kubelet reports a failure, else a wait.
func Down(pod *corev1.Pod, c podview.Container, r *record.Record, now time.Time) api.Status {
	if pod.Spec.NodeName == "" {
		scheduled := ptr.Deref(condition.Get(pod, corev1.PodScheduled), corev1.PodCondition{})
		return Waiting(r, now, reason.NotScheduled, outcome.Sentence("the pod is not scheduled", scheduled.Message))
	}
	why, message := podview.WhyDown(podview.StatusOf(pod, c.Name))
	if why == "" {
		return Waiting(r, now, reason.Restarting, outcome.Sentence("container "+c.Name+" is not running", message))
	}
	return api.Status{Phase: outcome.Stalled, Reason: why, Message: "container " + c.Name + ": " + message, Since: r.Since()}
}

// AwaitingRun says why a container cannot get a higher limit yet: see [podview.StaysUp].
func AwaitingRun(pod *corev1.Pod, c podview.Container, r *record.Record, now time.Time) api.Status {
	if left := podview.Probation(podview.StatusOf(pod, c.Name), now); left > 0 {
		return api.Status{
			Phase: outcome.Waiting, Reason: reason.Resizing, Since: now, RequeueAfter: left,
			Message: "container " + c.Name + " has just crashed, and has to stay up to get a higher limit",
		}
	}
	return Down(pod, c, r, now)
}
