package kruise

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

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
		before, newImage := t.state.LastStatuses[c.Name]
		switch {
		case newImage && t.gate != corev1.ConditionTrue:
			if restart, due := t.imageRestart(c, before.ImageID, last.Began, active); due {
				t.progress.AwaitRestart(c.Name, restart)
			}
		case !newImage && t.gate == corev1.ConditionFalse && t.state.ChangesEnv && c.readsMetadata() && !c.restartedSince(last.Began):
			t.noteStaleEnv(c)
		}
		if t.state.Resizes {
			t.noteResize(c)
		}
		if entry := t.progress.Container(c.Name); active && awaited && entry.Restart == nil && entry.Env == nil && !c.status.Ready {
			t.progress.AwaitRestart(c.Name, c.restarted(0))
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
func (t *takeover) imageRestart(c container, oldImageID string, written time.Time, active bool) (restart record.OpenRestart, due bool) {
	running, fresh := c.status.State.Running != nil, c.restartedSince(written)
	changed := c.status.ImageID != "" && c.status.ImageID != oldImageID
	named := imageref.Same(c.status.Image, c.Image)
	switch {
	case running && t.daemon.vouchesFor(c), changed && (fresh || named || !running):
		return c.restarted(1), active
	case !running, !changed && !fresh && !named:
		restart = c.mayRestart()
		if restart.Before = record.UnknownImage; !named && c.status.Image != "" {
			restart.Before, restart.Applied = c.status.Image, c.status.Image
		}
		return restart, true
	}
	return c.mayRestart(), active
}

// noteStaleEnv leaves it to the target's StaleEnv who restarts the container.
func (t *takeover) noteStaleEnv(c container) {
	if t.state.Resizes {
		// It may be in the batch for its size alone, and then no daemon would ever restart it.
		t.progress.AwaitRestart(c.Name, c.mayRestart())
		return
	}
	t.progress.NoteStaleEnv(c.Name, c.status.ContainerID)
}

// noteResize looks for an amount of the revision's that the spec has and the status has not.
func (t *takeover) noteResize(c container) {
	if c.status.Resources == nil {
		return
	}
	want, live := t.stamp.Resources[c.Name].Amounts(), c.Amounts()
	for s := range podview.Slots {
		spec, _ := s.In(c.Resources)
		shown, _ := s.In(*c.status.Resources)
		if want[s] == "" || live[s] != want[s] || s.Shows(shown, spec) {
			continue
		}
		switch entry := t.progress.Container(c.Name); {
		case c.RestartsToResize(s.Resource()) && entry.Restart == nil:
			t.progress.AwaitResize(c.Name, true)
			t.progress.AwaitRestart(c.Name, c.mayRestart())
		case entry.Resize == nil:
			t.progress.AwaitResize(c.Name, false)
		}
	}
}

// restartedSince compares a node's clock with a controller's, so it is only ever one sign of several.
func (c container) restartedSince(written time.Time) bool {
	running := c.status.State.Running
	return running != nil && c.status.RestartCount > 0 && !running.StartedAt.Time.Before(written)
}

// mayRestart describes a container that is done when another has replaced it, or when it has
// outlasted the time that stopping it would take. With Before set, only the first will do.
func (c container) mayRestart() record.OpenRestart { return record.RestartOf(c.status) }

// restarted describes a container that has had its restarts, and has only to be ready.
func (c container) restarted(times int32) record.OpenRestart {
	times = min(times, c.status.RestartCount)
	return record.OpenRestart{ImageID: c.status.ImageID, Count: c.status.RestartCount - times, Writes: times}
}
