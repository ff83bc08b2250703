package observe

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// judgeRestart reports whether the container runs what the spec now says.
func (o *observer) judgeRestart(c podview.Container, status *corev1.ContainerStatus) (outcome.Status, bool) {
	entry := o.entry(c)
	r := entry.Restart
	if !podview.IsRunning(status) {
		return o.judgeDown(c, status, r), false
	}
	old, doubtful := readRestart(c, status, r)
	if r.Agent && entry.Env != nil && !entry.Env.Describes(status.ContainerID) {
		// It may have the right values already, and then no agent will restart it.
		old = false
	}
	replaced := status.ContainerID != r.ContainerID
	switch {
	case old && r.Agent:
		return o.waiting(reason.AwaitingAgent, "container "+c.Name+" has not been restarted"), false
	case old:
		return o.waiting(reason.Restarting, "the old container "+c.Name+" is still running"), false
	case !status.Ready:
		return o.waiting(reason.ContainerNotReady, "container "+c.Name+" runs, but is not ready"), false
	case !doubtful, replaced && o.options.Witness != nil && o.options.Witness(o.pod, c.Name):
		return outcome.Status{}, true
	case !replaced:
		// It looks no different while the kubelet is stopping it, so give that time too.
		stopping := min(ptr.Deref(o.pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds), 60)
		return o.believe(c, status, time.Duration(stopping)*time.Second)
	}
	return o.believe(c, status, 0)
}

// readRestart says whether a running container is for certain not the one that the spec asks
// for, and otherwise whether there is room for doubt. No one field tells: a crash brings a new
// containerID, and another name for the same content keeps its imageID and status.image.
func readRestart(c podview.Container, status *corev1.ContainerStatus, r *record.Restart) (old, doubtful bool) {
	first, sameID := r.FirstImage(), status.ContainerID == r.ContainerID
	// More restarts than writes means that something crashed.
	doubtful = status.RestartCount-r.Count > r.Writes
	if first == "" {
		// An agent's restart looks like any crash. A resize that is undone in time causes none.
		return sameID && r.Agent, doubtful || sameID || r.Agent || r.Writes > 1
	}
	before, after := imageref.Parse(r.ImageID), imageref.Parse(status.ImageID)
	named := imageref.Same(status.Image, c.Image)
	changed := before.Digest != "" && after.Digest != "" && before.Digest != after.Digest
	// One content has different digests in different repositories.
	otherContent := changed && before.SameRepository(after)
	// The kubelet may have run a superseded image, and need not restart one that is back.
	back := slices.Contains(r.Earlier, c.Image) || len(r.Earlier) == record.MaxEarlier || r.Before == ""
	switch {
	case c.Image == first:
		return otherContent && !named, true
	case sameID, status.ContainerID == r.LastID && !back:
		return true, true
	}
	// A tag that has moved gives the old name new content.
	plain := changed && named || otherContent && !imageref.Same(status.Image, first)
	return false, doubtful || len(r.Earlier) > 0 || !plain
}

// judgeDown is [Down] for a container whose restart is unfinished. Its status may still tell of
// what came before the restart.
func (o *observer) judgeDown(c podview.Container, status *corev1.ContainerStatus, r *record.Restart) outcome.Status {
	down := Down(o.pod, c, &o.draft.Record, o.now)
	why, message := podview.WhyDown(status)
	if o.pod.Spec.NodeName == "" || why == "" {
		return down
	}
	waiting := o.waiting(reason.Restarting, outcome.Sentence("container "+c.Name+" is not running", message))
	exited := status.State.Terminated != nil || podview.WaitingReason(status) == podview.CrashLoop
	if exited && status.ContainerID == r.IDAtLastWrite() {
		// That is the old container's exit.
		return waiting
	}
	// The last image's failure lingers in the status for a moment after a new one is set.
	namesNewImage := why == reason.ImagePullFailed && strings.Contains(message, strconv.Quote(c.Image))
	if left := o.draft.Since().Add(o.settlePeriod()).Sub(o.now); !namesNewImage && left > 0 {
		return waiting.Or(outcome.Status{RequeueAfter: left})
	}
	return down
}

// Down says why a container is not running: a stall if the kubelet reports a failure, else a wait.
func Down(pod *corev1.Pod, c podview.Container, r *record.Record, now time.Time) outcome.Status {
	if pod.Spec.NodeName == "" {
		scheduled := ptr.Deref(condition.Get(pod, corev1.PodScheduled), corev1.PodCondition{})
		return Waiting(r, now, reason.NotScheduled, outcome.Sentence("the pod is not scheduled", scheduled.Message))
	}
	why, message := podview.WhyDown(podview.StatusOf(pod, c.Name))
	if why == "" {
		return Waiting(r, now, reason.Restarting, outcome.Sentence("container "+c.Name+" is not running", message))
	}
	return outcome.Status{Phase: outcome.Stalled, Reason: why, Message: "container " + c.Name + ": " + message, Since: r.Since()}
}
