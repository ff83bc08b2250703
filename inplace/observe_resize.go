package inplace

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/record"
)

// The conditions that replace status.resize from 1.33, and the reasons that both forms share.
const (
	resizePending    corev1.PodConditionType = "PodResizePending"
	resizeInProgress corev1.PodConditionType = "PodResizeInProgress"

	resizeDeferred   = "Deferred"
	resizeInfeasible = "Infeasible"
)

// A resizeReport is what the kubelet says about the pod's resize, in either version's form.
type resizeReport struct {
	// reason is empty if it says nothing.
	reason, message string
	// current says that it is known to speak of the present spec.
	current bool
}

func resizeReportOf(pod *corev1.Pod) resizeReport {
	for _, name := range [...]corev1.PodConditionType{resizePending, resizeInProgress} {
		if c := condition.Get(pod, name); c != nil && c.Status == corev1.ConditionTrue {
			generation, known := newer.ObservedGeneration(c)
			report := resizeReport{reason: c.Reason, message: c.Message, current: known && generation == pod.Generation}
			if name == resizeInProgress {
				// Its only reason is Error, which the kubelet retries.
				report.reason = "InProgress"
			}
			return report
		}
	}
	return resizeReport{reason: string(pod.Status.Resize)}
}

// forgetUnsentResize drops an intent that was recorded but not carried out. If the resize is
// still wanted, the same intent is noted again, and no write is needed for that.
func forgetUnsentResize(c container, entry *record.Container) {
	r := entry.Resize
	if r == nil || r.From != amountsOf(c.Resources).digest() {
		return
	}
	if r.Restarts {
		unnoteRestart(entry)
	}
	if r.From, r.Restarts = "", false; !r.Superseded {
		entry.Resize = nil
	}
}

// judgeResize reports whether the container has the resources in its spec.
func (o *observation) judgeResize(c container, status *corev1.ContainerStatus, entry *record.Container) (Status, bool) {
	report := resizeReportOf(o.pod)
	shown := amountsOf(c.Resources).shownIn(status)
	switch {
	case o.pod.Spec.NodeName == "", shown && report.reason == "" && !entry.Resize.Superseded:
		return Status{}, true
	case shown:
		// The values may be the old ones come back, and the report may be about another resize.
		return o.believe(c, status, entry, 0)
	case report.reason == resizeDeferred, report.reason == resizeInfeasible:
		return o.judgePending(c, status, entry, report), false
	case status.State.Running == nil:
		// It gets the new size when it starts, which may take a new image first.
		return o.believe(c, status, entry, 0)
	}
	waiting := o.waiting(ReasonResizing, sentence("container "+c.Name+" does not have its new size yet", report.message))
	o.parked = o.parked || waiting.Phase == Stalled
	return waiting, false
}

// judgePending weighs a report that the node has no room, which may be about an earlier resize.
func (o *observation) judgePending(c container, status *corev1.ContainerStatus, entry *record.Container, report resizeReport) Status {
	settling, believed := Status{}, report.current
	if !believed {
		settling, believed = o.believe(c, status, entry, 0)
	}
	o.parked = o.parked || believed
	switch {
	case report.reason == resizeDeferred:
		return o.waiting(ReasonResizeDeferred, sentence("the node has no room for the new size at present", report.message)).or(settling)
	case !believed:
		return settling
	}
	o.infeasible = append(o.infeasible, c)
	infeasible := o.waiting(ReasonResizeInfeasible, sentence("the node can never fit the new size", report.message))
	infeasible.Phase, infeasible.RequeueAfter = NeedsRecreate, 0
	if o.progress.Since != nil {
		infeasible.Since = *o.progress.Since
	}
	return infeasible
}
