package sequence

import (
	"errors"
	"fmt"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// What a record can grow by in one update: a refusal or a failure, and each container's restart.
const (
	roomForUpdate    = 2048
	roomForContainer = 1024
)

// lacksRoom reports whether an update that has yet to begin might run out of room for its record.
func (c *chooser) lacksRoom() bool {
	if c.Stored.Open() || len(c.Work.Containers) == 0 {
		return false
	}
	needed := len(c.draft.Encode()) + roomForUpdate + roomForContainer*len(c.Work.Containers)
	growth := max(0, c.growth(c.values(nil))) + needed - len(c.Pod.Annotations[c.Target.Keys.Progress])
	return needed > record.MaxBytes || growth > record.Room(c.Pod.Annotations)
}

// growth returns what a commit adds to the annotations, apart from the record.
func (s *State) growth(values Values) (bytes int) {
	for key, text := range values.Annotations {
		bytes += record.Growth(s.Pod.Annotations, key, text)
	}
	return bytes + record.Growth(s.Pod.Annotations, s.Target.Keys.Stamp, &values.Stamp)
}

// fits reports whether the server has room for an action's annotations, and we would read them back.
func (s *State) fits(a *Action) bool {
	if a.Kind == Wait || a.Kind == Pull || a.Kind == Resize || a.DryRun {
		return true
	}
	text := a.Record.Encode()
	growth := record.Growth(s.Pod.Annotations, s.Target.Keys.Progress, nil)
	if text != "" {
		growth = record.Growth(s.Pod.Annotations, s.Target.Keys.Progress, &text)
	}
	if a.Kind == Commit {
		growth += s.growth(a.Values)
	}
	return len(text) <= record.MaxBytes && growth <= record.Room(s.Pod.Annotations)
}

// withinRoom replaces an action that does not fit by one that only keeps the gate right.
func (s *State) withinRoom(a Action) Action {
	if s.fits(&a) {
		return a
	}
	c := s.chooser(&s.Record)
	instead := c.rest(c.full())
	instead.Last, instead.Err = a.Last, errors.Join(a.Err, instead.Err)
	if !s.fits(&instead) {
		instead.Record, instead.EndsPull, instead.Last = s.Stored, false, true
		if instead.Kind == Save || instead.Kind == Ask {
			instead.Kind = Wait
		}
	}
	return instead
}

func (c *chooser) full() api.Status {
	return api.Status{Phase: outcome.Stalled, Reason: reason.AnnotationsFull, Message: fmt.Sprintf(
		"the pod's annotations have no room for this update: %d bytes are left of the server's limit, and its record may have %d at most",
		record.Room(c.Pod.Annotations), record.MaxBytes)}
}
