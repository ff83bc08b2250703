package record

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/podview"
)

// A Draft is a record on its way to being written. Its methods are all the ways in which a record
// changes: those for the whole pod are in this file, and those for a container in restart.go,
// resize.go, increase.go, env.go and seen.go. Those for pauses are in pause.go.
type Draft struct{ Record }

// container returns the part for name, which it adds if need be.
func (d *Draft) container(name string) *Entry {
	p := &d.progress
	if p.Containers[name] == nil {
		if p.Containers == nil {
			p.Containers = map[string]*Entry{}
		}
		p.Containers[name] = &Entry{}
	}
	return p.Containers[name]
}

// BeginWait starts the clock on a wait for the kubelet. A settle period of zero leaves that to
// whichever target reads the record.
func (d *Draft) BeginWait(now time.Time, limit, settlePeriod time.Duration) {
	d.progress.Since, d.progress.Deadline = &now, ptr.To(now.Add(limit))
	if settlePeriod > 0 {
		d.progress.SettleMillis = max(settlePeriod.Milliseconds(), 1)
	}
}

// ForgetAbsent drops the parts of containers that the pod does not have.
func (d *Draft) ForgetAbsent(pod *corev1.Pod) {
	maps.DeleteFunc(d.progress.Containers, func(name string, _ *Entry) bool {
		_, found := podview.FindSized(pod, name)
		return !found
	})
}

// ForgetLastUpdate is for the first write of an update: a container that an earlier one restarted,
// and that runs, is not this one's concern.
func (d *Draft) ForgetLastUpdate(pod *corev1.Pod) {
	for name, c := range d.progress.Containers {
		c.Updated = c.Updated && !podview.IsRunning(podview.StatusOf(pod, name))
	}
}

// InheritHistory takes over the counts of planned restarts.
func (d *Draft) InheritHistory(earlier *Record) {
	for name, c := range earlier.Containers() {
		d.container(name).Planned = c.Planned
	}
}

// Unconfirm says that the pod may not have the stamp's value at path. before is a digest of the
// pod's and the template's value ahead of the change; a path that is listed keeps its first one.
func (d *Draft) Unconfirm(path, before string) {
	if d.progress.Unconfirmed == nil {
		d.progress.Unconfirmed = map[string]string{}
	}
	if _, listed := d.progress.Unconfirmed[path]; !listed {
		d.progress.Unconfirmed[path] = before
	}
}

// Announce says that an update has begun, of which nothing is written yet. The stamp under this key
// is then unconfirmed itself, until the next commit.
func (d *Draft) Announce(stampKey string) { d.Unconfirm(podview.Annotations.Path(stampKey), "") }

// OweImage says that the container still has the image applied, whatever the stamp says. An empty
// one says that the stamp is right.
func (d *Draft) OweImage(name, applied string) { d.container(name).Image = applied }

// OweRestart says whether the stamp's request to restart the container is still to be carried out.
func (d *Draft) OweRestart(name string, owed bool) { d.container(name).RestartOwed = owed }

// Commit is for the write of a stamp, which is then right about every image and restart, and every
// path but those that stay unconfirmed.
func (d *Draft) Commit(staysUnconfirmed func(path string) bool) {
	maps.DeleteFunc(d.progress.Unconfirmed, func(path, _ string) bool { return !staysUnconfirmed(path) })
	for _, c := range d.progress.Containers {
		c.Image, c.RestartOwed = "", false
	}
}

// BeginDrain says that the gate is, or is about to be, closed. It starts over if a drain has begun.
func (d *Draft) BeginDrain() { d.progress.Drain, d.progress.Question = &Drain{}, "" }

// BeginGrace says that the close is acknowledged, and gives clients until the given time to leave.
func (d *Draft) BeginGrace(until time.Time) { d.progress.Drain.Until = &until }

// EndDrain says that the gate is no longer needed closed.
func (d *Draft) EndDrain() { d.progress.Drain = nil }

// BeginPull is for images by the digests of their names. It replaces any earlier pull.
func (d *Draft) BeginPull(images []string) { d.progress.Pull = &Pull{Images: images} }

// PullSucceeded says that the node has the images.
func (d *Draft) PullSucceeded() { d.progress.Pull.Done = true }

// PullFailed says why it does not.
func (d *Draft) PullFailed(failure Failure) { d.progress.Pull.Failure = &failure }

// EndPull forgets the pull.
func (d *Draft) EndPull() { d.progress.Pull = nil }

// Refuse remembers that the server did not take a write. It keeps the first message for a reason:
// writing each new one would wake the caller again.
func (d *Draft) Refuse(refusal Refusal) {
	if old := d.progress.Refusal; old == nil || old.Reason != refusal.Reason {
		d.progress.Refusal = &refusal
	}
}

// NoteVerdicts keeps [Progress.Verdicts].
func (d *Draft) NoteVerdicts(verdicts Verdicts) { d.progress.Verdicts = verdicts }

// LiftRefusal lets the write be tried again.
func (d *Draft) LiftRefusal() { d.progress.Refusal = nil }
