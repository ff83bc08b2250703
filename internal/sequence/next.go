package sequence

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// This file chooses the action for a pod. In each function the first case that holds wins.
//
//	next     may the update go on at all?
//	advance  if so, what comes next: pull, resize, drain, restart
//	drain    how the pod leaves service ahead of a restart, between the caller's pauses
//	rest     if nothing of the target is to be written now: keep the gate right, and wait
//
// The gate is the readiness gate that keeps the pod out of service while containers restart. A
// commit is the write to the pod itself: its stamp, metadata and images. A batch is the containers
// that restart together. saveOrWait is Save if the record has news, such as a grace period or a pull
// that has just begun, and otherwise Wait.
//
// The answer to an action leads back here, except in three cases that only note it and then rest:
// [AfterRejection], [AfterDryRun] and [AfterPull].

// Next chooses the action. One whose annotations would not fit on the pod gives way to a stall.
func Next(s *State) Action { return s.withinRoom(next(s)) }

func next(s *State) Action {
	c := s.chooser(&s.Record)
	switch {
	case s.PlanErr != nil:
		// That there is no plan is no reason to keep the pod from serving.
		action := c.rest(c.pending("there is no plan"))
		if c.isPaused() {
			return action
		}
		return action.last(s.PlanErr)
	case outcome.NeedsNewPod(s.Plan):
		// The template says so, or the server or the kubelet has refused for good.
		return c.rest(c.impossible())
	case s.Work.Invalid.Phase != "":
		return c.rest(s.Work.Invalid)
	case s.Record.Refusal() != nil:
		// The server has refused, and may yet change its mind.
		return c.retry()
	case s.Plan.Verdict == outcome.UpToDate && !s.Record.LagsStamp():
		// Everything is written. This is Done once the kubelet has finished and the gate is open.
		return c.rest(c.done())
	case s.Hold:
		return c.rest(c.held())
	}
	return c.advance()
}

// advance moves towards the target, in the order that keeps the pod serving longest.
func (c *chooser) advance() Action {
	c.noteAllIfUnstamped()
	if c.lacksRoom() {
		return c.chooser(&c.Record).rest(c.full())
	}
	if images := c.imagesToPull(); len(images) > 0 {
		return c.pull(images)
	}
	if c.endPull(); c.envWait.Phase != "" && len(c.Work.Resizes()) > 0 && !c.hasResizeToSend() {
		// Until a resize is sent, a note whose values have come back would pass for one that it has made.
		return c.rest(c.envWait)
	}
	if early := c.increasesTooEarly(); len(early) > 0 {
		return c.getRunning(early)
	}

	live, batch := c.Work.LiveResizes(&c.Record), c.nextBatch()
	switch {
	case c.Facts.Unanswered && !c.hasResizeToSend():
		// Were it undone now, status would look the same whether or not the kubelet had seen either.
		return c.rest(c.kubelet())
	case len(live) > 0:
		// These restart nothing.
		return c.resize(live)
	case c.awaitsResize():
		return c.rest(c.kubelet())
	case len(batch) == 0:
		// What is left restarts nothing.
		return c.commit(nil)
	}

	if waiting, heldUp := c.holdsUp(batch); heldUp && !slices.ContainsFunc(batch, c.isRecorded) {
		if c.fixesInitContainer() {
			// The pod is stuck on an init container. No other can start until that has its new image.
			return c.commit(nil)
		}
		return c.rest(waiting)
	}
	if action, draining := c.drain(batch); draining {
		return action
	}

	switch resizes := c.resizesWith(batch); {
	case len(resizes) == 0:
		return c.commit(batch)
	case slices.ContainsFunc(c.Work.Readers, plan.Reader.ReadsChangedMetadata):
		// The resize restarts a container, which has to find the new labels and annotations in place.
		return c.commit(nil)
	default:
		// The batch's images follow once these are done.
		return c.resize(resizes)
	}
}

// getRunning is for containers that need a higher limit, which reaches only one that runs. So what
// may get them to run goes first: a CPU limit that they can start with, and their images.
func (c *chooser) getRunning(early []*plan.ContainerWork) Action {
	switch resizes, fixes := c.Work.CPUFixes(), c.fixes(early); {
	case len(resizes) > 0:
		return c.resize(resizes)
	case len(fixes) > 0:
		if action, draining := c.drain(fixes); draining {
			return action
		}
		return c.commit(fixes)
	case c.fixesInitContainer():
		return c.commit(nil)
	}
	return c.rest(c.awaitingRun(early[0]))
}

// drain does all that comes ahead of a restart. Once batch may restart, there is no action.
func (c *chooser) drain(batch []*plan.ContainerWork) (action Action, draining bool) {
	c.beginUpdate()
	if c.pausesAt(record.BeforeDrain) {
		return c.pauseInService(), true
	}
	if action, leaving := c.leaveService(batch); leaving {
		return action, true
	}
	if waiting := c.awaitTurn(batch); waiting.Phase != "" {
		return c.askOrWait(waiting), true
	}
	if c.pausesAt(record.BeforeRestart) {
		return c.saveOrWait(c.pause(record.BeforeRestart)), true
	}
	// The caller has not seen the containers that this restart brings.
	c.draft.Unpass(record.BeforeOpen)
	return Action{}, false
}

// leaveService takes the pod out of service. Once it is out, there is no action.
func (c *chooser) leaveService(batch []*plan.ContainerWork) (action Action, leaving bool) {
	if c.refreshesMountsFirst() {
		// The kubelet starts a container without waiting for the new files, and a subPath keeps the one
		// that it finds. So the labels and annotations go ahead.
		return c.commit(nil), true
	}
	if c.mustClose(batch) {
		c.beginWait(c.options.Deadline)
		return c.closeGate(c.pending("the gate is about to be closed")), true
	}
	if drain := c.draft.Drain(); drain == nil || drain.Until != nil && c.hasGate() && condition.IsTrue(c.Pod, corev1.PodReady) {
		// Someone else has closed the gate, or has had it open.
		c.draft.BeginDrain()
		c.beginWait(c.options.Deadline)
	}
	switch {
	case !c.hasGate():
		return c.awaitMounts()
	case c.Facts.Draining.Phase != "":
		return c.askOrWait(c.Facts.Draining), true
	case c.draft.Drain().Until == nil:
		return c.saveOrWait(c.pending("a drain is about to be recorded")), true
	}
	if left, length := c.graceLeft(batch); left > 0 {
		return c.askOrWait(c.inGracePeriod(left, length)), true
	}
	return Action{}, false
}

// rest writes none of the target's values. It reports status, or the kubelet's if that is worse.
func (c *chooser) rest(status api.Status) Action {
	c.endPull()
	return c.keepGateRight(status)
}

// keepGateRight has the gate closed exactly while a container may still be stopped for a restart, or
// the caller has yet to pass the new ones. Otherwise it opens the gate, also that of a new pod.
func (c *chooser) keepGateRight(status api.Status) Action {
	status = outcome.Worst(status, c.kubelet())
	restarts, gates := c.restarts(), podview.GatesToOpen(c.Pod, c.options.Gate)
	mayOpen := c.mayOpen(restarts)
	if c.guardsGate(restarts, status) {
		status, mayOpen = c.pauseBeforeOpen(restarts, status), false
	}
	if mayOpen {
		if c.endDrain(restarts); len(gates) == 0 {
			return c.askOrWait(status)
		}
		// Of the owners that drain a pod, the last to finish opens the gates.
		switch other, err := observe.OthersDrain(c.Pod, c.Target.Keys.Progress, c.Now); {
		case err != nil:
			return Action{Kind: Wait, Err: err}
		case other.Phase != "":
			return c.askOrWait(outcome.Worst(status, other))
		}
		return c.openGates(status, gates)
	}
	if c.mustClose(nil) {
		return c.closeGate(status)
	}
	if c.draft.Drain() == nil {
		c.draft.BeginDrain()
	}
	if draining := c.Facts.Draining; len(restarts) == 0 {
		status = outcome.Worst(status, draining)
	} else {
		status = outcome.Worst(status, api.Status{RequeueAfter: draining.RequeueAfter})
	}
	return c.askOrWait(status)
}

// retry lets the pod serve, and then asks with a dry run whether the refused write would now pass.
// [AfterDryRun] lifts the refusal if so.
func (c *chooser) retry() Action {
	action := c.rest(c.refused())
	if action.Kind != Wait || action.Err != nil || c.Hold || c.isPaused() {
		return action
	}
	return c.dryRun(action.Status)
}

// pull keeps the pod serving while its node gets the images. The record comes first, so that
// whoever resumes will remove the pulling pod.
func (c *chooser) pull(images map[string]string) Action {
	c.beginPullIfDue(images)
	action := c.keepGateRight(c.pulling(""))
	if action.Kind == Wait && action.Err == nil && c.draft.Pull().Failure == nil {
		action.Kind, action.Images = Pull, images
	}
	return action
}

// resize takes two actions, because pods/resize drops annotations: it saves the intent, and on the
// next pass sends the resize.
func (c *chooser) resize(resizes []*plan.ContainerWork) Action {
	if !c.hasResizeToSend() && c.wouldLeaveEnvUnknown(func(r plan.Reader) bool { return r.ReadsSizeOf(resizes) }) {
		return c.rest(c.kubelet())
	}
	c.noteResizes(resizes)
	if c.recordIsStored() && c.leavesKubeletTime() {
		return c.sendResize(c.pending("a resize is about to be sent"), resizes)
	}
	c.beginWait(c.timeForResize())
	c.dateIncreases(resizes)
	return c.action(Save, c.pending("a resize is about to be recorded"))
}
