package record

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/podview"
)

// An OpenRestart is a restart that has not ended. It describes a container as it was at the write that restarts it: the last write of an image, or
// with none the first write.
type OpenRestart struct {
	ContainerID string `json:"containerID,omitempty"`
	ImageID     string `json:"imageID,omitempty"`
	Count       int32  `json:"count,omitempty"`
	// Writes bounds the restarts to come. It is above 1 if a write has followed an unfinished one.
	Writes int32 `json:"writes"`
	// Before is the spec's image ahead of the write, and Applied the template's. Before may be [UnknownImage].
	Before  string `json:"before,omitempty"`
	Applied string `json:"applied,omitempty"`
	// By is empty if the kubelet restarts the container for a write of ours.
	By Author `json:"by,omitempty"`
	// Overtaken means: assume the worst. A write has followed one that was not acknowledged, so any
	// container may be from an earlier spec with the same image, and may have been told to stop.
	Overtaken bool `json:"overtaken,omitempty"`
	// PullFailure has the kubelet's words on why it cannot pull the image. Its status does not keep them.
	PullFailure string `json:"pullFailure,omitempty"`
}

// An Author is someone else who brings a restart about.
type Author string

const (
	// Agent restarts the container because a value that it reads has changed.
	Agent Author = "agent"
	// Stranger has written the image. It is waited for, with no drain.
	Stranger Author = "stranger"
)

// UnknownImage stands for an image that was replaced, and whose name is not known. No spec can have it.
const UnknownImage = " unknown"

// RestartOf describes a container as it is now, with one restart to come.
func RestartOf(status *corev1.ContainerStatus) OpenRestart {
	return OpenRestart{ContainerID: status.ContainerID, ImageID: status.ImageID, Count: status.RestartCount, Writes: 1}
}

// ChangesImage tells a restart for an image from one for a resize or by an agent.
func (r *OpenRestart) ChangesImage() bool { return r != nil && r.Before != "" }

// IsBy reports whether there is a restart, and it is that author's.
func (r *OpenRestart) IsBy(author Author) bool { return r != nil && r.By == author }

// IsSingle reports whether one write is all that the kubelet has to carry out.
func (r *OpenRestart) IsSingle() bool { return r.Writes <= 1 && !r.Overtaken }

// HasCrashed reports whether there were more restarts than the writes can have caused.
func (r *OpenRestart) HasCrashed(status *corev1.ContainerStatus) bool {
	return status.RestartCount-r.Count > r.Writes
}

// SoFar counts the restarts that the writes have caused.
func (r *OpenRestart) SoFar(status *corev1.ContainerStatus) int32 {
	if r == nil {
		return 0
	}
	return max(0, min(r.Writes, status.RestartCount-r.Count))
}

// CrashMayBeOld reports whether a crash in the status may be that of an image which has been replaced.
// Status can give the new image any of its names, so enough further starts will do as well.
func (c Entry) CrashMayBeOld(image string, status *corev1.ContainerStatus) bool {
	r := c.Restart
	// When the image was written, one start may have been unpublished and another under way.
	const startsOfOldImage = 2
	return r.ChangesImage() && !c.IsProved() && (status.ContainerID == r.ContainerID || r.PullFailure != "" ||
		!imageref.Same(status.Image, image) && status.RestartCount-r.Count <= startsOfOldImage)
}

// AskRestart is for a write that restarts a container and leaves its image alone: a resize, or a change
// that an agent answers. acked is about the container's last write, if that is unfinished.
func (d *Draft) AskRestart(status *corev1.ContainerStatus, by Author, acked bool) {
	c := d.container(status.Name)
	if r := c.Restart; r == nil || r.Writes == 0 {
		d.AwaitRestart(status.Name, RestartOf(status))
		c.Restart.By = by
	} else {
		r.Writes, r.Overtaken = r.Writes+1, r.Overtaken || !acked || r.ContainerID != status.ContainerID
		if r.By != by {
			r.By = ""
		}
	}
	c.Env.markRestarted(true)
	d.unsee(c)
}

// AskImage is for a write that replaces the image from, which stands for the template's image applied.
func (d *Draft) AskImage(status *corev1.ContainerStatus, from, to, applied string, acked bool) {
	c, next := d.container(status.Name), RestartOf(status)
	next.Before, next.Applied = from, applied
	if r := c.Restart; r != nil {
		// Admission may have given the earlier image another registry.
		mayReturn := !r.IsSingle() || r.Before == UnknownImage || r.By == Stranger || path.Base(r.Before) == path.Base(to)
		c.Planned += r.SoFar(status)
		next.Writes, next.Overtaken = max(2, r.Writes-r.SoFar(status)+1), !acked && mayReturn
	}
	c.Restart = &next
	c.Env.markRestarted(true)
	d.unsee(c)
}

// ImageUnpulled keeps the kubelet's first words on a failed pull.
func (d *Draft) ImageUnpulled(name, message string) {
	r := d.container(name).Restart
	r.PullFailure = cmp.Or(r.PullFailure, shortened(message, 384))
}

// AwaitRestart waits for a restart that someone else has set off.
func (d *Draft) AwaitRestart(name string, restart OpenRestart) { d.container(name).Restart = &restart }

// AwaitForeignImage waits, with no drain, for an image that someone else has written.
func (d *Draft) AwaitForeignImage(status *corev1.ContainerStatus) {
	restart := RestartOf(status)
	restart.Writes, restart.By = 0, Stranger
	d.AwaitRestart(status.Name, restart)
	d.unsee(d.container(status.Name))
}

// takeBackWrite is for a restarting write that never took effect.
func (c *Entry) takeBackWrite() {
	c.Env.markRestarted(false)
	if c.Restart == nil {
		return
	}
	if c.Restart.Writes--; c.Restart.Writes <= 0 {
		c.Restart = nil
	}
}

// ImageDropped owes the image again: the spec still has the one from before our write.
func (d *Draft) ImageDropped(status *corev1.ContainerStatus) {
	c := d.container(status.Name)
	r := c.Restart
	c.Image = r.Applied
	d.unsee(c)
	undisturbed := status.ContainerID == r.ContainerID && (podview.IsRunning(status) || podview.FailsToPull(status, r.Before)) || r.ContainerID == ""
	if undisturbed && r.IsSingle() {
		c.takeBackWrite()
		return
	}
	// An earlier write is unfinished, or this one has landed and someone else has undone it.
	r.Writes, r.Overtaken, r.Before, r.Applied, r.PullFailure = max(r.Writes, 2), r.Overtaken || !undisturbed, UnknownImage, "", ""
	c.Env.markRestarted(!undisturbed)
}

// Restarted says that the container has started from the present spec.
func (d *Draft) Restarted(container podview.Container, status *corev1.ContainerStatus) {
	c := d.container(container.Name)
	finished := c.Restart
	c.Planned, c.Updated, c.Restart, c.Seen = c.Planned+finished.SoFar(status), true, nil, nil
	if r := c.Resize; finished.ChangesImage() && r != nil && !container.Amounts().ShownIn(status) && (r.Restarts || r.Superseded && container.MayRestartToResize()) {
		// The image has arrived, and the resize's own restart is still to come.
		d.AwaitRestart(container.Name, RestartOf(status))
		return
	}
	if c.Env != nil && c.Env.Restarted {
		// The proof of the restart has acknowledged the last change of a value too.
		c.Seen = &Seen{ContainerID: status.ContainerID, Acks: 1, Since: d.Since()}
	}
	c.Env = c.Env.afterRestart(status.ContainerID, finished)
}
