package sequence

import (
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Every chooser starts with no pause in its draft, so an update waits only where next.go has it wait
// again. What the caller has passed stays passed until the target changes, or the pod is back in
// service with the update over or called off.

// reviewPauses brings the record's pauses up to date with the target and the pod.
func (s *State) reviewPauses(draft *record.Draft) {
	if draft.HasPauses() && draft.Pauses().Target != s.Target.ID(s.Stamp) {
		// The new target may restart other containers than those which the caller has weighed.
		draft.LeavePause()
		draft.Unpass(record.BeforeDrain, record.BeforeRestart)
	}
	if s.Stored.Drain() == nil || !s.stopsAt(&draft.Record, record.BeforeOpen) {
		draft.WaivePause()
		return
	}
	for name, entry := range s.Stored.Containers() {
		if r := entry.Restart; r != nil && r.By != record.Stranger && r.ContainerID != podview.StatusOf(s.Pod, name).ContainerID {
			draft.OwePause(name)
		}
	}
}

// stopsAt reports whether the caller wants a pause at point, and has not passed it.
func (s *State) stopsAt(r *record.Record, point api.PausePoint) bool {
	return slices.Contains(s.Target.Options.Pauses, point) && !r.Pauses().HasPassed(point)
}

func (c *chooser) pausesAt(point api.PausePoint) bool { return c.stopsAt(&c.draft.Record, point) }

// isPaused is asked before an error is returned. A caller that gets one may never look at the pause,
// and the gate would stay closed. The error comes once it has resumed.
func (c *chooser) isPaused() bool { return c.draft.Pauses().Waiting != nil }

// pause has the update wait at point. The caller hears of it once it is on the pod.
func (c *chooser) pause(point api.PausePoint) api.Status {
	if pauses := c.Record.Pauses(); pauses.WaitsAt(point) {
		c.draft.Pause(pauses.Target, *pauses.Waiting)
		return observe.Paused(*pauses.Waiting, c.Now)
	}
	c.draft.Pause(c.Target.ID(c.Stamp), record.Pause{Point: point, Since: c.Now, Deadline: c.Now.Add(c.options.PauseDeadline)})
	return c.pending("a pause is about to be recorded")
}

// pauseInService waits ahead of the drain. It leaves out the kubelet's trouble with an earlier
// target, which this one may be about to fix.
func (c *chooser) pauseInService() Action {
	status := c.pause(record.BeforeDrain)
	action := c.rest(status)
	action.Status = outcome.Worst(status, api.Status{RequeueAfter: action.Status.RequeueAfter})
	return action
}

// guardsGate reports whether the gate has to stay closed for a pause at BeforeOpen. It then cannot
// open early, nor as the last question to the kubelet: any unfinished restart may yet replace a container.
func (c *chooser) guardsGate(restarts []observe.RestartFacts, status api.Status) bool {
	// With no room to record the pause, nobody could resume it.
	return c.pausesAt(record.BeforeOpen) && c.draft.Drain() != nil && status.Reason != reason.AnnotationsFull &&
		(len(restarts) > 0 || len(c.draft.Pauses().Restarted) > 0)
}

// pauseBeforeOpen pauses once the right containers run. They need not be ready: that may be what the
// caller's work brings about.
func (c *chooser) pauseBeforeOpen(restarts []observe.RestartFacts, status api.Status) api.Status {
	pauses := c.draft.Pauses()
	switch more := len(c.Plan.Restarts) > 0; {
	case pauses.Waiting != nil, len(pauses.Restarted) == 0, more && len(restarts) > 0,
		slices.ContainsFunc(restarts, func(r observe.RestartFacts) bool { return !r.HasLanded() }):
		return status
	case more && status.Phase == outcome.Waiting && !c.isCalledOff() && !c.Facts.ResizeStuck:
		// One pause after the last restart serves for all.
		status.Message += "; the pod stays out of service for the restarts to come"
		return status
	}
	return outcome.Worst(c.pause(record.BeforeOpen), status)
}

// isCalledOff reports whether nothing more of the target is to be written for now.
func (c *chooser) isCalledOff() bool {
	return c.Hold || c.PlanErr != nil || outcome.NeedsNewPod(c.Plan) || c.Work.Invalid.Phase != "" || c.draft.Refusal() != nil
}

// endDrain lets the pod serve. If its update is called off, it may serve for long and become a primary
// again, so what the caller did at a pause no longer holds.
func (c *chooser) endDrain(restarts []observe.RestartFacts) {
	if c.draft.EndDrain(); !c.draft.HasPauses() {
		return
	}
	c.draft.WaivePause()
	if c.isCalledOff() || len(c.nextBatch()) == 0 {
		c.draft.Unpass(record.BeforeDrain, record.BeforeRestart)
	}
	if len(restarts) == 0 {
		c.draft.Unpass(record.BeforeOpen)
	}
}

// PauseOf returns the pause that the pod is at and that the action leaves it at, with the containers
// that it is about. It is nil if there is none.
func PauseOf(s *State, action *Action) (*record.Pause, []string) {
	pauses := action.Record.Pauses()
	switch {
	case pauses.Waiting == nil, !s.Record.Pauses().WaitsAt(pauses.Waiting.Point):
		return nil, nil
	case pauses.WaitsAt(record.BeforeOpen):
		return pauses.Waiting, slices.Clone(pauses.Restarted)
	}
	return pauses.Waiting, slices.Clone(s.Plan.Restarts)
}

// Resume returns the action that passes a pause, and that pause. Both are nil unless the pod's
// update to the target waits at point.
func Resume(in Input, point api.PausePoint) (*Action, *record.Pause, error) {
	if err := record.ValidatePoint(point); err != nil {
		return nil, nil, err
	}
	stamp, err := in.Target.StampFor(in.Pod)
	if err != nil {
		return nil, nil, err
	}
	stored, err := record.Read(in.Pod.Annotations, in.Target.Keys.Progress)
	pauses := stored.Pauses()
	if err != nil || podview.HasEnded(in.Pod) || !pauses.WaitsAt(point) || pauses.Target != in.Target.ID(stamp) {
		return nil, nil, err
	}
	draft := stored.Edit()
	draft.Resume()
	return &Action{Kind: Save, Record: draft.Record}, pauses.Waiting, nil
}
