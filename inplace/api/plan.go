package api

import (
	"fmt"
	"strings"
)

// A Verdict says how a pod gets to its target.
type Verdict string

// An Effect is what one change does to a pod.
type Effect string

// A Change is one field that differs.
type Change struct {
	// Path names the field, such as "spec.containers[db].image".
	Path   string `json:"path"`
	Effect Effect `json:"effect"`
	Reason Reason `json:"reason"`
	// Message is for people, and may be reworded in any release.
	Message string `json:"message"`
}

// Container names the container or init container that the field belongs to. It is empty for a
// field of the pod.
func (c Change) Container() string {
	list, name, _ := strings.Cut(c.Path, "[")
	if list != "spec.containers" && list != "spec.initContainers" {
		return ""
	}
	name, _, _ = strings.Cut(name, "]")
	return name
}

func (c Change) String() string {
	return fmt.Sprintf("%s: %s (%s, %s)", c.Path, c.Message, c.Effect, c.Reason)
}

// A Note tells of a cost that the changes do not show, of something that only the scheduler reads, or
// of a difference from a new pod that [TargetOptions.Accept] allows. It has no bearing on the verdict.
type Note struct {
	// Path names the field that the note is about, such as "spec.volumes[shm]".
	Path string `json:"path"`
	// Code is for programs, and never changes.
	Code Reason `json:"code"`
	// Message is for people, and may be reworded in any release.
	Message string `json:"message"`
}

// String gives the note as one line, as in the text of a [Plan].
func (n Note) String() string { return fmt.Sprintf("%s: %s (%s)", n.Path, n.Message, n.Code) }

// A Plan says what it takes to bring a pod to a target.
type Plan struct {
	Verdict Verdict `json:"verdict"`
	// Restarts names the containers that will restart, in the pod's order. It is empty unless
	// the verdict is InPlace.
	Restarts []string `json:"restarts"`
	// Changes is sorted by path.
	Changes []Change `json:"changes"`
	// Notes is sorted by path. It is empty unless the verdict is InPlace.
	Notes []Note `json:"notes,omitempty"`
}

// Disrupts reports whether carrying the plan out takes the pod out of service.
func (p Plan) Disrupts() bool { return p.Verdict == "Recreate" || len(p.Restarts) > 0 }

// String gives the verdict, and then each change and each note on a line of its own.
func (p Plan) String() string {
	var b strings.Builder
	b.WriteString(string(p.Verdict))
	switch {
	case len(p.Restarts) > 0:
		b.WriteString(", restarting " + strings.Join(p.Restarts, ", "))
	case p.Verdict == "InPlace":
		b.WriteString(", with no restart")
	}
	for _, change := range p.Changes {
		b.WriteString("\n  " + change.String())
	}
	for _, note := range p.Notes {
		b.WriteString("\n  note: " + note.String())
	}
	return b.String()
}
