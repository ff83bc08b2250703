package inplace

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/record"
)

// An observation holds a pod's status against its progress record. It brings the record up to
// date as it goes: what the kubelet has finished is struck off.
type observation struct {
	pod      *corev1.Pod
	progress *record.Progress
	now      time.Time
	options  *TargetOptions

	// status is empty if nothing is left for the kubelet to do.
	status Status
	// resizing says that a resize is unfinished, and parked that the kubelet is not getting on
	// with it.
	resizing, parked bool
	// infeasible has the containers whose resize will never be made.
	infeasible []container
	// dropped has the containers whose image the server did not change.
	dropped []container
	// unsaved says that the record has gained something that must be written even if nothing
	// else is.
	unsaved bool
}

func observe(pod *corev1.Pod, progress *record.Progress, now time.Time, options *TargetOptions) observation {
	o := observation{pod: pod, progress: progress, now: now, options: options}
	for name := range progress.Containers {
		if findContainer(&pod.Spec, name).Container == nil {
			delete(progress.Containers, name)
		}
	}
	for c := range containers(&pod.Spec) {
		if entry := progress.Containers[c.Name]; entry != nil {
			o.observeContainer(c, statusOf(pod, c.Name), entry)
		}
	}
	return o
}

func (o *observation) observeContainer(c container, status *corev1.ContainerStatus, entry *record.Container) {
	forgetUnsentResize(c, entry)
	o.forgetDroppedImage(c, status, entry)
	if entry.Resize != nil {
		if waiting, done := o.judgeResize(c, status, entry); done {
			// A container that is down has yet to start with its new size.
			entry.Resize, entry.Updated = nil, entry.Updated || status.State.Running == nil
		} else {
			o.status, o.resizing = o.status.or(waiting), true
		}
	}
	switch {
	case entry.Restart == nil:
		if entry.Updated && status.State.Running == nil && !o.progress.Open() {
			// A new image can run just long enough to pass for good.
			o.status = o.status.or(o.judgeDown(c, status, nil))
		}
	case entry.Resize != nil && firstImage(entry.Restart) == "":
		// The restart comes with the resize.
	default:
		waiting, done := o.judgeRestart(c, status, entry)
		if done {
			finishRestart(c, status, entry)
		}
		o.status = o.status.or(waiting)
	}
	if entry.Resize == nil && entry.Restart == nil {
		entry.Settling = nil
	}
}

// believe reports whether a doubtful status has now looked the same for the settle period and
// extra. If not, it returns the wait.
func (o *observation) believe(c container, status *corev1.ContainerStatus, entry *record.Container, extra time.Duration) (Status, bool) {
	if generation, known := newer.ObservedGeneration(&o.pod.Status); known && generation < o.pod.Generation {
		return o.waiting(ReasonSettling, "the kubelet has not seen the latest spec"), false
	}
	look := digest.Strings(status.ContainerID, c.Image, amountsOf(c.Resources).digest(), resizeReportOf(o.pod).reason)
	if entry.Settling == nil || entry.Settling.Status != look {
		entry.Settling, o.unsaved = &record.Settling{Status: look, Since: o.now}, true
	}
	left := entry.Settling.Since.Add(o.settlePeriod() + extra).Sub(o.now)
	if left <= 0 {
		return Status{}, true
	}
	return Status{
		Phase: Waiting, Reason: ReasonSettling, Since: entry.Settling.Since, RequeueAfter: left,
		Message: "the status of container " + c.Name + " could be left over from before",
	}, false
}

func (o *observation) settlePeriod() time.Duration {
	return cmp.Or(time.Duration(o.progress.SettleMillis)*time.Millisecond, o.options.SettlePeriod)
}

// waiting returns a wait that becomes a stall at the record's deadline.
func (o *observation) waiting(reason Reason, message string) Status {
	status := Status{Phase: Waiting, Reason: reason, Message: message, Since: ptr.Deref(o.progress.Since, time.Time{})}
	if deadline := o.progress.Deadline; deadline != nil && o.now.Before(*deadline) {
		status.RequeueAfter = deadline.Sub(o.now)
	} else if deadline != nil {
		status.Phase, status.Since = Stalled, *deadline
	}
	return status
}
