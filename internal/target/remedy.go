package target

import (
	"fmt"

	"github.com/podupdate/podupdate/internal/reason"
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

func (s StuckResize) validate() error {
	for _, remedy := range [...]Remedy{s.Infeasible, s.Deferred, s.Failing} {
		if remedy != "" && remedy != RemedyRecreate && remedy != RemedyStall {
			return fmt.Errorf("the remedy %q in StuckResize is neither Recreate nor Stall", remedy)
		}
	}
	return nil
}
