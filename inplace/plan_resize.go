package inplace

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/newer"
)

func (c container) slotPath(s slot) string { return c.path(".resources." + s.String()) }

// changedSlots returns the values that the template changes. The others are left alone, even
// where an autoscaler has moved them. An amount of zero is the same as none.
func (p *planner) changedSlots(c container) (changed []slot) {
	applied, want := amountsIn(p.applied.Resources[c.Name]), amountsIn(p.target.values.Resources[c.Name])
	for s := range slots {
		if p.changed(cmp.Or(applied[s], "0") != cmp.Or(want[s], "0"), func() string { return c.slotPath(s) }) {
			changed = append(changed, s)
		}
	}
	return changed
}

func (p *planner) planResize(c container, changed []slot) {
	from, want := amountsOf(c.Resources), amountsIn(p.target.values.Resources[c.Name])
	to := from
	for _, s := range changed {
		to[s] = want[s]
	}
	for _, s := range changed {
		// The other value of the pair is someone else's, and has to give way if the two clash.
		if request, limit, other := to[s&^1], to[s|1], s^1; request != "" && limit != "" && tighter(request, limit) {
			to[other], changed = want[other], append(changed, other)
		}
	}
	// A resize that the kubelet never took, on a pod that serves again, is undone for free.
	undoes := p.progress.Peek(c.Name).Resize != nil && p.progress.Drain == nil && to.shownIn(statusOf(p.pod, c.Name))
	restarts, alreadySet := false, resources{}
	for _, s := range changed {
		path, message := c.slotPath(s), arrow(from[s], to[s])
		if p.target.options.IgnoreResources {
			p.add(path, EffectIgnored, ReasonResourcesChanged, message+"; resources are ignored")
			continue
		}
		if from[s] == to[s] {
			p.addAlreadySet(path)
			alreadySet[s] = to[s]
			continue
		}
		switch reason, why := p.resizeObstacle(c, s, from, to); {
		case reason != "":
			p.add(path, EffectRecreate, reason, message+"; "+why)
		case p.restartsFor(c, s) && !undoes && p.scheduled():
			p.addRestart(c, path, ReasonResourcesChanged, message, false)
			restarts = true
		default:
			p.add(path, EffectLive, ReasonResourcesChanged, message)
		}
	}
	if status := statusOf(p.pod, c.Name); status.State.Running != nil && status.Resources != nil && !alreadySet.shownIn(status) {
		p.unshownSizes = append(p.unshownSizes, c)
	}
	if from != to && !p.target.options.IgnoreResources {
		change := p.changeOf(c)
		change.from, change.to, change.resizeRestarts = from, to, restarts
	}
}

func (p *planner) restartsFor(c container, s slot) bool {
	// A memory request is in no cgroup, and kubelets before 1.33 see nothing to restart for.
	unseen := s == memoryRequest && p.cluster.Version != nil && p.cluster.Version.Minor() < 33
	return resizePolicy(c, s) == corev1.RestartContainer && !unseen
}

// resizeObstacle returns why the server would refuse the change, or the kubelet not make it.
func (p *planner) resizeObstacle(c container, s slot, from, to resources) (Reason, string) {
	_, static := p.pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case p.cluster.Resize == ResizeNone:
		return ReasonResizeUnsupported, "the cluster cannot resize pods"
	case c.runsOnce():
		return ReasonResizeUnsupported, "a plain init container cannot be resized"
	case static, p.pod.Spec.OS != nil && p.pod.Spec.OS.Name == corev1.Windows:
		return ReasonResizeUnsupported, "Windows pods and static pods cannot be resized"
	case to[s] == "", to[s] == "0" && s.isLimit():
		// Servers before 1.32 accept this, but a runtime reads an absent value as no change.
		return ReasonResourceRemoved, "a request or limit cannot be removed"
	}
	if err := p.cluster.checkResize(); err != nil {
		p.unknown = cmp.Or(p.unknown, err)
		return "", ""
	}
	minor, request := p.cluster.Version.Minor(), s&^1
	switch {
	case slices.ContainsFunc(p.pod.Status.ContainerStatuses, runsWithoutResources):
		return ReasonResizeUnsupported, "the pod's node does not report resources, so it cannot resize"
	case minor < 36 && p.hasPodResources():
		return ReasonResizeUnsupported, "a pod with spec.resources cannot be resized"
	case minor == 34 && hasClaims(p.pod):
		return ReasonResizeUnsupported, "1.34 cannot resize a pod whose containers have resource claims"
	case c.sidecar() && minor < 33:
		return ReasonResizeUnsupported, "a sidecar cannot be resized before 1.33"
	case c.sidecar() && !p.kubeletAtLeast(33):
		return ReasonKubeletTooOld, "a kubelet before 1.33 does not resize a sidecar"
	case p.cluster.Resize == ResizeThroughPod && from[request] == "" && resizePolicy(c, s) == "":
		return ReasonResizeUnsupported, "before 1.32 a first request needs a resizePolicy"
	case minor == 33 && s == memoryLimit && resizePolicy(c, s) != corev1.RestartContainer && tighter(from[s], to[s]):
		return ReasonMemoryLimitLowered, "1.33 lowers or adds a memory limit only under RestartContainer"
	}
	return "", ""
}

func (p *planner) hasPodResources() bool {
	return newer.HasPodResources(&p.pod.Spec) || p.targetHas("", "spec.resources")
}

// checkQoS judges the whole pod, injected containers included.
func (p *planner) checkQoS() {
	// Where spec.resources is set, it decides the class.
	if !slices.ContainsFunc(p.containers, (*containerChange).resizes) || p.hasPodResources() {
		return
	}
	before, after := qosClass(p.pod, nil), qosClass(p.pod, p.containers)
	if before == after {
		return
	}
	for i := range p.changes {
		if c := &p.changes[i]; c.Reason == ReasonResourcesChanged {
			c.Effect, c.Reason = EffectRecreate, ReasonQoSChanged
			c.Message += "; the QoS class would go from " + string(before) + " to " + string(after)
		}
	}
}

func hasClaims(pod *corev1.Pod) bool {
	for c := range containers(&pod.Spec) {
		if len(c.Resources.Claims) > 0 && !c.runsOnce() {
			return true
		}
	}
	return false
}

func runsWithoutResources(status corev1.ContainerStatus) bool {
	return status.State.Running != nil && status.Resources == nil
}

// resizePolicy is empty where none is written.
func resizePolicy(c container, s slot) corev1.ResourceResizeRestartPolicy {
	for _, policy := range c.ResizePolicy {
		if policy.ResourceName == s.resource() {
			return policy.RestartPolicy
		}
	}
	return ""
}

func (c container) mayRestartToResize() bool {
	return resizePolicy(c, cpuRequest) == corev1.RestartContainer || resizePolicy(c, memoryRequest) == corev1.RestartContainer
}

// tighter reports whether a limit is added or lowered.
func tighter(from, to string) bool {
	before, err := resource.ParseQuantity(from)
	after, _ := resource.ParseQuantity(to)
	return err != nil || after.Cmp(before) < 0
}
