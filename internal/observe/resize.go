package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podcgroup"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// A StuckResize is one that the kubelet will never make, or has not made by its deadline.
type StuckResize struct {
	podview.Container
	// Status has the reason ResizeInfeasible, ResizeDeferred or, for one that keeps failing, Resizing.
	Status api.Status
}

// observeResize ends a resize once the container has the resources in its spec. It reports whether the
// kubelet has neither made nor refused it.
func (o *observer) observeResize(c podview.Container, status *corev1.ContainerStatus) (unanswered bool) {
	report, shown, entry := podview.ResizeReportOf(o.pod), o.hasSize(c, status), o.entry(c)
	unscheduled, plainlyDone := o.pod.Spec.NodeName == "", shown && report.State == "" && !entry.Resize.Superseded
	waiting, done := api.Status{}, false
	switch {
	case unscheduled, plainlyDone:
		done = true
	case shown && entry.Restart != nil && !entry.Restart.ChangesImage():
		// Judging the restart decides this too.
		return false
	case shown && entry.Resize.Superseded:
		// The values may be the old ones come back.
		waiting, done = o.believe(c, status, 0)
	case shown:
		// The report may be about another container.
		waiting = o.lasted(c, status, 0)
		done = waiting.Phase == ""
	case report.IsPutOff():
		waiting = o.judgePending(c, status, report)
	case !podview.IsRunning(status) && !c.TellsSize(status):
		// It gets the new size when it starts. That may take a new image, which must not be held back.
		var down bool
		// In a crash loop no one container lasts, so the time since the write counts too.
		if waiting, down = o.believe(c, status, 0); down || o.timer(c, o.draft.Since(), o.longestSync()).Phase == "" {
			o.awaitStart(c)
			return false
		}
	case report.State == "" && entry.Restart == nil && o.lacksOnlyCPULimit(c, status):
		waiting, done = o.judgeCPULimit(c, status)
		unanswered = !done && waiting.Phase != outcome.Stalled
		o.facts.ResizeStuck = o.facts.ResizeStuck || waiting.Phase == outcome.Stalled
	default:
		waiting = o.resizing(c, report.Message)
		o.facts.ResizeStuck = o.facts.ResizeStuck || waiting.Phase == outcome.Stalled
		unanswered = !report.Failing && waiting.Phase != outcome.Stalled
		// Before 1.33, a resize that fails just stays in progress.
		o.noteIfStuck(c, waiting, report.Failing || podview.ResizeState(o.pod.Status.Resize) == podview.InProgress)
	}
	o.endResize(c, status, done, waiting)
	return unanswered
}

func (o *observer) resizing(c podview.Container, kubeletsWords string) api.Status {
	return o.waiting(reason.Resizing, outcome.Sentence(c.Noun()+" does not have its new size yet", kubeletsWords))
}

func (o *observer) lacksOnlyCPULimit(c podview.Container, status *corev1.ContainerStatus) bool {
	amounts := c.Amounts()
	amounts[podview.CPULimit] = ""
	return c.Shows(amounts, status)
}

// judgeCPULimit is for a status that keeps the old CPU limit and tells of no resize. A kubelet with
// cpuCFSQuota off enforces no such limit, and never shows another. So once the kubelet has seen the
// resize, or has evidently been at work for longer than a sync can take, that status is its last word.
func (o *observer) judgeCPULimit(c podview.Container, status *corev1.ContainerStatus) (waiting api.Status, done bool) {
	// Any resize of that limit alone looks like this at first.
	if waiting = o.timer(c, o.draft.Since(), o.settlePeriod()); waiting.Phase == "" {
		waiting, done = o.believe(c, status, 0)
	}
	if done && !o.entry(c).IsAcked() {
		waiting = o.timer(c, o.draft.Since(), o.longestSync())
		done = waiting.Phase == "" && o.kubelet.IsAlive()
	}
	if done {
		return api.Status{}, true
	}
	return outcome.Worst(o.resizing(c, ""), api.Status{RequeueAfter: waiting.RequeueAfter}), false
}

// believe reports whether a doubtful status of a resize has lasted for the settle period since the kubelet
// acknowledged it, which it does before it acts. With no acknowledgement to be had, extra is added.
func (o *observer) believe(c podview.Container, status *corev1.ContainerStatus, extra time.Duration) (api.Status, bool) {
	switch {
	case o.see(c, status).Acks > 0:
		extra = 0
	case o.kubelet.IsBehind():
		return o.waiting(reason.Settling, "the kubelet has not seen the latest spec"), false
	default:
		o.facts.InDoubt = true
	}
	waiting := o.lasted(c, status, extra)
	return waiting, waiting.Phase == ""
}

// awaitsRestart reports whether the kubelet may still have to replace the container.
func (o *observer) awaitsRestart(c podview.Container) bool {
	return o.entry(c).Restart != nil && !o.facts.Restarts[c.Name].HasLanded()
}

// hasSize reports whether status shows the size in the spec.
func (o *observer) hasSize(c podview.Container, status *corev1.ContainerStatus) bool {
	amounts := c.Amounts()
	switch {
	case !c.Shows(amounts, status):
		return false
	case c.IsPodLevel(), c.RunsOnce():
		// These show their new size before all of the resize is made.
		return podview.ResizeReportOf(o.pod).State == ""
	}
	// A container's status says nothing of a limit that it inherits.
	inherits := c.RestartsForPodLimit(amounts, podview.CPULimit) || c.RestartsForPodLimit(amounts, podview.MemoryLimit)
	return !inherits || o.draft.Container(podview.PodLevelName).Resize == nil
}

// isStuckOnLivePart reports whether the kubelet cannot get on with a resize of which nothing is left that
// restarts c. The restart is then judged by itself, so that the pod can serve meanwhile.
func (o *observer) isStuckOnLivePart(c podview.Container, status *corev1.ContainerStatus) bool {
	report := podview.ResizeReportOf(o.pod)
	// Behind a resize that is put off, an earlier one may still be in progress.
	stuck := report.Failing || report.State == podview.Deferred && !condition.IsTrue(o.pod, podview.ResizeInProgress)
	return stuck && podview.IsRunning(status) && c.TellsSize(status) && !c.RestartsToGet(c.Amounts(), status) &&
		o.draft.Container(podview.PodLevelName).Resize == nil
}

// awaitStart says why a container is down, unless judging its new image does.
func (o *observer) awaitStart(c podview.Container) {
	if !o.entry(c).Restart.ChangesImage() {
		o.report(Down(o.pod, c, &o.draft.Record, o.now))
	}
}

func (o *observer) endResize(c podview.Container, status *corev1.ContainerStatus, done bool, waiting api.Status) {
	if !done {
		o.facts.Resizing = true
		o.report(waiting)
		return
	}
	podcgroup.Judge(o.pod, &o.draft, c.Name)
	o.draft.Resized(c, status)
}

func (o *observer) noteIfStuck(c podview.Container, status api.Status, kubeletSaysSo bool) {
	if status.Phase == outcome.Stalled && kubeletSaysSo {
		o.facts.Stuck = append(o.facts.Stuck, StuckResize{c, status})
	}
}

// judgePending weighs a report that the node has no room, which may be about an earlier resize.
func (o *observer) judgePending(c podview.Container, status *corev1.ContainerStatus, report podview.ResizeReport) api.Status {
	settling, believed := api.Status{}, report.Current
	if !believed {
		// A paused kubelet goes on showing what it said of the resize that this one replaced.
		var extra time.Duration
		if o.entry(c).Resize.Superseded {
			extra = pullAllowance
		}
		settling, believed = o.believe(c, status, extra)
	}
	o.facts.ResizeStuck = o.facts.ResizeStuck || believed
	switch {
	case report.State == podview.Deferred:
		deferred := o.waiting(reason.ResizeDeferred, outcome.Sentence("the node has no room for the new size at present", report.Message))
		o.noteIfStuck(c, deferred, believed)
		return outcome.Worst(deferred, settling)
	case !believed:
		return settling
	}
	infeasible := api.Status{
		Phase: outcome.NeedsRecreate, Reason: reason.ResizeInfeasible, Since: o.draft.Since(),
		Message: outcome.Sentence("the node can never fit the new size", report.Message),
	}
	o.facts.Stuck = append(o.facts.Stuck, StuckResize{c, infeasible})
	return infeasible
}
