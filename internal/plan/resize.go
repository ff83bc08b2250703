package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// changedSlots returns the values that the template changes. The others are left alone, even
// where an autoscaler has moved them. An amount of zero is the same as none.
func (p *planner) changedSlots(c podview.Container) (changed []podview.Slot) {
	applied, want := p.Baseline.Resources[c.Name].Amounts(), p.target.Values.Resources[c.Name].Amounts()
	for s := range podview.Slots {
		if p.changed(cmp.Or(applied[s], "0") != cmp.Or(want[s], "0"), func() string { return c.SlotPath(s) }) {
			changed = append(changed, s)
		}
	}
	return changed
}

// planExtraResources names the values that the pod has and the template lacks. With no old
// template, nothing tells whether the template dropped one or someone else added it.
func (p *planner) planExtraResources(want podview.Container, planned []podview.Slot) {
	if !p.Baseline.FromPod {
		return
	}
	c, found := podview.Find(&p.pod.Spec, want.Name)
	if !found {
		return
	}
	live, wanted := c.Amounts(), p.target.Values.Resources[c.Name].Amounts()
	for s := range podview.Slots {
		if wanted[s] != "" || !live.Has(s) || slices.Contains(planned, s) || c.HasFromLimitRange(p.pod, s) {
			continue
		}
		effect, why := outcome.EffectIgnored, "; the template has none, and only a new pod would lose it"
		if p.target.Options.RecreateOnExtraResources && !p.target.Options.IgnoresResourcesOf(c) {
			effect, why = outcome.EffectRecreate, "; a request or limit cannot be removed"
		}
		p.add(c.SlotPath(s), effect, reason.ResourceRemoved, arrow(live[s], "")+why)
	}
}

func (p *planner) planResize(c podview.Container, changed []podview.Slot) {
	from, want := c.Amounts(), p.target.Values.Resources[c.Name].Amounts()
	to := from
	for _, s := range changed {
		to[s] = want[s]
	}
	for _, s := range changed {
		// The other value of the pair is someone else's, and has to give way if the two clash.
		switch {
		case !podview.Below(to[s.Limit()], to[s.Request()]):
		case want[s.Partner()] == "" && !p.target.Options.IgnoreResources:
			p.Invalid = api.Status{Phase: outcome.Stalled, Reason: reason.Invalid, Message: c.SlotPath(s) + ": " + to[s] +
				" is above the limit " + to[s.Limit()] + ", which is not the template's. If a LimitRange set it, a new pod would be refused too"}
		default:
			to[s.Partner()], changed = want[s.Partner()], append(changed, s.Partner())
		}
	}
	p.addResize(c, from, to, changed)
}

// addResize judges the changed values, of a container or of the whole pod.
func (p *planner) addResize(c podview.Container, from, to podview.Amounts, changed []podview.Slot) {
	status := podview.StatusOf(p.pod, c.Name)
	// A resize that the kubelet never took, on a pod that serves again, is undone for free.
	undoes := p.record.Container(c.Name).Resize != nil && p.record.Drain() == nil && to.ShownIn(status)
	ignored := p.target.Options.IgnoresResourcesOf(c)
	restarts, alreadySet := false, podview.Amounts{}
	for _, s := range changed {
		path, message := c.SlotPath(s), arrow(from[s], to[s])
		if ignored {
			p.add(path, outcome.EffectIgnored, reason.ResourcesChanged, message+"; resources are ignored")
			continue
		}
		if from[s] == to[s] {
			p.addAlreadySet(path)
			// Our own resize has been awaited, and a CPU limit that nothing enforces never shows.
			if s != podview.CPULimit || !p.unconfirmed(path) {
				alreadySet[s] = to[s]
			}
			continue
		}
		switch code, why := p.resizeObstacle(c, s, from, to); {
		case code != "":
			p.add(path, outcome.EffectRecreate, code, message+"; "+why)
		case !undoes && p.scheduled() && p.restartsFor(c, s):
			p.addRestart(c, path, reason.ResourcesChanged, message, false)
			restarts = true
		default:
			p.add(path, outcome.EffectLive, reason.ResourcesChanged, message)
		}
	}
	if c.TellsSize(status) && !c.Shows(alreadySet, status) {
		p.UnshownSizes = append(p.UnshownSizes, c)
	}
	if from != to && !ignored {
		change := p.workFor(c)
		change.From, change.To, change.RestartsForResize = from, to, restarts
	}
}

func (p *planner) restartsFor(c podview.Container, s podview.Slot) bool {
	restarts := c.RestartsToResize(s.Resource())
	if !restarts || s != podview.MemoryRequest {
		return restarts
	}
	// In doubt, drain: at worst that was needless.
	has, err := p.askKubelet(kuberules.RestartForMemoryRequest)
	return has || err != nil
}

// resizeObstacle returns why the server would refuse the change, or the kubelet not make it.
func (p *planner) resizeObstacle(c podview.Container, s podview.Slot, from, to podview.Amounts) (api.Reason, string) {
	_, static := p.pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case p.cluster.Resize == kuberules.ResizeNone:
		return reason.ResizeUnsupported, "the cluster cannot resize pods"
	case c.RunsOnce() && (p.cluster.Version == nil || !kuberules.InitResizes.In(p.cluster.Version)):
		return reason.ResizeUnsupported, "a plain init container cannot be resized before 1.36"
	case c.RunsOnce() && c.MayRestartToResize():
		return reason.ResizeUnsupported, "a plain init container with the policy RestartContainer cannot be resized"
	case static, p.pod.Spec.OS != nil && p.pod.Spec.OS.Name == corev1.Windows:
		return reason.ResizeUnsupported, "Windows pods and static pods cannot be resized"
	case to[s] == "", to[s] == "0" && s.IsLimit():
		// Servers before 1.32 accept this, but a runtime reads an absent value as no change.
		return reason.ResourceRemoved, "a request or limit cannot be removed"
	}
	if err := p.cluster.CheckResize(); err != nil {
		p.unknown = cmp.Or(p.unknown, err)
		return "", ""
	}
	server := p.cluster.Version
	tightensMemory := s == podview.MemoryLimit && (from[s] == "" || podview.Below(to[s], from[s]))
	// Only kubelets that check the usage resize the whole pod, or an init container.
	tightensLive := tightensMemory && !c.RestartsToResize(corev1.ResourceMemory) && !c.IsPodLevel() && !c.RunsOnce()
	switch {
	case slices.ContainsFunc(p.pod.Status.ContainerStatuses, runsWithoutResources):
		return reason.ResizeUnsupported, "the pod's node does not report resources, so it cannot resize"
	case !kuberules.ResizeWithPodResources.In(server) && p.hasPodResources():
		return reason.ResizeUnsupported, "a pod with spec.resources cannot be resized"
	case c.IsPodLevel() && p.nodeLacks(kuberules.ResizesPodLevel):
		return reason.ResizeUnsupported, "the node does not declare " + string(kuberules.ResizesPodLevel)
	case c.RunsOnce() && p.nodeLacks(kuberules.ResizesInitContainers):
		return reason.ResizeUnsupported, "the node does not declare " + string(kuberules.ResizesInitContainers)
	case kuberules.ClaimsForbidResize.In(server) && !kuberules.ResizeWithClaims.In(server) && hasClaims(p.pod):
		return reason.ResizeUnsupported, "1.34 to 1.36 cannot resize a pod whose containers have resource claims"
	case c.IsSidecar() && !kuberules.SidecarResizes.In(server):
		return reason.ResizeUnsupported, "a sidecar cannot be resized before 1.33"
	case c.IsSidecar() && !p.kubeletHas(kuberules.SidecarResizes):
		return reason.KubeletTooOld, "a kubelet before 1.33 does not resize a sidecar"
	case p.cluster.Resize == kuberules.ResizeThroughPod && from[s.Request()] == "" && c.ResizePolicyFor(s.Resource()) == "":
		return reason.ResizeUnsupported, "before 1.32 a first request needs a resizePolicy"
	case kuberules.MemoryLimitOnlyRises.Is(server) && tightensLive:
		return reason.MemoryLimitLowered, "1.33 lowers or adds a memory limit only under RestartContainer"
	case kuberules.ChecksMemoryUsage.In(server) && tightensLive && p.kubeletLacks(kuberules.ChecksMemoryUsage):
		return reason.MemoryLimitLowered, "a kubelet before 1.34 may set a memory limit below the container's usage, which kills it"
	}
	return "", ""
}

func hasClaims(pod *corev1.Pod) bool {
	for c := range podview.Containers(&pod.Spec) {
		if len(c.Resources.Claims) > 0 && !c.RunsOnce() {
			return true
		}
	}
	return false
}

func runsWithoutResources(status corev1.ContainerStatus) bool {
	return podview.IsRunning(&status) && status.Resources == nil
}

// CanGoAhead reports whether these resizes can be sent without the others. The pod has to keep its
// QoS class in between, and its containers have to fit spec.resources.
func (w *Work) CanGoAhead(resizes []*ContainerWork) bool {
	return w.keepsQoS(resizes) && (!w.hasPodResources() || len(resizes) == len(w.Resizes()))
}

// keepsQoS counts injected containers too.
func (w *Work) keepsQoS(resizes []*ContainerWork) bool {
	// Where spec.resources is set, it decides the class.
	return w.hasPodResources() && w.podLevelAfter() == w.podLevelBefore || w.qosAfter(resizes) == w.qosAfter(nil)
}

func (w *Work) qosAfter(resizes []*ContainerWork) corev1.PodQOSClass {
	resized := make(map[string]podview.Amounts, len(resizes))
	resized[podview.PodLevelName] = w.podLevelBefore
	for _, c := range resizes {
		resized[c.Name] = c.To
	}
	return podview.QoSClass(w.pod, resized)
}

func (p *planner) checkQoS() {
	if !slices.ContainsFunc(p.Containers, (*ContainerWork).Resizes) || p.keepsQoS(p.Resizes()) {
		return
	}
	move := "; the QoS class would go from " + string(p.qosAfter(nil)) + " to " + string(p.qosAfter(p.Resizes()))
	for i := range p.Changes {
		if c := &p.Changes[i]; c.Reason == reason.ResourcesChanged && c.Effect != outcome.EffectIgnored {
			c.Effect, c.Reason, c.Message = outcome.EffectRecreate, reason.QoSChanged, c.Message+move
		}
	}
}
