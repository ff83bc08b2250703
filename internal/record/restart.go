package record

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/podview"
)

// RestartOf describes a container as it is now, with one restart to come.
func RestartOf(status *corev1.ContainerStatus) Restart {
	return Restart{ContainerID: status.ContainerID, ImageID: status.ImageID, Count: status.RestartCount, Writes: 1}
}

// FirstImage returns the spec's image before the unfinished changes of it, if there are any.
func (r *Restart) FirstImage() string {
	if len(r.Earlier) > 0 {
		return r.Earlier[0]
	}
	return r.Before
}

// ChangesImage tells a restart for an image from one for a resize or by an agent.
func (r *Restart) ChangesImage() bool { return r != nil && r.FirstImage() != "" }

// IDAtLastWrite returns the ID that the container had ahead of the last write of an image, or else of the first write.
func (r *Restart) IDAtLastWrite() string { return cmp.Or(r.LastID, r.ContainerID) }

// RestartsSinceLastImage counts them from the last write of an image, which may have followed a resize.
func (r *Restart) RestartsSinceLastImage(status *corev1.ContainerStatus) int32 {
	return status.RestartCount - max(r.Count, r.LastCount)
}

// MayReturnTo reports whether the spec may have had this image before, within this restart.
func (r *Restart) MayReturnTo(image string) bool {
	return slices.Contains(r.Earlier, image) || len(r.Earlier) == MaxEarlier || r.Before == ""
}

// HasReturnedOnce reports whether image is the first one, and the spec cannot have had it in between.
func (r *Restart) HasReturnedOnce(image string) bool {
	const awayBackAwayBack = 4
	isImage := func(earlier string) bool { return isSameName(earlier, image) }
	// An image is listed once, so the list has every spec only if it has grown with each write.
	allListed := len(r.Earlier) > 0 && int(r.Writes) == len(r.Earlier)+1
	return isImage(r.FirstImage()) && (r.Writes < awayBackAwayBack || allListed && !slices.ContainsFunc(r.Earlier[1:], isImage))
}

// isSameName allows for admission, which may have given an earlier image another registry.
func isSameName(a, b string) bool { return path.Base(a) == path.Base(b) }

// HasCrashed reports whether there were more restarts than the writes can have caused.
func (r *Restart) HasCrashed(status *corev1.ContainerStatus) bool {
	return status.RestartCount-r.Count > r.Writes
}

// CrashMayBeOld reports whether a crash in the status may be that of an image which has been replaced.
// Status can give the new image any of its names, so enough further starts will do as well.
func (r *Restart) CrashMayBeOld(image string, status *corev1.ContainerStatus) bool {
	if !r.ChangesImage() || r.Arrived {
		return false
	}
	neverStarted := status.ContainerID == r.IDAtLastWrite() || r.IsUnpulled(status)
	// When the image was written, one start may have been unpublished and another under way.
	const startsOfOldImage = 2
	return neverStarted || !imageref.Same(status.Image, image) && r.RestartsSinceLastImage(status) <= startsOfOldImage
}

// IsUnpulled reports whether the kubelet has failed to pull the present image, and started nothing since.
func (r *Restart) IsUnpulled(status *corev1.ContainerStatus) bool {
	return r != nil && r.PullFailure != "" && r.UnpulledID == status.ContainerID && !podview.IsRunning(status)
}

// SoFar counts the restarts that the writes have caused.
func (r *Restart) SoFar(status *corev1.ContainerStatus) int32 {
	if r == nil {
		return 0
	}
	return max(0, min(r.Writes, status.RestartCount-r.Count))
}

// An ImageChange is a write of a container's image.
type ImageChange struct {
	// From is the pod's image and To the new one. Applied is the template's image that From stands for.
	From, To, Applied string
	// Values is a digest of what the container's env vars read ahead of the write, if that is followed.
	Values string
}

// AskRestart is for a write that restarts a container and leaves its image alone: a resize, or a
// change that an agent answers with a restart.
func (d *Draft) AskRestart(status *corev1.ContainerStatus, byAgent bool) {
	d.countWrite(status, byAgent).Env.restartAsked(false)
}

// AskImage is for a write of a new image.
func (d *Draft) AskImage(pod *corev1.Pod, status *corev1.ContainerStatus, image ImageChange) {
	afterFailedPull := d.Container(status.Name).Restart.IsUnpulled(status)
	c := d.countWrite(status, false)
	r := c.Restart
	unmoved := r.showsNoMove(pod, status)
	r.Evidence = Evidence{AfterFailedPull: afterFailedPull, PodIP: r.PodIP}
	if r.Before != "" && !slices.Contains(r.Earlier, r.Before) && len(r.Earlier) < MaxEarlier {
		r.Earlier = append(slices.Clip(r.Earlier), r.Before)
	}
	r.Before, r.Applied, r.LastID = image.From, image.Applied, ""
	if status.ContainerID != r.ContainerID {
		r.LastID, r.LastCount = status.ContainerID, status.RestartCount
	}
	r.noteValuesAtImage(c.Env, image.Values)
	c.Env.restartAsked(r.isOvertakenBy(image.To, status, unmoved))
	// A container in between that is down may have lost its sandbox, and the address is then new already.
	if c.Env != nil && (r.LastID == "" || podview.IsRunning(status)) {
		r.PodIP = pod.Status.PodIP
	}
}

func (d *Draft) countWrite(status *corev1.ContainerStatus, byAgent bool) *Container {
	c := d.container(status.Name)
	if c.Restart == nil {
		first := RestartOf(status)
		first.Agent = byAgent
		c.Restart = &first
	} else {
		c.Restart.Writes++
		c.Restart.Agent = byAgent && (c.Restart.Agent || c.Restart.Writes == 1)
	}
	c.Restart.Arrived, c.Restart.AfterFailedPull, c.Restart.Unseen = false, false, false
	c.Restart.Foreign, c.Settling = false, nil
	return c
}

// showsNoMove reports whether the container is the one from before the last image, or has only exited
// and come back as it was.
func (r *Restart) showsNoMove(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	hasFirstImage := status.ImageID == r.ImageID || isSameName(status.Image, r.FirstImage())
	lostSandbox := r.PodIP != "" && r.PodIP != pod.Status.PodIP
	// From the second restart on, a crash loop under another name for that image is far more likely.
	onlyExited := hasFirstImage && r.RestartsSinceLastImage(status) <= 1 && (lostSandbox || podview.MayHaveCrashed(pod, status))
	// A write that was dropped leaves no note of the container from before the image that stands.
	unknown := hasFirstImage && r.Before == ""
	return status.ContainerID == r.IDAtLastWrite() || onlyExited || unknown
}

// isOvertakenBy reports whether image goes back to an earlier one before the kubelet has shown that
// it saw those in between.
func (r *Restart) isOvertakenBy(image string, status *corev1.ContainerStatus, unmoved bool) bool {
	// A kubelet that fails to pull has seen the image that it fails on.
	unseen := !r.AfterFailedPull && !podview.CannotPull(status) && (unmoved || len(r.Earlier) > 1)
	return unseen && slices.ContainsFunc(r.Earlier, func(earlier string) bool { return isSameName(earlier, image) })
}

// WriteUnseen follows a write that may have overtaken the one before it.
func (d *Draft) WriteUnseen(name string) {
	if r := d.container(name).Restart; r != nil && r.Writes == 2 {
		r.Unseen = true
	}
}

// ImageUnpulled keeps the kubelet's first words on a failed pull.
func (d *Draft) ImageUnpulled(status *corev1.ContainerStatus, message string) {
	r := d.container(status.Name).Restart
	r.PullFailure, r.UnpulledID = cmp.Or(r.PullFailure, shortened(message, 384)), status.ContainerID
}

// Arrived keeps a proof that the container runs the present spec.
func (d *Draft) Arrived(name string) { d.container(name).Restart.Arrived = true }

// AwaitRestart waits for a restart that someone else has set off.
func (d *Draft) AwaitRestart(name string, restart Restart) { d.container(name).Restart = &restart }

// AwaitForeignImage waits, with no drain, for an image that someone else has written.
func (d *Draft) AwaitForeignImage(status *corev1.ContainerStatus) {
	restart := RestartOf(status)
	restart.Writes, restart.Foreign = 0, true
	d.AwaitRestart(status.Name, restart)
}

// takeBackWrite is for a restarting write that never took effect.
func (c *Container) takeBackWrite() {
	c.Env.restartCalledOff()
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
	c.Image, r.Evidence, c.Settling = r.Applied, Evidence{}, nil
	if undisturbed := status.ContainerID == r.IDAtLastWrite() && podview.IsRunning(status); undisturbed || r.ContainerID == "" {
		c.takeBackWrite()
	} else if len(r.Earlier) == 0 {
		// The write may have landed and been undone by someone else, which is a rollback.
		r.Earlier = []string{r.Before}
	}
	r.Before, r.Applied, r.LastID = "", "", ""
}

// Restarted says that the container runs what its spec says.
func (d *Draft) Restarted(container podview.Container, status *corev1.ContainerStatus) {
	c := d.container(container.Name)
	finished := c.Restart
	c.Planned, c.Updated, c.Restart = c.Planned+finished.SoFar(status), true, nil
	if r := c.Resize; r != nil && !container.Amounts().ShownIn(status) && (r.Restarts || r.Superseded && container.MayRestartToResize()) {
		// The image has arrived, and the resize's own restart is still to come.
		d.AwaitRestart(container.Name, RestartOf(status))
		return
	}
	c.Env = c.Env.afterRestart(status.ContainerID, container.Image, finished)
}
