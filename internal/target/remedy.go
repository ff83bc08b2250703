package target

import (
	"fmt"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// The remedies for a resize that the kubelet does not make.
const (
	RemedyRecreate api.Remedy = "Recreate"
	RemedyStall    api.Remedy = "Stall"
)

// RecreatesFor reports whether a resize that is stuck for this reason asks for a new pod.
func (o *Options) RecreatesFor(why api.Reason) bool {
	s := o.StuckResize
	switch why {
	case reason.ResizeInfeasible:
		return s.Infeasible != RemedyStall
	case reason.ResizeDeferred:
		return s.Deferred == RemedyRecreate
	}
	return s.Failing == RemedyRecreate
}

// Verdicts returns the phase for each obstacle to which the options give another than its default.
func (o *Options) Verdicts() (verdicts record.Verdicts) {
	for _, why := range [...]api.Reason{reason.ResizeInfeasible, reason.ResizeDeferred, reason.Resizing, reason.RefusedInPlace} {
		if phase := o.phaseFor(why); phase != (&Options{}).phaseFor(why) {
			if verdicts == nil {
				verdicts = record.Verdicts{}
			}
			verdicts[why] = phase
		}
	}
	return verdicts
}

func (o *Options) phaseFor(why api.Reason) api.Phase {
	switch {
	case why != reason.RefusedInPlace && !o.RecreatesFor(why):
		return outcome.Stalled
	case o.Policy == InPlaceOnly:
		return outcome.BlockedByPolicy
	}
	return outcome.NeedsRecreate
}

func validateRemedies(s api.StuckResize) error {
	for _, remedy := range [...]api.Remedy{s.Infeasible, s.Deferred, s.Failing} {
		if remedy != "" && remedy != RemedyRecreate && remedy != RemedyStall {
			return fmt.Errorf("the remedy %q in StuckResize is neither Recreate nor Stall", remedy)
		}
	}
	return nil
}
