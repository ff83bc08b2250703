// Package plan finds what is left to change on a pod, and at what cost. It compares what was last
// applied with the target, and applies the difference to the live pod. It reads the progress
// record, and never changes it.
package plan

import (
	"cmp"
	"slices"

	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// A Verdict says how a pod gets to its target.
type Verdict string

// The verdicts.
const (
	UpToDate Verdict = "UpToDate"
	InPlace  Verdict = "InPlace"
	Recreate Verdict = "Recreate"
	Blocked  Verdict = "Blocked"
)

// An Effect is what one change does to a pod.
type Effect string

// The effects.
const (
	EffectLive     Effect = "Live"
	EffectRestart  Effect = "Restart"
	EffectNextRun  Effect = "NextRun"
	EffectIgnored  Effect = "Ignored"
	EffectRecreate Effect = "Recreate"
)

// A Change is one field that differs.
type Change struct {
	Path    string
	Effect  Effect
	Reason  reason.Code
	Message string
}

// A Plan sums up [Work] for the caller.
type Plan struct {
	Verdict  Verdict
	Restarts []string
	Changes  []Change
	Notes    []Note
}

// NeedsNewPod reports whether the target cannot be reached in place.
func (p Plan) NeedsNewPod() bool { return p.Verdict == Recreate || p.Verdict == Blocked }

// Conclude gives the verdict on the work, and on the obstacles that the cluster has raised to it.
// It fails if an unknown capability would decide the verdict.
func (w *Work) Conclude(obstacles []Change) (Plan, error) {
	plan, policy := Plan{Verdict: UpToDate, Changes: slices.Concat(w.Changes, obstacles)}, w.target.Options.Policy
	slices.SortStableFunc(plan.Changes, func(a, b Change) int { return cmp.Compare(a.Path, b.Path) })
	byPolicy := policy == target.AlwaysRecreate && (w.templateChanged || len(obstacles) > 0)
	for i := range plan.Changes {
		change := &plan.Changes[i]
		if change.Effect == EffectIgnored {
			continue
		}
		if byPolicy && change.Effect != EffectRecreate {
			change.Effect, change.Reason = EffectRecreate, reason.Policy
		}
		if change.Effect == EffectRecreate {
			plan.Verdict = Recreate
		} else if plan.Verdict == UpToDate {
			plan.Verdict = InPlace
		}
	}
	switch {
	case plan.Verdict == Recreate && policy == target.InPlaceOnly:
		plan.Verdict = Blocked
	case plan.Verdict == Recreate:
	case w.unknown != nil:
		return Plan{}, w.unknown
	default:
		plan.Notes = slices.Clone(w.notes)
		slices.SortStableFunc(plan.Notes, func(a, b Note) int { return cmp.Compare(a.Path, b.Path) })
		for _, c := range w.Containers {
			if c.Restarts() {
				plan.Restarts = append(plan.Restarts, c.Name)
			}
		}
	}
	return plan, nil
}
