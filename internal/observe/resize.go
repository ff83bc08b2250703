package observe

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// judgeResize reports whether the container has the resources in its spec.
func (o *observer) judgeResize(c podview.Container, status *corev1.ContainerStatus) (outcome.Status, bool) {
	report, shown := podview.ResizeReportOf(o.pod), c.Amounts().ShownIn(status)
	unscheduled, plainlyDone := o.pod.Spec.NodeName == "", shown && report.State == "" && !o.entry(c).Resize.Superseded
	switch {
	case unscheduled, plainlyDone:
		return outcome.Status{}, true
	case shown:
		// The values may be the old ones come back, and the report may be about another resize.
		return o.believe(c, status, 0)
	case report.State == podview.Deferred, report.State == podview.Infeasible:
		return o.judgePending(c, status, report), false
	case !podview.IsRunning(status):
		// It gets the new size when it starts, which may take a new image first.
		return o.believe(c, status, 0)
	}
	waiting := o.waiting(reason.Resizing, outcome.Sentence("container "+c.Name+" does not have its new size yet", report.Message))
	o.facts.Parked = o.facts.Parked || waiting.Phase == outcome.Stalled
	return waiting, false
}

// judgePending weighs a report that the node has no room, which may be about an earlier resize.
func (o *observer) judgePending(c podview.Container, status *corev1.ContainerStatus, report podview.ResizeReport) outcome.Status {
	settling, believed := outcome.Status{}, report.Current
	if !believed {
		settling, believed = o.believe(c, status, 0)
	}
	o.facts.Parked = o.facts.Parked || believed
	switch {
	case report.State == podview.Deferred:
		return o.waiting(reason.ResizeDeferred, outcome.Sentence("the node has no room for the new size at present", report.Message)).Or(settling)
	case !believed:
		return settling
	}
	o.facts.Infeasible = append(o.facts.Infeasible, c)
	return outcome.Status{
		Phase: outcome.NeedsRecreate, Reason: reason.ResizeInfeasible, Since: o.draft.Since(),
		Message: outcome.Sentence("the node can never fit the new size", report.Message),
	}
}
