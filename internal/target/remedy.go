package target

import (
	"fmt"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// A Remedy says what to do about a resize that the kubelet does not make. The empty one is the default.
type Remedy string

// The remedies.
const (
	RemedyRecreate Remedy = "Recreate"
	RemedyStall    Remedy = "Stall"
)

// StuckResize has a remedy for each way in which a resize can get stuck.
type StuckResize struct{ Infeasible, Deferred, Failing Remedy }

// Recreates reports whether a resize that is stuck for this reason asks for a new pod.
func (s StuckResize) Recreates(why reason.Code) bool {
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
	for _, why := range [...]reason.Code{reason.ResizeInfeasible, reason.ResizeDeferred, reason.Resizing, reason.RefusedInPlace} {
		if phase := o.phaseFor(why); phase != (&Options{}).phaseFor(why) {
			if verdicts == nil {
				verdicts = record.Verdicts{}
			}
			verdicts[why] = phase
		}
	}
	return verdicts
}

func (o *Options) phaseFor(why reason.Code) outcome.Phase {
	switch {
	case why != reason.RefusedInPlace && !o.StuckResize.Recreates(why):
		return outcome.Stalled
	case o.Policy == InPlaceOnly:
		return outcome.BlockedByPolicy
	}
	return outcome.NeedsRecreate
}

func (s StuckResize) validate() error {
	for _, remedy := range [...]Remedy{s.Infeasible, s.Deferred, s.Failing} {
		if remedy != "" && remedy != RemedyRecreate && remedy != RemedyStall {
			return fmt.Errorf("the remedy %q in StuckResize is neither Recreate nor Stall", remedy)
		}
	}
	return nil
}
