package sequence

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
)

// priority is the caller's, except for changes that others may be waiting for.
func (s *State) priority(work *plan.ContainerWork) int {
	if work.SupersedesResize(&s.Record) || work.ResizesLive() || s.unblocksStart(work) {
		return plan.First
	}
	return work.Priority
}

// nextBatch returns the changes that need a drain and have the highest priority.
func (s *State) nextBatch() []*plan.ContainerWork {
	batch, top := s.Work.Where(func(work *plan.ContainerWork) bool { return work.Restarts() || work.Resizes() }), math.MinInt
	for _, work := range batch {
		top = max(top, s.priority(work))
	}
	batch = slices.DeleteFunc(batch, func(work *plan.ContainerWork) bool { return s.priority(work) != top })
	// A restart by digest needs a running container. Don't let it delay the new image of a
	// container that is down.
	if slices.ContainsFunc(batch, func(work *plan.ContainerWork) bool { return work.NewImage != "" && !podview.IsRunning(work.Status) }) {
		return slices.DeleteFunc(batch, awaitsDigest)
	}
	return batch
}

func awaitsDigest(work *plan.ContainerWork) bool {
	return work.ByDigest && work.NewImage == "" && !work.Resizes()
}

// unblocksStart reports whether an init container or a sidecar gets a new image while the rest of
// the pod waits for it. It cannot wait for them in turn.
func (s *State) unblocksStart(work *plan.ContainerWork) bool {
	return s.Pod.Status.Phase == corev1.PodPending && work.Init && work.GetsNewContent() && !podview.IsRunning(work.Status)
}

// fixesInitContainer reports whether that is so for a plain init container, which is in no batch.
func (s *State) fixesInitContainer() bool {
	return slices.ContainsFunc(s.Work.Containers, func(work *plan.ContainerWork) bool { return work.RunsOnce() && s.unblocksStart(work) })
}

// holdsUp reports whether a batch has to wait: for the batch before it, or for a container to run
// and show its digest.
func (c *chooser) holdsUp(batch []*plan.ContainerWork) (api.Status, bool) {
	for name, entry := range c.Record.Containers() {
		if entry.Restart != nil && c.options.Priorities[name] > c.priority(batch[0]) {
			return c.kubelet(), true
		}
	}
	switch i := slices.IndexFunc(batch, awaitsDigest); {
	case i < 0:
		return api.Status{}, false
	case c.Record.Container(batch[i].Name).Restart != nil:
		return c.kubelet(), true
	default:
		return observe.Down(c.Pod, batch[i].Container, &c.draft.Record, c.Now), true
	}
}

// resizesWith returns the batch's resizes, or all if those cannot go ahead of the rest, or the part of
// them that has to go first.
func (s *State) resizesWith(batch []*plan.ContainerWork) []*plan.ContainerWork {
	resizes := s.Work.Where(func(work *plan.ContainerWork) bool { return work.Resizes() && slices.Contains(batch, work) })
	if len(resizes) > 0 && !s.Work.CanGoAhead(resizes) {
		return s.Work.Resizes()
	}
	if ahead := s.Work.CPUAhead(resizes); slices.ContainsFunc(ahead, (*plan.ContainerWork).ResizesByRestart) {
		return ahead
	}
	return resizes
}
