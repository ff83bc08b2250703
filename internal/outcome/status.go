// Package outcome says where a pod stands in its update. Every stage of the engine speaks in these
// terms; package inplace exports and documents them.
package outcome

import (
	"slices"
	"time"

	"github.com/podupdate/podupdate/internal/reason"
)

// A Phase is where a pod stands. The empty one means that there is nothing to report.
type Phase string

// The phases.
const (
	Done            Phase = "Done"
	Waiting         Phase = "Waiting"
	Stalled         Phase = "Stalled"
	NeedsRecreate   Phase = "NeedsRecreate"
	BlockedByPolicy Phase = "BlockedByPolicy"
	Ended           Phase = "Ended"
)

// Status is a phase and its cause.
type Status struct {
	Phase        Phase
	Reason       reason.Code
	Message      string
	Since        time.Time
	RequeueAfter time.Duration
}

// Or returns the status that matters more, which is s in a tie, with the sooner of the two times
// to look again.
func (s Status) Or(other Status) Status {
	ranks := []Phase{"", Done, Waiting, Stalled, NeedsRecreate, BlockedByPolicy}
	if slices.Index(ranks, other.Phase) > slices.Index(ranks, s.Phase) {
		s, other = other, s
	}
	if s.RequeueAfter == 0 || other.RequeueAfter != 0 && other.RequeueAfter < s.RequeueAfter {
		s.RequeueAfter = other.RequeueAfter
	}
	return s
}

// Sentence adds someone else's words, if there are any, to ours.
func Sentence(ours, theirs string) string {
	if theirs == "" {
		return ours
	}
	return ours + ": " + theirs
}
