package kubelet

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// A pod has a cgroup of its own around those of its containers. The kubelet sets its limits when
// it admits the pod, and afterwards only while it resizes a container that runs, or spec.resources.
// Newer kubelets also set them when they start a container at a new size, unless the sandbox is new too.

// podLimit is the pod's own limit or else the most that the containers are allowed at one time,
// which is zero if one has no limit.
func (p *podState) podLimit(name corev1.ResourceName) resource.Quantity {
	if own := p.podLevel.allocated.Limits[name].DeepCopy(); !own.IsZero() {
		own.Add(p.seen.Spec.Overhead[name])
		return own
	}
	var lasting, peak resource.Quantity
	for _, c := range p.containers {
		total := c.allocated.Limits[name].DeepCopy()
		if total.IsZero() {
			return resource.Quantity{}
		}
		if total.Add(lasting); !c.isPlainInit() {
			lasting = total
		}
		if total.Cmp(peak) > 0 {
			peak = total
		}
	}
	peak.Add(p.seen.Spec.Overhead[name])
	return peak
}

func (p *podState) setCgroup() {
	for _, name := range kube.Resizable() {
		p.cgroup[name] = p.podLimit(name)
	}
	p.podLevel.inForce = p.podLevel.allocated
}

// resizePodCgroup leaves a pod limit that is below the usage for actuateResize to report.
func (*Kubelet) resizePodCgroup(p *podState, _ *containerState) progress {
	if !p.podLevel.awaitsResize() || !p.podShrinksTooFar() {
		p.setCgroup()
	}
	return finished
}

func (p *podState) podLimitsInForce() corev1.ResourceList {
	limits := p.cgroup.DeepCopy()
	maps.DeleteFunc(limits, func(_ corev1.ResourceName, limit resource.Quantity) bool { return limit.IsZero() })
	return limits
}

// exceeds takes a limit of zero for none.
func exceeds(amount, limit resource.Quantity) bool { return !limit.IsZero() && amount.Cmp(limit) > 0 }

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// limitsInForce gives the lower of the container's limit and the pod's, for CPU and memory.
func (p *podState) limitsInForce(c *containerState) corev1.ResourceList {
	var limits corev1.ResourceList
	for _, name := range kube.Resizable() {
		limit := c.run.cgroup.Limits[name]
		if exceeds(limit, p.cgroup[name]) {
			limit = p.cgroup[name]
		}
		if limit.IsZero() {
			continue
		}
		if limits == nil {
			limits = corev1.ResourceList{}
		}
		limits[name] = limit.DeepCopy()
	}
	return limits
}

// isOutOfMemory reports whether a running container overflows its cgroup or the pod's.
func (p *podState) isOutOfMemory(c *containerState) bool {
	if c.run.image.MemoryBytes == 0 {
		return false
	}
	return exceeds(bytesOf(c.run.image.MemoryBytes), *c.run.cgroup.Limits.Memory()) || exceeds(p.memoryInUse(), p.cgroup[corev1.ResourceMemory])
}

func (p *podState) memoryInUse() resource.Quantity {
	var total resource.Quantity
	for _, c := range p.containers {
		if c.isRunning() {
			total.Add(bytesOf(c.run.image.MemoryBytes))
		}
	}
	return total
}

func (p *podState) podShrinksTooFar() bool {
	return exceeds(p.memoryInUse(), p.podLimit(corev1.ResourceMemory))
}

// shrinkProblem returns the kubelet's message if a new memory limit is below the usage. Up to 1.33 it
// looks only at the pod's total, and so can lower one container's limit until that is killed.
func (k *Kubelet) shrinkProblem(p *podState) string {
	checksContainers := k.release.Minor >= 34
	for _, c := range p.containers {
		if limit := c.cgroup.Limits.Memory(); checksContainers && c.isRunning() && exceeds(bytesOf(c.run.image.MemoryBytes), *limit) {
			return fmt.Sprintf("cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)",
				c.spec.Name, limit.Value(), c.run.image.MemoryBytes)
		}
	}
	switch limit, used := p.podLimit(corev1.ResourceMemory), p.memoryInUse(); {
	case !p.podShrinksTooFar():
		return ""
	case checksContainers:
		return fmt.Sprintf("cannot decrease memory limits: attempting to set pod memory limit (%d) below current usage (%d)", limit.Value(), used.Value())
	}
	return "aborting attempt to set pod memory limit less than current memory usage for pod " + p.seen.Name
}
