package plan

import (
	"cmp"
	"slices"

	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// checkRaises finds out whether the kubelet keeps a raise. One whose version is unknown is taken not to.
func (p *planner) checkRaises() {
	raises := slices.ContainsFunc(p.Containers, func(c *Container) bool { return len(p.PodLimitsRaisedBy(c)) > 0 })
	if !raises || slices.ContainsFunc(p.Changes, func(c Change) bool { return c.Effect == EffectRecreate }) {
		return
	}
	p.Wants.Kubelet = p.Wants.Kubelet || p.cluster.WantsKubelet(kuberules.MayKeepRaises)
	switch cluster := p.cluster; {
	case cluster.Kubelet != nil && kuberules.KeepsRaises(cluster.Kubelet):
		p.RaisesIn = podview.SandboxOf(p.pod)
	case cluster.NodeErr != nil && cluster.Version != nil && kuberules.MayKeepRaises.In(cluster.Version):
		// The answer could have spared the pod.
		if slices.ContainsFunc(p.Containers, func(c *Container) bool { return len(p.PodLimitsRaisedBy(c)) > 0 && p.loopsAsItIs(c) }) {
			p.unknown = cmp.Or(p.unknown, cluster.NodeErr)
		}
	}
}

// RaisedLimits returns the higher limits of c that have to wait until c runs: see [record.Raise]. A kubelet
// that keeps raises goes by the size of the container's last start, so one that it cannot start waits too.
func (w *Work) RaisedLimits(c *Container) []podview.Slot {
	if w.RaisesIn != "" && w.loopsAsItIs(c) {
		return nil
	}
	return w.PodLimitsRaisedBy(c)
}

// PodLimitsRaisedBy returns the limits of c that rise in the pod's own cgroup too.
func (w *Work) PodLimitsRaisedBy(c *Container) (limits []podview.Slot) {
	for _, limit := range podview.Limits() {
		// A limit in spec.resources sets that cgroup by itself, and an init container may never run again.
		if w.wholeAfter().Has(limit) || c.RunsOnce() {
			continue
		}
		inForce := c.From[limit]
		if raise := w.record.Container(c.Name).Raise(limit); raise != nil {
			inForce = raise.From
		}
		if c.From[limit] != c.To[limit] && podview.Below(inForce, c.To[limit]) && w.pod.Spec.NodeName != "" && podview.HasPodLimit(w.pod, limit) {
			limits = append(limits, limit)
		}
	}
	return limits
}

// MendsSomething reports whether a container that is down gets a new image.
func (w *Work) MendsSomething() bool {
	return slices.ContainsFunc(w.Containers, func(c *Container) bool { return c.GetsNewContent() && !c.RunsOnce() && !podview.IsRunning(c.Status) })
}

// downAtOldSize returns the containers that need a higher limit, and never stay up to get it.
func (w *Work) downAtOldSize(r *record.Record) (obstacles []Change) {
	if !r.Open() && len(w.Containers) == 0 || w.MendsSomething() || w.unknown != nil {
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
	status := podview.StatusOf(w.pod, c.Name)
	return podview.CannotStayUp(w.pod, status) && !r.Container(c.Name).CrashMayBeOld(c.Image, status)
}

// loopsAsItIs reports whether c does that, and has no new image to come.
func (w *Work) loopsAsItIs(c *Container) bool {
	return !c.GetsNewContent() && w.loops(c.Container, &w.record)
}

// needsHigherLimit reports whether a raise is still to be sent, or was sent and may have missed.
func (w *Work) needsHigherLimit(c podview.Container, entry record.Container) bool {
	work := w.Container(c.Name)
	if work != nil && len(w.RaisedLimits(work)) > 0 && !w.mendsCPU(work, entry) {
		return true
	}
	for _, limit := range podview.Limits() {
		undone := work != nil && work.From[limit] != work.To[limit]
		if raise := entry.Raise(limit); raise != nil && raise.ContainerID == "" && !undone {
			return true
		}
	}
	return false
}
