package plan

import (
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Obstacles returns what the kubelet and the server have said cannot be done in place.
func (w *Work) Obstacles(facts *observe.Facts, r *record.Record) []api.Change {
	return slices.Concat(w.stuckResizes(facts, r), w.refusedChanges(r.Refusal()), w.downAtOldSize(r))
}

// Outdates reports whether the record's refusal is about a write that is no longer wanted. id is
// the target's.
func (w *Work) Outdates(facts *observe.Facts, r *record.Record, id string) bool {
	targetChanged := r.Refusal().Target != id
	resizeWithdrawn := r.Refusal().Resize && len(w.Resizes()) == 0
	nothingLeft := len(w.Changes) == 0 && len(w.stuckResizes(facts, r)) == 0 && !r.LagsStamp()
	return targetChanged || resizeWithdrawn || nothingLeft
}

// stuckResizes returns those for which the caller wants a new pod, unless the target has another size to try.
func (w *Work) stuckResizes(facts *observe.Facts, r *record.Record) (obstacles []api.Change) {
	if len(facts.Stuck) == 0 || len(w.LiveResizes(r)) > 0 || w.SupersedesResize(r) {
		return nil
	}
	for _, stuck := range facts.Stuck {
		if w.target.Options.RecreatesFor(stuck.Status.Reason) {
			obstacles = append(obstacles, obstacle(stuck.Path(".resources"), stuck.Status.Reason, stuck.Status.Message))
		}
	}
	return obstacles
}

// refusedChanges returns none if a new pod would not help, or the caller prefers a stall.
func (w *Work) refusedChanges(refusal *record.Refusal) (obstacles []api.Change) {
	if refusal == nil {
		return nil
	}
	switch status := observe.Failed(refusal.Failure); {
	case status.Phase != outcome.NeedsRecreate:
	case status.Reason == reason.ResizeInfeasible && !w.target.Options.RecreatesFor(status.Reason):
	case refusal.Resize:
		for _, c := range w.Resizes() {
			obstacles = append(obstacles, obstacle(c.Path(".resources"), status.Reason, status.Message))
		}
	default:
		obstacles = append(obstacles, obstacle("spec", status.Reason, status.Message))
	}
	return obstacles
}

func obstacle(path string, why api.Reason, message string) api.Change {
	return api.Change{Path: path, Effect: outcome.EffectRecreate, Reason: why, Message: message}
}

// LiveResizes returns the resizes that can go ahead while the pod serves.
func (w *Work) LiveResizes(r *record.Record) []*ContainerWork {
	live := w.liveParts()
	if len(live) == 0 || !w.CanGoAhead(live) {
		return nil
	}
	for name, entry := range r.Containers() {
		stuckRestart := entry.Resize != nil && entry.Restart != nil && r.Drain() == nil
		// The kubelet admits a pod's resizes as one, so these could set off that restart with no drain.
		if c := w.Container(name); stuckRestart && (c == nil || !c.ResizesLive()) {
			return nil
		}
	}
	return live
}

// SupersedesResize reports whether the target changes a resize that is still unfinished.
func (w *Work) SupersedesResize(r *record.Record) bool {
	return slices.ContainsFunc(w.Containers, func(c *ContainerWork) bool { return c.SupersedesResize(r) })
}

// SupersedesResize reports whether that is so for c.
func (c *ContainerWork) SupersedesResize(r *record.Record) bool {
	return c.Resizes() && r.Container(c.Name).Resize != nil
}
