package plan

import (
	"cmp"
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// checkIncreases finds out whether the kubelet keeps a limit increase. One whose version is unknown is taken not to.
func (p *planner) checkIncreases() {
	increases := slices.ContainsFunc(p.Containers, func(c *ContainerWork) bool { return len(p.PodLimitsIncreasedBy(c)) > 0 })
	if !increases || slices.ContainsFunc(p.Changes, func(c api.Change) bool { return c.Effect == outcome.EffectRecreate }) {
		return
	}
	p.Wants.Kubelet = p.Wants.Kubelet || p.cluster.WantsKubelet(kuberules.MayKeepLimitIncreases)
	switch cluster := p.cluster; {
	case cluster.Kubelet != nil && kuberules.KeepsLimitIncreases(cluster.Kubelet):
		p.IncreasesKeptIn = podview.SandboxOf(p.pod)
	case cluster.NodeErr != nil && cluster.Version != nil && kuberules.MayKeepLimitIncreases.In(cluster.Version):
		// The answer could have spared the pod.
		if slices.ContainsFunc(p.Containers, func(c *ContainerWork) bool { return len(p.PodLimitsIncreasedBy(c)) > 0 && p.loopsAsItIs(c) }) {
			p.unknown = cmp.Or(p.unknown, cluster.NodeErr)
		}
	}
}

// LimitsAwaitingRun returns the higher limits of c that have to wait until c runs: see [record.LimitIncrease]. A kubelet
// that keeps increases goes by the size of the container's last start, so one that it cannot start waits too.
func (w *Work) LimitsAwaitingRun(c *ContainerWork) []podview.Slot {
	if w.IncreasesKeptIn != "" && w.loopsAsItIs(c) {
		return nil
	}
	return w.PodLimitsIncreasedBy(c)
}

// PodLimitsIncreasedBy returns the limits of c that rise in the pod's own cgroup too.
func (w *Work) PodLimitsIncreasedBy(c *ContainerWork) (limits []podview.Slot) {
	for _, limit := range podview.Limits() {
		// A limit in spec.resources sets that cgroup by itself, and an init container may never run again.
		if w.podLevelAfter().Has(limit) || c.RunsOnce() {
			continue
		}
		inForce := c.From[limit]
		if increase := w.record.Container(c.Name).Increase(limit); increase != nil {
			inForce = increase.From
		}
		if c.From[limit] != c.To[limit] && podview.Below(inForce, c.To[limit]) && w.pod.Spec.NodeName != "" && podview.HasPodLimit(w.pod, limit) {
			limits = append(limits, limit)
		}
	}
	return limits
}

// ReplacesBrokenImage reports whether a container that is down gets a new image.
func (w *Work) ReplacesBrokenImage() bool {
	return slices.ContainsFunc(w.Containers, func(c *ContainerWork) bool {
		return c.GetsNewContent() && !c.RunsOnce() && !podview.IsRunning(c.Status)
	})
}

// downAtOldSize returns the containers that need a higher limit, and never stay up to get it.
func (w *Work) downAtOldSize(r *record.Record) (obstacles []api.Change) {
	if !r.Open() && len(w.Containers) == 0 || w.ReplacesBrokenImage() || w.unknown != nil {
		return nil
	}
	for c := range podview.Containers(&w.pod.Spec) {
		if w.loops(c, r) && w.needsHigherLimit(c, r.Container(c.Name)) {
			_, why := podview.WhyDown(podview.StatusOf(w.pod, c.Name))
			if w.Wants.Kubelet {
				why += ". A kubelet that is known to be new enough does better: set Options.KubeletVersion"
			}
			obstacles = append(obstacles, obstacle(c.Path(".resources"), reason.DownAtOldSize,
				"the container does not stay up, and a higher limit reaches only one that runs: "+why))
		}
	}
	return obstacles
}

// loops reports whether c keeps failing on the image in its spec.
func (w *Work) loops(c podview.Container, r *record.Record) bool {
	status, entry := podview.StatusOf(w.pod, c.Name), r.Container(c.Name)
	return podview.CannotStayUp(w.pod, status, entry.Planned) && !entry.CrashMayBeOld(c.Image, status)
}

// loopsAsItIs reports whether c does that, and has no new image to come.
func (w *Work) loopsAsItIs(c *ContainerWork) bool {
	return !c.GetsNewContent() && w.loops(c.Container, &w.record)
}

// needsHigherLimit reports whether a limit increase is still to be sent, or was sent and may have missed.
func (w *Work) needsHigherLimit(c podview.Container, entry record.Entry) bool {
	work := w.Container(c.Name)
	if work != nil && len(w.LimitsAwaitingRun(work)) > 0 && !w.fixesCPU(work, entry) {
		return true
	}
	for _, limit := range podview.Limits() {
		undone := work != nil && work.From[limit] != work.To[limit]
		if increase := entry.Increase(limit); increase != nil && increase.ContainerID == "" && !undone {
			return true
		}
	}
	return false
}
