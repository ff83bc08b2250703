// Package outcome has the phases, verdicts and effects in which every stage of the engine speaks. Package
// inplace exports and documents them.
package outcome

import (
	"slices"
	"time"

	"github.com/podupdate/podupdate/inplace/api"
)

// The phases.
const (
	Done            api.Phase = "Done"
	Waiting         api.Phase = "Waiting"
	Stalled         api.Phase = "Stalled"
	NeedsRecreate   api.Phase = "NeedsRecreate"
	BlockedByPolicy api.Phase = "BlockedByPolicy"
	Ended           api.Phase = "Ended"
)

// Worst returns the status that matters most, which is the first in a tie, with the soonest of the times
// to look again. One with no phase has nothing to report.
func Worst(s api.Status, others ...api.Status) api.Status {
	ranks := []api.Phase{"", Done, Waiting, Stalled, NeedsRecreate, BlockedByPolicy}
	for _, other := range others {
		if slices.Index(ranks, other.Phase) > slices.Index(ranks, s.Phase) {
			s, other = other, s
		}
		s.RequeueAfter = Sooner(s.RequeueAfter, other.RequeueAfter)
	}
	return s
}

// Sooner returns the first of two times to look again, where zero is never.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b > 0 && b < a {
		return b
	}
	return a
}

// Sentence adds someone else's words, if there are any, to ours.
func Sentence(ours, theirs string) string {
	if theirs == "" {
		return ours
	}
	return ours + ": " + theirs
}
