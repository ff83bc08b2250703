package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// A Stage is how far an unfinished restart has got.
type Stage int

const (
	// Pending means that the old container still runs, or none does.
	Pending Stage = iota
	// InDoubt means that the container which runs may be about to be replaced.
	InDoubt
	// Opening means that the gate is open, and Ready is awaited as the last proof.
	Opening
	// Believed means that it has outlasted the time that replacing it would take.
	Believed
	// Arrived means that it is known to run what its spec says.
	Arrived
)

// A Restart is one container's unfinished restart.
type Restart struct {
	Name  string
	Stage Stage
	// SyncsLeft is how many more changes of the gate the kubelet has to echo, if that can settle the doubt.
	SyncsLeft int
	// Starting says that the container's startup probe is in doubt, which keeps the gate closed at any stage.
	Starting bool
}

// HasLanded reports whether the kubelet is done with the container, be it ready or not.
func (r Restart) HasLanded() bool { return r.Stage >= Believed }

// observeRestart ends a restart once the right container runs and is ready.
func (o *observer) observeRestart(c podview.Container, status *corev1.ContainerStatus) {
	restart, waiting := o.judgeRestart(c, status)
	if o.entry(c).Resize != nil && !o.entry(c).Restart.ChangesImage() {
		// The restart is the resize's own, and so is the proof that it was made.
		o.endResize(c, status, restart.HasLanded(), waiting)
	}
	if restart.HasLanded() && o.stoppedOneInBetween(c, status) {
		o.draft.FirstSpecLeft(c)
	}
	if restart.Stage != Pending && o.mayInheritStart(c) {
		restart, waiting = o.awaitStartupProbe(c, status, restart, waiting)
	}
	crashed := o.entry(c).Restart.HasCrashed(status)
	switch {
	case restart.Stage != Pending && !status.Ready:
		waiting = o.waiting(reason.ContainerNotReady, "container "+c.Name+" runs, but is not ready").Or(waiting)
	case restart.Stage == Arrived && crashed:
		// It has to stay up a little, or any moment of a crash loop would pass for done.
		staysUp, _ := o.believe(c, status, 0)
		waiting = waiting.Or(staysUp)
	}
	if waiting.Phase == "" {
		o.draft.Restarted(c, status)
	}
	if o.entry(c).Restart != nil {
		o.facts.Restarts = append(o.facts.Restarts, restart)
	}
	o.report(waiting)
}

// stoppedOneInBetween reports whether the kubelet has started a container since an overtaken restart was
// asked, and then stopped it for a later spec.
func (o *observer) stoppedOneInBetween(c podview.Container, status *corev1.ContainerStatus) bool {
	r := o.entry(c).Restart
	return r.PodIP != "" && r.SoFar(status) > 1 && !r.HasCrashed(status) && podview.WasStoppedForSpec(o.pod, c, status, r.PodIP)
}

// judgeRestart returns no wait if the container runs what the spec now says.
func (o *observer) judgeRestart(c podview.Container, status *corev1.ContainerStatus) (Restart, outcome.Status) {
	r, at := o.entry(c).Restart, func(stage Stage) Restart { return Restart{Name: c.Name, Stage: stage} }
	replaced := status.ContainerID != r.ContainerID
	switch {
	case !podview.IsRunning(status):
		return at(Pending), o.judgeDown(c, status)
	case !r.Agent && o.startedSinceSync(c, status):
		o.draft.StartedFromPresentSpec(c.Name)
		return at(Arrived), outcome.Status{}
	case r.Arrived, replaced && o.options.Witness != nil && !isOld(c, status, r) && o.options.Witness(o.pod, c.Name):
		return at(Arrived), outcome.Status{}
	case r.Agent:
		return o.judgeAgent(c, status)
	case isOld(c, status, r) && (!o.isOverdue() || !imageref.Same(status.Image, c.Image)):
		// Past the deadline, one that has the new name after all gets the chance to prove itself.
		return at(Pending), o.waiting(reason.Restarting, "the old container "+c.Name+" is still running")
	case isPlainlyNew(o.pod, c, status, r) && (r.ChangesImage() || o.entry(c).Resize == nil):
		return at(Arrived), outcome.Status{}
	}
	return o.prove(c, status, o.doubtAbout(c, status, r))
}

// judgeAgent goes by timers alone: the kubelet takes an agent's restart for a crash.
func (o *observer) judgeAgent(c podview.Container, status *corev1.ContainerStatus) (Restart, outcome.Status) {
	entry, extra := o.entry(c), time.Duration(0)
	// The note on the env has the container that ran at the last change, which may be a later one.
	if status.ContainerID == entry.Restart.ContainerID || entry.Env != nil && status.ContainerID == entry.Env.ContainerID {
		// If it may have the right values already, no agent will restart it.
		if mayBeFresh := entry.Env != nil && !entry.Env.Describes(status.ContainerID); !mayBeFresh {
			return Restart{Name: c.Name}, o.waiting(reason.AwaitingAgent, "container "+c.Name+" has not been restarted")
		}
		extra = min(podview.TerminationGrace(o.pod), time.Minute)
	}
	waiting, believed := o.believe(c, status, extra)
	if believed {
		return Restart{Name: c.Name, Stage: Believed}, waiting
	}
	return Restart{Name: c.Name, Stage: InDoubt}, waiting
}

// isOld reports whether a running container is for certain from before the spec had its image.
func isOld(c podview.Container, status *corev1.ContainerStatus, r *record.Restart) bool {
	if !r.ChangesImage() || c.Image == r.FirstImage() {
		return false
	}
	return status.ContainerID == r.ContainerID || status.ContainerID == r.LastID && !r.MayReturnTo(c.Image)
}

// isPlainlyNew reports whether status alone shows that a running container is the right one. No one
// field tells: a crash brings a new containerID, and another name for the same content keeps its
// imageID and status.image.
func isPlainlyNew(pod *corev1.Pod, c podview.Container, status *corev1.ContainerStatus, r *record.Restart) bool {
	named := imageref.Same(status.Image, c.Image)
	switch {
	case status.ContainerID == r.IDAtLastWrite(), status.ContainerID == r.ContainerID:
		return false
	case !r.ChangesImage():
		return r.Writes <= 1 && !r.HasCrashed(status)
	case r.AfterFailedPull:
		// The kubelet had stopped the old container, and could start no other.
		return named
	case len(r.Earlier) > 0, r.Writes > 1:
		// The kubelet may be running a superseded spec.
		return false
	}
	before, after := imageref.Parse(r.ImageID), imageref.Parse(status.ImageID)
	otherDigest := before.Digest != "" && after.Digest != "" && before.Digest != after.Digest
	// One content has different digests in different repositories.
	otherContent := otherDigest && before.SameRepository(after)
	return otherDigest && named || otherContent && !mayBeMovedTag(pod, c, status, r)
}

// mayBeMovedTag reports whether other content could have come under the old name: the tag has moved,
// and the container crashed and started from it again.
func mayBeMovedTag(pod *corev1.Pod, c podview.Container, status *corev1.ContainerStatus, r *record.Restart) bool {
	pullsAgain := c.ImagePullPolicy == corev1.PullAlways && imageref.Parse(r.FirstImage()).Digest == ""
	return imageref.Same(status.Image, r.FirstImage()) || r.HasCrashed(status) ||
		pullsAgain && podview.MayHaveCrashed(pod, status)
}

// doubtAbout allows for all that the kubelet may be doing behind a status that it has not renewed.
func (o *observer) doubtAbout(c podview.Container, status *corev1.ContainerStatus, r *record.Restart) (d doubt) {
	pod := o.pod
	for _, entry := range o.draft.Containers() {
		// The kubelet stops containers one after another.
		if entry.Restart != nil {
			d.withoutProof += podview.TerminationGrace(pod)
		}
	}
	outlivedRollback := r.Writes > 1 && (status.ContainerID == r.ContainerID || status.ContainerID == r.LastID)
	disturbed := r.Writes > 1 || r.HasCrashed(status) || podview.MayHaveCrashed(pod, status)
	mayBePulling := r.ChangesImage() && disturbed && !imageref.Same(status.Image, c.Image)
	if outlivedRollback || mayBePulling {
		d.withoutProof += pullAllowance
	}
	if outlivedRollback && !r.Unseen {
		// A kubelet that restarts forgets that it has told this container to stop.
		d.evenWithProof = min(podview.TerminationGrace(pod), time.Minute)
	}
	return d
}
