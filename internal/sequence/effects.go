package sequence

import (
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// Restarts names the containers that the action itself restarts, in the pod's order.
func (a *Action) Restarts() (names []string) {
	if a.DryRun {
		return nil
	}
	for _, work := range a.Resizes {
		if work.RestartsForResize {
			names = append(names, work.Name)
		}
	}
	for _, work := range a.Batch {
		if work.IsReplaced() {
			names = append(names, work.Name)
		}
	}
	return names
}

// Changes returns those of the plan that the action itself makes.
func (a *Action) Changes() []api.Change {
	resized, restarts := plan.ResizedPaths(a.Resizes), a.Restarts()
	return slices.DeleteFunc(slices.Clone(a.Plan.Changes), func(change api.Change) bool {
		name := podview.ContainerAt(change.Path)
		switch {
		case a.DryRun, change.Effect == outcome.EffectIgnored, change.Reason == reason.AlreadySet:
			return true
		case change.Reason == reason.ResourcesChanged:
			return !slices.Contains(resized, change.Path)
		case podview.IsImagePath(change.Path):
			return !slices.ContainsFunc(a.Values.Images, func(work *plan.ContainerWork) bool { return work.Name == name })
		case change.Effect == outcome.EffectRestart:
			return !slices.Contains(restarts, name)
		}
		// What is left of a container's is an env var that keeps its value.
		return a.Kind != Commit || name != ""
	})
}
