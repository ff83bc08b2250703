package kruise

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
)

// unknownImage stands for the image before Kruise's write. No spec can have this name.
const unknownImage = " unknown"

// noteInFlight records what Kruise has written and the kubelet has yet to show.
func (t *takeover) noteInFlight() {
	last := t.lastBatch()
	// Kruise opens its gate once it has seen the restarts. With no gate, only the status tells.
	active := t.gate == corev1.ConditionFalse || t.pending()
	for _, c := range t.containers() {
		awaited := slices.Contains(t.state.PreCheck.Ready, c.Name)
		if !awaited && !slices.Contains(last.Containers, c.Name) {
			continue
		}
		entry := t.progress.Container(c.Name)
		before, newImage := t.state.LastStatuses[c.Name]
		switch {
		case newImage && t.gate != corev1.ConditionTrue:
			entry.Restart = t.imageRestart(c, before.ImageID, last.Began, active)
		case !newImage && t.gate == corev1.ConditionFalse && t.state.ChangesEnv && c.readsMetadata() && !c.restartedSince(last.Began):
			t.noteStaleEnv(c, entry)
		}
		if t.state.Resizes {
			t.noteResize(c, entry)
		}
		if active && awaited && entry.Restart == nil && entry.Env == nil && !c.status.Ready {
			entry.Restart = c.restarted(0)
		}
	}
}

// lastBatch returns the only batch that can be unfinished.
func (t *takeover) lastBatch() batch {
	switch s := &t.state; {
	case t.grace != nil:
		return batch{}
	case len(s.Batches) > 0:
		return s.Batches[len(s.Batches)-1]
	default:
		// Older releases have one batch, and do not list it.
		return batch{s.Began, slices.Collect(maps.Keys(t.stamp.Images))}
	}
}

// imageRestart says how far a container has got with its new image. Kruise keeps only the old
// imageID, which another name for the same content does not change, so other signs count too.
func (t *takeover) imageRestart(c container, oldImageID string, written time.Time, active bool) *record.Restart {
	running, fresh := c.status.State.Running != nil, c.restartedSince(written)
	changed := c.status.ImageID != "" && c.status.ImageID != oldImageID
	named := imageref.Same(c.status.Image, c.Image)
	switch {
	case running && t.daemon.vouchesFor(c), changed && (fresh || named || !running):
		if active {
			return c.restarted(1)
		}
	case !running, !changed && !fresh && !named:
		restart := c.mayRestart()
		if restart.Before = unknownImage; !named && c.status.Image != "" {
			restart.Before, restart.Applied = c.status.Image, c.status.Image
		}
		return restart
	case active:
		return c.mayRestart()
	}
	return nil
}

// noteStaleEnv leaves it to the target's StaleEnv who restarts the container.
func (t *takeover) noteStaleEnv(c container, entry *record.Container) {
	if t.state.Resizes {
		// It may be in the batch for its size alone, and then no daemon would ever restart it.
		entry.Restart = c.mayRestart()
		return
	}
	entry.Env = &record.Env{ContainerID: c.status.ContainerID, Values: record.OtherValues}
}

// noteResize looks for an amount of the revision's that the spec has and the status has not.
func (t *takeover) noteResize(c container, entry *record.Container) {
	if c.status.Resources == nil {
		return
	}
	spec := [...]corev1.ResourceList{c.Resources.Requests, c.Resources.Limits}
	shown := [...]corev1.ResourceList{c.status.Resources.Requests, c.status.Resources.Limits}
	for name, amounts := range t.stamp.Resources[c.Name] {
		for i, amount := range amounts {
			if written, _ := quantity.Canonical(spec[i][name]); written != amount || sameAmount(name, spec[i][name], shown[i][name]) {
				continue
			}
			if entry.Resize == nil {
				entry.Resize = &record.Resize{}
			}
			if c.restartsToResize(name) && entry.Restart == nil {
				entry.Restart, entry.Resize.Restarts = c.mayRestart(), true
			}
		}
	}
}

// sameAmount allows for the least CPU that a cgroup holds, which the status may show instead.
func sameAmount(name corev1.ResourceName, spec, shown resource.Quantity) bool {
	return spec.Cmp(shown) == 0 || name == corev1.ResourceCPU && max(spec.MilliValue(), shown.MilliValue()) <= 10
}

// restartedSince compares a node's clock with a controller's, so it is only ever one sign of several.
func (c container) restartedSince(written time.Time) bool {
	running := c.status.State.Running
	return running != nil && c.status.RestartCount > 0 && !running.StartedAt.Time.Before(written)
}

// mayRestart describes a container that is done when another has replaced it, or when it has
// outlasted the time that stopping it would take. With Before set, only the first will do.
func (c container) mayRestart() *record.Restart {
	return &record.Restart{ContainerID: c.status.ContainerID, ImageID: c.status.ImageID, Count: c.status.RestartCount, Writes: 1}
}

// restarted describes a container that has had its restarts, and has only to be ready.
func (c container) restarted(times int32) *record.Restart {
	times = min(times, c.status.RestartCount)
	return &record.Restart{ImageID: c.status.ImageID, Count: c.status.RestartCount - times, Writes: times}
}
