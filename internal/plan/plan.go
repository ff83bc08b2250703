// Package plan finds what is left to change on a pod, and at what cost. It compares what was last
// applied with the target, and applies the difference to the live pod. It reads the progress
// record, and never changes it.
package plan

import (
	"cmp"
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// UpToDate returns the plan with nothing to do. Its lists are empty and not nil, for the sake of JSON.
func UpToDate() api.Plan {
	return api.Plan{Verdict: outcome.UpToDate, Restarts: []string{}, Changes: []api.Change{}}
}

// Conclude gives the verdict on the work, and on the obstacles that the cluster has raised to it.
// It fails if an unknown capability would decide the verdict.
func (w *Work) Conclude(obstacles []api.Change) (api.Plan, error) {
	plan, policy := UpToDate(), w.target.Options.Policy
	plan.Changes = append(append(plan.Changes, w.Changes...), obstacles...)
	slices.SortStableFunc(plan.Changes, func(a, b api.Change) int { return cmp.Compare(a.Path, b.Path) })
	byPolicy := policy == target.AlwaysRecreate && (w.templateChanged || len(obstacles) > 0)
	for i := range plan.Changes {
		change := &plan.Changes[i]
		if change.Effect == outcome.EffectIgnored {
			continue
		}
		if byPolicy && change.Effect != outcome.EffectRecreate {
			change.Effect, change.Reason = outcome.EffectRecreate, reason.Policy
		}
		if change.Effect == outcome.EffectRecreate {
			plan.Verdict = outcome.Recreate
		} else if plan.Verdict == outcome.UpToDate {
			plan.Verdict = outcome.InPlace
		}
	}
	switch {
	case plan.Verdict == outcome.Recreate && policy == target.InPlaceOnly:
		plan.Verdict = outcome.Blocked
	case plan.Verdict == outcome.Recreate:
	case w.unknown != nil:
		return api.Plan{}, w.unknown
	default:
		plan.Notes = append(plan.Notes, w.notes...)
		slices.SortStableFunc(plan.Notes, func(a, b api.Note) int { return cmp.Compare(a.Path, b.Path) })
		for _, c := range w.Containers {
			if c.Restarts() {
				plan.Restarts = append(plan.Restarts, c.Name)
			}
		}
	}
	return plan, nil
}
