package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// RestartProgress is how far an unfinished restart has got.
type RestartProgress int

const (
	// Pending means that the old container still runs, or none does.
	Pending RestartProgress = iota
	// InDoubt means that the container which runs may be about to be replaced.
	InDoubt
	// Believed means that it has outlasted the time that replacing it would take.
	Believed
	// Arrived means that it is known to run what its spec says.
	Arrived
)

// RestartFacts is what is known of one container's unfinished restart.
type RestartFacts struct {
	Progress RestartProgress
	// Starting says that the container's startup probe is in doubt, which keeps the gate closed however far the restart has got.
	Starting bool
}

// HasLanded reports whether the kubelet is done with the container, be it ready or not.
func (r RestartFacts) HasLanded() bool { return r.Progress >= Believed }

// observeRestart ends a restart once the right container runs and is ready.
func (o *observer) observeRestart(c podview.Container, status *corev1.ContainerStatus) {
	progress, waiting := o.judgeRestart(c, status)
	restart := RestartFacts{Progress: progress}
	if o.entry(c).Resize != nil && !o.entry(c).Restart.ChangesImage() && o.hasSize(c, status) {
		// The restart is the resize's own, and so is the proof that it was made.
		o.endResize(c, status, restart.HasLanded(), waiting)
	}
	if restart.HasLanded() && o.mayInheritStart(c) {
		restart.Starting, waiting = true, o.awaitStartupProbe(c, status, progress)
	}
	switch {
	case progress != Pending && !status.Ready:
		waiting = outcome.Worst(o.waiting(reason.ContainerNotReady, "container "+c.Name+" runs, but is not ready"), waiting)
	case progress == Arrived && o.entry(c).Restart.HasCrashed(status):
		// It has to stay up a little, or any moment of a crash loop would pass for done.
		waiting = outcome.Worst(waiting, o.lasted(c, status, 0))
	}
	if waiting.Phase == "" {
		o.draft.Restarted(c, status)
	}
	if o.entry(c).Restart != nil {
		o.facts.Restarts[c.Name] = restart
	}
	o.report(waiting)
}

// judgeRestart is the image rule. It returns no wait if the container runs what the spec now says.
func (o *observer) judgeRestart(c podview.Container, status *corev1.ContainerStatus) (RestartProgress, api.Status) {
	entry := o.entry(c)
	r, ranAtWrite := entry.Restart, status.ContainerID == entry.Restart.ContainerID
	switch {
	case !podview.IsRunning(status):
		return Pending, o.judgeDown(c, status)
	case !ranAtWrite && o.options.Witness != nil && o.options.Witness(o.pod, c.Name):
		return Arrived, api.Status{}
	case r.By == record.Agent:
		return o.judgeAgent(c, status)
	case isPlainlyNew(c, status, r) && (r.ChangesImage() || entry.Resize == nil):
		return Arrived, api.Status{}
	case ranAtWrite && r.ChangesImage() && r.IsSingle() && (!o.draft.IsOverdue(o.now) || !imageref.Same(status.Image, c.Image)):
		// Past the deadline, one that has the new name after all gets the chance to prove itself.
		return Pending, o.waiting(reason.Restarting, "the old container "+c.Name+" is still running")
	case r.Overtaken, ranAtWrite && !r.IsSingle():
		// The rule "told to stop": a kubelet that restarts forgets that it has told a container to stop.
		return o.outlast(c, status, record.Proved, podview.TerminationGrace(o.pod), o.longestSync())
	}
	return o.outlast(c, status, record.Proved, 0, o.longestSync())
}

// judgeAgent goes by timers alone: the kubelet takes an agent's restart for a crash.
func (o *observer) judgeAgent(c podview.Container, status *corev1.ContainerStatus) (RestartProgress, api.Status) {
	entry, extra := o.entry(c), time.Duration(0)
	// The note on the env has the container that ran at the last change, which may be a later one.
	if status.ContainerID == entry.Restart.ContainerID || entry.Env != nil && status.ContainerID == entry.Env.ContainerID {
		// If it may have the right values already, no agent will restart it.
		if mayBeFresh := entry.Env != nil && !entry.Env.Describes(status.ContainerID); !mayBeFresh {
			return Pending, o.waiting(reason.AwaitingAgent, "container "+c.Name+" has not been restarted")
		}
		extra = min(podview.TerminationGrace(o.pod), time.Minute)
	}
	if waiting := o.lasted(c, status, extra); waiting.Phase != "" {
		return InDoubt, waiting
	}
	return Believed, api.Status{}
}

// isPlainlyNew is the fast path: a single write, a new ID and other content. No one field tells: a crash brings
// a new ID, and another name for the same content keeps its imageID and status.image.
func isPlainlyNew(c podview.Container, status *corev1.ContainerStatus, r *record.OpenRestart) bool {
	switch {
	case !r.IsSingle(), status.ContainerID == r.ContainerID:
		return false
	case !r.ChangesImage():
		return !r.HasCrashed(status)
	}
	before, after := imageref.Parse(r.ImageID), imageref.Parse(status.ImageID)
	otherDigest := before.Digest != "" && after.Digest != "" && before.Digest != after.Digest
	// Where status has another name, the digest may be that of the same content in another repository, or the
	// old tag may have moved and been pulled again after a crash.
	mayBeOld := !before.SameRepository(after) || imageref.Same(status.Image, r.Before) || r.HasCrashed(status) ||
		c.ImagePullPolicy == corev1.PullAlways && imageref.Parse(r.Before).Digest == ""
	return otherDigest && (imageref.Same(status.Image, c.Image) || !mayBeOld)
}
