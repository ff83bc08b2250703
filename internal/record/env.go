package record

import (
	"cmp"

	"github.com/podupdate/podupdate/internal/podview"
)

// An env var that reads a label, an annotation or a size gets its value when the container starts,
// and status does not show it. So the record follows it, and this file has every step of that:
//
//	none ─ NoteEnv ─▶ noted ─ a restart is asked ─▶ Restarted ─ a new container runs ─▶ none
//	  ▲                │  ▲                            │
//	  └── ReviewEnv ───┘  └─ the restart is undone ────┘
//	   (the values are back)

// Env remembers what a container's env vars read before an update changed it.
type Env struct {
	ContainerID string `json:"containerID,omitempty"`
	// Values is a digest, or empty if the container may have started with either of two.
	Values string `json:"values,omitempty"`
	// Restarted says that a restart was asked for after the last change.
	Restarted bool `json:"restarted,omitempty"`
	// Overtaken says that the restart was undone before the kubelet showed that it had seen it. A
	// container may then start from a spec that has the same image, and Values.
	Overtaken bool `json:"overtaken,omitempty"`

	// From version 2.
	Changed Times `json:"changed,omitempty"`
}

// Times says how often the pod's values have changed since they were [Env.Values]. That bounds what
// a later container can have started with.
type Times string

const (
	// Once is also what version 1 is read as.
	Once Times = ""
	// AtMostOnce is for a change that may not have reached the pod: a resize, which is noted before it
	// is sent, or a write of which the server has dropped a part.
	AtMostOnce Times = "atMostOnce"
	// Repeatedly means that the pod has had values which are neither those nor its present ones.
	Repeatedly Times = "repeatedly"
)

// Describes reports whether it is certain what the container with this ID started with.
func (e *Env) Describes(containerID string) bool {
	return e != nil && e.ContainerID == containerID && e.Values != "" && !e.Overtaken
}

// An EnvLook is what a plan sees of one container's env vars.
type EnvLook struct {
	Name, ContainerID string
	// Present and Wanted are digests of the values that the pod and the target give them.
	Present, Wanted string
	// Moot says that the container reads nothing, or that the caller accepts old values.
	Moot bool
	// Changing says that a write still to come changes a value, and Resizing that a resize which
	// is under way does.
	Changing, Resizing bool
	// Recent says that the kubelet may still be at work on a version of the pod from before the last write.
	Recent bool
}

// Freshness says whether a container runs with the values that the target gives it.
type Freshness int

// The kinds of freshness. InDoubt is for a container that started about when a value changed.
const (
	Fresh Freshness = iota
	InDoubt
	Stale
)

// JudgeEnv goes by what the container started with, so that undoing a change does not count as
// another one.
func (r *Record) JudgeEnv(look EnvLook) Freshness {
	env := r.Container(look.Name).Env
	// Without a note, or with a restart on its way, the container gets the pod's present values.
	followsPod := env == nil || look.Moot || env.neverChanged(look) || env.Restarted && !r.restartIsPointless(look)
	switch {
	case !followsPod && env.startedAsWanted(look):
		return Fresh
	case look.Changing && (followsPod || !env.mayHave(look)):
		return Stale
	case followsPod:
		return Fresh
	case env.Describes(look.ContainerID):
		return Stale
	}
	return InDoubt
}

// neverChanged reports whether the one change that was noted did not reach the pod.
func (e *Env) neverChanged(look EnvLook) bool {
	return e.Changed == AtMostOnce && e.Values == look.Present
}

// mayHave reports whether a container that started about when its values changed may have got those
// that are now wanted.
func (e *Env) mayHave(look EnvLook) bool {
	return !e.Describes(look.ContainerID) && (e.Values == "" || e.Values == look.Wanted || e.Changed == Repeatedly)
}

// startedAsWanted is for certain. After an overtaken restart, the container may also have the pod's
// present values, so those have to be the wanted ones too.
func (e *Env) startedAsWanted(look EnvLook) bool {
	eitherWay := !e.Overtaken || e.Restarted || !look.Changing
	return e.ContainerID == look.ContainerID && e.Values == look.Wanted && eitherWay
}

// restartIsPointless reports whether the values are back to what the container started with, and
// its restart was to come from an agent or from a resize that the kubelet has not taken up. Neither
// will now restart it.
func (r *Record) restartIsPointless(look EnvLook) bool {
	c := r.Container(look.Name)
	return c.Env.startedAsWanted(look) && (c.Restart != nil && c.Restart.Agent || c.Resize != nil && r.Drain() == nil)
}

// AwaitsEnv reports whether the values have only just come back to those that the container started
// with. It may have crashed, unseen so far, and be starting again with the ones in between.
func (r *Record) AwaitsEnv(look EnvLook) bool {
	env := r.Container(look.Name).Env
	return look.Recent && !look.Moot && !look.Changing && env.Changed == Repeatedly && env.startedAsWanted(look)
}

// ReviewEnv drops what a look shows to be needless: a restart that will not come, and the note on
// a container that has the right values for good.
func (d *Draft) ReviewEnv(look EnvLook) {
	c := d.container(look.Name)
	if d.restartIsPointless(look) {
		c.Env.restartCalledOff()
		if c.Restart != nil && c.Restart.Agent {
			c.Restart = nil
		}
	}
	rightForGood := !c.Env.Restarted && c.Env.startedAsWanted(look) && !look.Changing && !look.Resizing && !d.AwaitsEnv(look)
	if look.Moot || rightForGood || c.Env.neverChanged(look) {
		c.Env = nil
	}
}

// NoteEnv is for a write that changes what a container reads. present is a digest of the values
// before that write. times is [Once] if the note goes with the write, and [AtMostOnce] if ahead of it.
func (d *Draft) NoteEnv(container podview.Container, containerID, present string, times Times) {
	c := d.container(container.Name)
	c.Restart.noteValues(container.Image, present)
	switch e := c.Env; {
	case e == nil:
		// Nothing that it reads has changed yet, whenever it started.
		c.Env = &Env{ContainerID: containerID, Values: present, Changed: times}
	case e.ContainerID != containerID:
		c.Env = &Env{ContainerID: containerID}
	case e.Overtaken && !e.Restarted && e.Values != present:
		// It has one of two sets of values, and the second is about to leave the pod.
		e.Values = ""
	default:
		// Version 1 does not say so of values that have changed and come back.
		cameBack := e.Restarted && e.Changed == Once
		if e.Values != "" && (e.Values != present || cameBack) {
			e.Changed = Repeatedly
		}
		if e.Restarted {
			// Its restart is under way, and any doubt that this brings is about the next container.
			e.Restarted, e.Overtaken = false, false
		}
	}
}

// EnvMayBeDropped is for a write of which the server has dropped a part.
func (d *Draft) EnvMayBeDropped() {
	for _, c := range d.progress.Containers {
		if c.Env != nil && c.Env.Changed == Once && c.Env.Values != "" {
			c.Env.Changed = AtMostOnce
		}
	}
}

// NoteStaleEnv is for a container whose values are known only to be out of date.
func (d *Draft) NoteStaleEnv(name, containerID string) {
	d.container(name).Env = &Env{ContainerID: containerID, Values: "other"}
}

func (e *Env) restartAsked(overtaken bool) {
	if e == nil {
		return
	}
	if e.Overtaken && !e.Restarted {
		// The container may have started with the old values or the new, so forget the digest.
		e.Values = ""
	}
	e.Restarted, e.Overtaken = true, overtaken
}

func (e *Env) restartCalledOff() {
	if e != nil {
		e.Restarted = false
	}
}

// FirstSpecLeft says that the kubelet has moved on from the spec that it had before the container's
// restart. If no spec in between has the present image, a new container with it has the present values.
func (d *Draft) FirstSpecLeft(container podview.Container) {
	if c := d.container(container.Name); c.Env != nil && c.Env.Restarted && c.Restart.HasReturnedOnce(container.Image) {
		c.Env.Overtaken = false
	}
}

// StartedFromPresentSpec is [Draft.Arrived] for a container that has the present values too.
func (d *Draft) StartedFromPresentSpec(name string) {
	d.Arrived(name)
	if env := d.container(name).Env; env != nil && env.Restarted {
		env.Overtaken = false
	}
}

// EnvLanded is for a container that has its new image, and may have yet to turn ready or to stay up.
// What it started with is settled even so.
func (d *Draft) EnvLanded(container podview.Container, containerID string) {
	// A resize may bring another restart.
	if c := d.container(container.Name); c.Resize == nil {
		c.Env = c.Env.afterRestart(containerID, container.Image, c.Restart)
	}
}

// afterRestart returns what is still to be remembered once the container with this ID has been
// accepted as the right one.
func (e *Env) afterRestart(containerID, image string, finished *Restart) *Env {
	switch earlier := finished.Values[imageKey(image)]; {
	case e == nil || !e.Restarted:
		return e
	case e.ContainerID == containerID && !finished.Agent:
		// A change that was undone in time leaves the old container running, with its old env.
		return &Env{ContainerID: containerID, Values: cmp.Or(e.Values, earlier)}
	case !e.Overtaken && containerID != finished.LastID:
		// It has started since the last write, when the kubelet had left any earlier spec with this image.
		return nil
	case earlier != "":
		return &Env{ContainerID: containerID, Values: earlier, Overtaken: true}
	case finished.HasReturnedOnce(image) && e.Changed != Repeatedly:
		return &Env{ContainerID: containerID, Values: e.Values, Overtaken: true}
	}
	// It may have started from a spec in between, whose values are not known.
	return &Env{ContainerID: containerID}
}
