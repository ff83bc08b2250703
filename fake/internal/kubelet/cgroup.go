package kubelet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// A pod has a cgroup of its own around those of its containers. The kubelet sets its limits when
// it admits the pod, and afterwards only while it resizes a container that runs.

// podLimit is the most that the containers are allowed at one time, or zero if one has no limit.
func (p *podState) podLimit(name corev1.ResourceName) resource.Quantity {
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

func (k *Kubelet) resizePodCgroup(p *podState, _ *containerState) progress {
	for _, name := range kube.Resizable() {
		p.cgroup[name] = p.podLimit(name)
	}
	return finished
}

// exceeds takes a limit of zero for none.
func exceeds(amount, limit resource.Quantity) bool { return !limit.IsZero() && amount.Cmp(limit) > 0 }

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// limitsInForce gives the lower of the container's limit and the pod's, for CPU and memory.
func (p *podState) limitsInForce(c *containerState) corev1.ResourceList {
	var limits corev1.ResourceList
	for _, name := range kube.Resizable() {
		limit := c.run.resources.Limits[name]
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
	var total resource.Quantity
	for _, other := range p.containers {
		if other.isRunning() {
			total.Add(bytesOf(other.run.image.MemoryBytes))
		}
	}
	return exceeds(bytesOf(c.run.image.MemoryBytes), *c.run.resources.Limits.Memory()) || exceeds(total, p.cgroup[corev1.ResourceMemory])
}

// shrinkProblem returns the kubelet's message if a running container uses more than its new limit.
func (p *podState) shrinkProblem() string {
	for _, c := range p.containers {
		if limit := c.allocated.Limits.Memory(); c.isRunning() && exceeds(bytesOf(c.run.image.MemoryBytes), *limit) {
			return fmt.Sprintf("cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)",
				c.spec.Name, limit.Value(), c.run.image.MemoryBytes)
		}
	}
	return ""
}
