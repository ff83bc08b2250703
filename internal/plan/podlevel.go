package plan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// This file plans for spec.resources, the size of the whole pod. It runs once the containers' own
// resizes are known, because the values that a template leaves out are worked out from those.

const typesHideSize = "this program's k8s.io/api lacks the pod's spec.resources or status.resources, so it cannot follow a resize of the whole pod"

func (p *planner) comparePodLevel() {
	p.podLevelBefore = podview.PodLevelAmounts(&p.pod.Spec)
	if len(p.Baseline.podLevel)+len(p.target.Values.PodResources)+len(p.record.Unconfirmed()) == 0 {
		return
	}
	applied, want := p.Baseline.podLevel.Amounts(), p.target.Values.PodResources.Amounts()
	if p.imagined || !newer.ShowsPodResources() {
		p.podLevelBefore = p.fillIn(applied, podview.Container.Amounts)
	}
	podLevel, hidden := podview.PodLevel(p.pod), !p.imagined && !newer.ShowsPodResize()
	supported := p.cluster.Version != nil && kuberules.ResizeWithPodResources.In(p.cluster.Version)
	var changed []podview.Slot
	for s := range podview.Slots {
		if hidden && p.unconfirmed(podLevel.SlotPath(s)) {
			// A program with newer types has begun this, and the stamp no longer tells what the pod has.
			p.unknown = cmp.Or(p.unknown, errors.New(typesHideSize))
			return
		}
		// Where it cannot change, spec.resources is among the fields that a caller vouches for.
		vouchedFor := p.Baseline.FromPod && (hidden || !supported)
		if !vouchedFor && p.changed(applied[s] != want[s], func() string { return podLevel.SlotPath(s) }) {
			changed = append(changed, s)
		}
	}
	to := p.podLevelFor(want, changed)
	switch {
	case p.target.Options.IgnoreResources:
		p.addResize(podLevel, p.podLevelBefore, to, changed)
	case !supported:
		if len(changed) > 0 && !slices.Contains(p.Baseline.immutable, podview.PodLevelPath) {
			p.add(podview.PodLevelPath, outcome.EffectRecreate, reason.ImmutableField, "cannot change on a running pod before 1.36")
		}
	case hidden && (len(changed) > 0 || to != p.podLevelBefore):
		p.add(podview.PodLevelPath, outcome.EffectRecreate, reason.ResizeUnsupported, typesHideSize)
	default:
		for s := range podview.Slots {
			if to[s] != p.podLevelBefore[s] && !slices.Contains(changed, s) {
				changed = append(changed, s)
			}
		}
		p.addResize(podLevel, p.podLevelBefore, to, changed)
		if slices.ContainsFunc(p.Containers, (*ContainerWork).Resizes) {
			p.checkPodLevel(want)
			p.planHeirs(to)
		}
	}
}

// podLevelFor returns the pod's size once the template's changes are made. The server fills a missing
// value in only once, so we move it whenever a new pod would get another.
func (p *planner) podLevelFor(want podview.Amounts, changed []podview.Slot) podview.Amounts {
	from, written := p.podLevelBefore, want
	if len(changed) == 0 && (from == podview.Amounts{} || !slices.ContainsFunc(p.Containers, (*ContainerWork).Resizes)) {
		return from
	}
	for _, s := range changed {
		written[s] = from[s]
	}
	to, was, fresh := from, p.fillIn(written, podview.Container.Amounts), p.fillIn(want, p.amountsAfter)
	for s := range podview.Slots {
		if slices.Contains(changed, s) || want[s] == "" && fresh[s] != was[s] {
			to[s] = fresh[s]
		}
	}
	// A value that someone else has moved gives way if it clashes with ours.
	totals := podview.TotalsOf(&p.pod.Spec, p.amountsAfter)
	for range podview.Slots {
		switch s, least := podview.Misfit(to, totals); {
		case least == "":
		case to[s] != fresh[s]:
			to[s] = cmp.Or(fresh[s], to[s])
		default:
			to[s.Request()] = cmp.Or(fresh[s.Request()], to[s.Request()])
		}
	}
	return to
}

func (p *planner) fillIn(written podview.Amounts, amountsOf func(podview.Container) podview.Amounts) podview.Amounts {
	withLimits := p.cluster.Version != nil && kuberules.FillsInPodLimits.In(p.cluster.Version)
	return podview.FillIn(written, podview.TotalsOf(&p.pod.Spec, amountsOf), withLimits)
}

func (w *Work) amountsAfter(c podview.Container) podview.Amounts {
	if work := w.Container(c.Name); work != nil && work.From != work.To {
		return work.To
	}
	return c.Amounts()
}

func (w *Work) podLevelAfter() podview.Amounts {
	if work := w.Container(podview.PodLevelName); work != nil {
		return work.To
	}
	return w.podLevelBefore
}

// checkPodLevel stalls on a size that a new pod could not have either. What the template leaves out of
// a container is taken to come from admission, which would give it to a new pod too.
func (p *planner) checkPodLevel(want podview.Amounts) {
	inNewPod := func(c podview.Container) podview.Amounts {
		amounts := p.amountsAfter(c)
		for s, amount := range p.target.Values.Resources[c.Name].Amounts() {
			amounts[s] = cmp.Or(amount, amounts[s])
		}
		return amounts
	}
	fresh := p.fillIn(want, inNewPod)
	if s, least := podview.Misfit(fresh, podview.TotalsOf(&p.pod.Spec, inNewPod)); least != "" {
		p.Invalid = api.Status{Phase: outcome.Stalled, Reason: reason.Invalid, Message: podview.PodLevelPath + "." + s.String() + ": " + fresh[s] +
			" is below the " + least + " that the pod needs. A new pod would be refused too"}
	}
}

// PodLevelFitsNewPod reports whether the target has a spec.resources that is known to suit its containers.
func (w *Work) PodLevelFitsNewPod() bool {
	return len(w.target.Values.PodResources) > 0 && w.Invalid.Phase == ""
}

// planHeirs adds the containers that have no limit of their own, and restart when the pod's moves.
func (p *planner) planHeirs(to podview.Amounts) {
	for _, limit := range podview.Limits() {
		var wanted podview.Amounts
		wanted[limit] = to[limit]
		unfinished := p.record.Container(podview.PodLevelName).Resize != nil
		inForce := unfinished && wanted.ShownIn(podview.StatusOf(p.pod, podview.PodLevelName))
		// The kubelet admits a pod's resizes as one, so any of them can set off a restart that is pending.
		if !p.scheduled() || p.podLevelBefore[limit] == to[limit] && (!unfinished || inForce) {
			continue
		}
		for c := range podview.Containers(&p.pod.Spec) {
			if !c.RestartsForPodLimit(p.amountsAfter(c), limit) {
				continue
			}
			work := p.workFor(c)
			if !work.Resizes() {
				work.From, work.To = c.Amounts(), c.Amounts()
			}
			// A resize that the kubelet never took, on a pod that serves again, is undone for free.
			if work.Inherits = true; !inForce || p.record.Drain() != nil {
				work.RestartsForResize = true
				p.addRestart(c, c.SlotPath(limit), reason.ResourcesChanged, "inherits the pod's limit of "+to[limit], false)
			}
		}
	}
}

func (w *Work) hasPodResources() bool {
	return len(w.target.Values.PodResources) > 0 || newer.HasPodResources(&w.pod.Spec) || w.target.HasUntyped("", podview.PodLevelPath)
}
