package record

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/api"
)

// The places where an update can wait for the caller, in the order in which it meets them.
const (
	BeforeDrain   api.PausePoint = "BeforeDrain"
	BeforeRestart api.PausePoint = "BeforeRestart"
	BeforeOpen    api.PausePoint = "BeforeOpen"
)

// ValidatePoint fails for a point that does not exist.
func ValidatePoint(p api.PausePoint) error {
	if p != BeforeDrain && p != BeforeRestart && p != BeforeOpen {
		return fmt.Errorf("pause %.80q is none of BeforeDrain, BeforeRestart and BeforeOpen", p)
	}
	return nil
}

// Pauses says how far the caller has let an update go. Drafts share it, so it is replaced and never changed.
type Pauses struct {
	// Target is a digest of the target that Waiting and Passed hold for.
	Target  string           `json:"target,omitempty"`
	Waiting *Pause           `json:"waiting,omitempty"`
	Passed  []api.PausePoint `json:"passed,omitempty"`
	// Restarted has the containers that were replaced behind the closed gate, in order of name. They
	// are what a pause at BeforeOpen is owed for, whatever the target.
	Restarted []string `json:"restarted,omitempty"`
}

// A Pause is a wait for the caller. It has a clock of its own, as the kubelet may be awaited too.
type Pause struct {
	Point    api.PausePoint `json:"point"`
	Since    time.Time      `json:"since"`
	Deadline time.Time      `json:"deadline"`
}

// Pauses is empty unless the update has met a pause, or owes one.
func (r *Record) Pauses() Pauses { return ptr.Deref(r.progress.Pauses, Pauses{}) }

// HasPauses reports whether [Record.Pauses] holds anything.
func (r *Record) HasPauses() bool { return r.progress.Pauses != nil }

// WaitsAt reports whether the update is paused at point.
func (p Pauses) WaitsAt(point api.PausePoint) bool {
	return p.Waiting != nil && p.Waiting.Point == point
}

// HasPassed reports whether the caller has resumed the update at point.
func (p Pauses) HasPassed(point api.PausePoint) bool { return slices.Contains(p.Passed, point) }

func (d *Draft) editPauses(edit func(*Pauses)) {
	p := d.Pauses()
	edit(&p)
	if d.progress.Pauses = nil; p.Waiting != nil || len(p.Passed) > 0 || len(p.Restarted) > 0 {
		d.progress.Pauses = ptr.To(p)
	}
}

// Pause has the update to target wait for the caller.
func (d *Draft) Pause(target string, pause Pause) {
	d.editPauses(func(p *Pauses) { p.Target, p.Waiting = target, &pause })
}

// LeavePause ends the wait without passing it.
func (d *Draft) LeavePause() {
	if d.Pauses().Waiting != nil {
		d.editPauses(func(p *Pauses) { p.Waiting = nil })
	}
}

// Resume passes the pause that the update waits at.
func (d *Draft) Resume() {
	d.editPauses(func(p *Pauses) {
		if p.WaitsAt(BeforeOpen) {
			p.Restarted = nil
		}
		p.Waiting, p.Passed = nil, append(slices.Clip(p.Passed), p.Waiting.Point)
	})
}

// Unpass has the update meet these points again.
func (d *Draft) Unpass(points ...api.PausePoint) {
	if !d.HasPauses() {
		return
	}
	d.editPauses(func(p *Pauses) {
		var kept []api.PausePoint
		for _, point := range p.Passed {
			if !slices.Contains(points, point) {
				kept = append(kept, point)
			}
		}
		p.Passed = kept
	})
}

// OwePause says that the container was replaced behind the closed gate.
func (d *Draft) OwePause(name string) {
	d.editPauses(func(p *Pauses) {
		if i, listed := slices.BinarySearch(p.Restarted, name); !listed {
			p.Restarted = slices.Insert(slices.Clone(p.Restarted), i, name)
		}
	})
}

// WaivePause lets the gate open with no pause.
func (d *Draft) WaivePause() {
	if d.Pauses().Restarted != nil {
		d.editPauses(func(p *Pauses) { p.Restarted = nil })
	}
}
