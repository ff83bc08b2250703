package record

// An env var that reads a label, an annotation or a size gets its value when the container starts,
// and status does not show it. So the record follows it, and this file has every step of that:
//
//	none ─ NoteEnv ─▶ noted ─ a restart is asked ─▶ Restarted ─ a new container runs ─▶ none
//	  ▲                │  ▲                            │
//	  └── ForgetEnv ───┘  └─ the restart is undone ────┘
//	   (the values are back)

// Env remembers what a container's env vars read before an update changed it.
type Env struct {
	ContainerID string `json:"containerID,omitempty"`
	// Values is a digest of what its env vars and subPath mounts read, with sizes rounded up to their divisor.
	// It is empty if that is not known. The first release's digest, of env vars before rounding, is understood too.
	Values string `json:"values,omitempty"`
	// Restarted says that a restart was asked for after the last change.
	Restarted bool `json:"restarted,omitempty"`
	// Settings says that the container's ConfigMaps and Secrets are among the values that changed.
	Settings bool `json:"settings,omitempty"`
}

// otherValues stands for values that are known only to be out of date.
const otherValues = "other"

// inDoubt returns the note for another container, of which nobody knows what it started with.
func (e *Env) inDoubt(containerID string) *Env {
	return &Env{ContainerID: containerID, Settings: e.Settings}
}

// Describes reports whether it is certain what the container with this ID started with.
func (e *Env) Describes(containerID string) bool {
	return e != nil && e.ContainerID == containerID && e.Values != ""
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
	followsPod := env == nil || r.noteIsNeedless(look) || env.Restarted && !r.restartIsPointless(look)
	switch {
	case followsPod && look.Changing:
		return Stale
	case followsPod, env.startedAsWanted(look):
		return Fresh
	case env.Describes(look.ContainerID):
		return Stale
	}
	return InDoubt
}

// noteIsNeedless reports whether the caller does not care, or the note went ahead of a resize that was never sent.
func (r *Record) noteIsNeedless(look EnvLook) bool {
	c := r.Container(look.Name)
	return look.Moot || r.unsent && c.Restart == nil && c.Env.Values == look.Present
}

func (e *Env) startedAsWanted(look EnvLook) bool {
	return e.ContainerID == look.ContainerID && e.Values == look.Wanted
}

// restartIsPointless reports whether the values are back to what the container started with, and
// its restart was to come from an agent or from a resize that the kubelet has not taken up. Neither
// will now restart it.
func (r *Record) restartIsPointless(look EnvLook) bool {
	c := r.Container(look.Name)
	return c.Env.startedAsWanted(look) && (c.Restart.IsBy(Agent) || c.Resize != nil && r.Drain() == nil)
}

// ReviewEnv brings a note up to date with a look. It reports whether the values are back to those that the
// container started with, and nothing is left but to see that it has not started again in between.
func (d *Draft) ReviewEnv(look EnvLook) (cameBack bool) {
	c := d.container(look.Name)
	if d.restartIsPointless(look) {
		if c.Env.Restarted = false; c.Restart.IsBy(Agent) {
			c.Restart, c.Seen = nil, nil
		}
	}
	switch {
	case d.noteIsNeedless(look):
		c.Env = nil
	case c.Env.Restarted:
	case c.Env.ContainerID != look.ContainerID:
		c.Env = c.Env.inDoubt(look.ContainerID)
	default:
		return c.Env.startedAsWanted(look) && !look.Changing && !look.Resizing && c.Restart == nil && c.Resize == nil
	}
	return false
}

// ForgetEnv says that the container has the pod's present values.
func (d *Draft) ForgetEnv(name string) {
	c := d.container(name)
	if c.Env = nil; c.Restart == nil && c.Resize == nil {
		c.Seen = nil
	}
}

// NoteEnv is for a write that changes what a container reads. present is a digest of the values
// before that write. landed says that the container is the one which an unfinished restart has brought.
func (d *Draft) NoteEnv(name, containerID, present string, landed bool) {
	c := d.container(name)
	if landed && c.Resize == nil {
		c.Env = c.Env.afterRestart(containerID, c.Restart)
	}
	switch {
	case c.Env == nil:
		// Nothing that it reads has changed yet, whenever it started.
		c.Env = &Env{ContainerID: containerID, Values: present}
	case c.Env.ContainerID != containerID:
		c.Env = c.Env.inDoubt(containerID)
	}
	if c.Env.Restarted = false; c.Restart == nil && c.Resize == nil {
		d.unsee(c)
	}
}

// NoteStaleEnv is for a container whose values are known only to be out of date.
func (d *Draft) NoteStaleEnv(name, containerID string) {
	d.container(name).Env = &Env{ContainerID: containerID, Values: otherValues}
}

// NoteSettings follows [Draft.NoteEnv] where the write stands for new settings. No later write makes those
// the old ones again, since the container may have read them meanwhile.
func (d *Draft) NoteSettings(name string) {
	env := d.container(name).Env
	env.Values, env.Settings = otherValues, true
}

func (e *Env) markRestarted(restarted bool) {
	if e != nil {
		e.Restarted = restarted
	}
}

// afterRestart is the env rule. It returns what is still to be remembered of the container that a
// restart has ended with.
func (e *Env) afterRestart(containerID string, finished *OpenRestart) *Env {
	switch {
	case e == nil || !e.Restarted:
		return e
	case finished.By == Agent:
		return nil
	case e.ContainerID == containerID:
		// A change that was undone in time leaves the old container running, with its old values.
		return &Env{ContainerID: containerID, Values: e.Values, Settings: e.Settings}
	case finished.Overtaken, finished.ContainerID == containerID:
		return e.inDoubt(containerID)
	}
	return nil
}
