package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/record"
)

// resize records its intent in one write, and sends the resize in the next: pods/resize drops
// annotations.
func (u *update) resize(changes []*containerChange) (Step, error) {
	u.forgetLastUpdate()
	u.noteEnv(func(read envRead) bool { return slices.Contains(changes, read.resized) })
	for _, entry := range u.progress.Containers {
		// The kubelet judges a pod's resizes as one, so what it has said of the others is out of date too.
		if entry.Resize != nil {
			entry.Settling = nil
		}
	}
	for _, c := range changes {
		entry := u.progress.Container(c.Name)
		superseded := entry.Resize != nil
		entry.Resize = &record.Resize{From: c.from.digest(), Restarts: c.resizeRestarts, Superseded: superseded}
		entry.Settling = nil
		switch {
		case c.resizeRestarts:
			noteRestart(c, entry, false)
		case superseded && u.progress.Drain == nil && c.to.shownIn(c.status):
			// This undoes a parked resize, and with it the restart.
			entry.Restart = nil
		}
		u.noteUnconfirmed(c)
	}
	limit, since, deadline := u.target.options.ResizeDeadline, u.progress.Since, u.progress.Deadline
	switch {
	case !u.unchanged(), since == nil, deadline == nil:
	case deadline.Sub(u.now) >= limit/2:
		return u.sendResize(u.pending("a resize is about to be sent"), changes)
	default:
		// The intent has lain for so long that the kubelet's time is used up. Allow more each
		// time, or a caller with slow passes would never get to send it.
		limit = max(limit, 2*deadline.Sub(*since))
	}
	u.begin(limit)
	return u.record(u.pending("a resize is about to be recorded"))
}

func (u *update) sendResize(status Status, changes []*containerChange) (Step, error) {
	patch := &podPatch{}
	for _, c := range changes {
		lists := map[string]map[corev1.ResourceName]string{}
		for s := range slots {
			list := "requests"
			if s.isLimit() {
				list = "limits"
			}
			if c.from[s] == c.to[s] {
				continue
			}
			if lists[list] == nil {
				lists[list] = map[corev1.ResourceName]string{}
			}
			lists[list][s.resource()] = c.to[s]
		}
		patch.addContainer(c.container, containerPatch{Resources: lists})
	}
	subresource := resizeSubresource
	if u.cluster.Resize == ResizeThroughPod {
		subresource = ""
	}
	step, err := u.send(status, subresource, patch)
	step.sent = patch
	return step, err
}

func (u *update) noteUnconfirmed(c *containerChange) {
	for s := range slots {
		if c.from[s] != c.to[s] {
			u.unconfirm(c.slotPath(s))
		}
	}
}

func (u *update) unconfirm(path string) { u.progress.Unconfirm(path, u.beforeChange(path)) }

// noteOwedIfUnstamped lists all that is owed to a pod whose first stamp is yet to be written.
// Until then the caller says what was last applied, and may name an update that never finished.
func (u *update) noteOwedIfUnstamped() {
	if _, stamped := u.pod.Annotations[u.target.keys.Stamp]; stamped || u.vouched() {
		return
	}
	for key := range u.labels {
		// These are compared with the pod anyway, and must never be removed.
		if _, along := u.target.options.Labels[key]; !along {
			u.unconfirm(labelPath(key))
		}
	}
	for key := range u.annotations {
		u.unconfirm(annotationPath(key))
	}
	if u.tolerations != nil {
		u.unconfirm(tolerationsPath)
	}
	if u.deadline != 0 {
		u.unconfirm(deadlinePath)
	}
	for _, c := range u.containers {
		if u.noteUnconfirmed(c); c.image != "" && !c.respell {
			u.progress.Container(c.Name).Image = c.applied
		}
	}
}

// commit writes the stamp, all that needs no restart, and the images of batch. The record in the
// same write lists whatever the stamp now runs ahead of, so that no later target can lose it.
func (u *update) commit(batch []*containerChange) (Step, error) {
	u.forgetLastUpdate()
	u.noteEnv(func(read envRead) bool { return read.resized == nil })
	u.noteUnshown()
	for _, c := range u.containers {
		u.noteUnconfirmed(c)
	}
	maps.DeleteFunc(u.progress.Unconfirmed, func(path, _ string) bool { return !u.resizesAt(path) })
	for _, entry := range u.progress.Containers {
		entry.Image, entry.RestartOwed = "", false
	}
	for _, c := range u.containers {
		switch entry := u.progress.Container(c.Name); {
		case !c.replaces():
		case slices.Contains(batch, c):
			noteRestart(c, entry, c.image != "")
			u.begin(u.target.options.Deadline)
		case c.respell, c.agent:
			entry.RestartOwed = c.requested
		default:
			entry.Image, entry.RestartOwed = c.applied, c.requested
		}
	}
	patch := u.changePatch(batch)
	step, err := u.step(u.pending("the change is about to be written"), "", patch)
	step.sent = patch
	return step, err
}

func (u *update) resizesAt(path string) bool {
	for _, c := range u.containers {
		for s := range slots {
			if c.from[s] != c.to[s] && c.slotPath(s) == path {
				return true
			}
		}
	}
	return false
}

// noteUnshown waits for the values that someone else has written, as the stamp makes them ours.
func (u *update) noteUnshown() {
	for _, c := range u.unshownSizes {
		if entry := u.progress.Container(c.Name); entry.Resize == nil {
			entry.Resize = &record.Resize{}
			u.begin(u.target.options.ResizeDeadline)
		}
	}
	for _, c := range u.unshownImages {
		if entry, status := u.progress.Container(c.Name), statusOf(u.pod, c.Name); entry.Restart == nil {
			entry.Restart = &record.Restart{ContainerID: status.ContainerID, ImageID: status.ImageID, Count: status.RestartCount, Foreign: true}
			u.begin(u.target.options.Deadline)
		}
	}
}

func (u *update) changePatch(batch []*containerChange) *podPatch {
	patch := &podPatch{}
	patch.Metadata.Labels, patch.Metadata.Annotations = u.labels, maps.Clone(u.annotations)
	if u.tolerations != nil || u.deadline != 0 {
		patch.Spec = &specPatch{Tolerations: u.tolerations, ActiveDeadlineSeconds: u.deadline}
	}
	for _, c := range u.containers {
		if c.image != "" && (c.runsOnce() || slices.Contains(batch, c)) {
			patch.addContainer(c.container, containerPatch{Image: c.image})
		}
	}
	stamp := u.stamp
	if u.target.options.IgnoreResources {
		// The stamp keeps the old amounts, so the change is still owed if the option goes.
		kept := stamp.Stamp
		kept.Resources = u.applied.Resources
		stamp = kept.Encode()
	}
	if u.pod.Annotations[u.target.keys.Stamp] != stamp.Text {
		patch.annotate(u.target.keys.Stamp, stamp.Text)
	}
	return patch
}

// forgetLastUpdate is for the first write of an update: a container that an earlier one
// restarted, and that runs, is not this one's concern.
func (u *update) forgetLastUpdate() {
	if u.stored != record.Done {
		return
	}
	for name, entry := range u.progress.Containers {
		entry.Updated = entry.Updated && statusOf(u.pod, name).State.Running == nil
	}
}
