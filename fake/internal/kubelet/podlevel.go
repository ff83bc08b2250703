package kubelet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// podLevel is spec.resources as the node has allocated it, and as the pod's cgroup has it.
type podLevel struct{ allocated, inForce corev1.ResourceRequirements }

func (l podLevel) awaitsResize() bool { return !kube.SameResources(l.allocated, l.inForce) }

func changes(name corev1.ResourceName, from, to corev1.ResourceRequirements) bool {
	return !from.Requests[name].Equal(to.Requests[name]) || !from.Limits[name].Equal(to.Limits[name])
}

// cgroupOf gives a container the pod's limit for each resource for which it has none of its own.
func (l podLevel) cgroupOf(own corev1.ResourceRequirements) corev1.ResourceRequirements {
	if len(l.allocated.Limits) == 0 {
		return own
	}
	cgroup := corev1.ResourceRequirements{Requests: own.Requests, Limits: corev1.ResourceList{}}
	for _, name := range kube.Resizable() {
		for _, limit := range []resource.Quantity{l.allocated.Limits[name], own.Limits[name]} {
			if !limit.IsZero() {
				cgroup.Limits[name] = limit
			}
		}
	}
	return cgroup
}

// showPodLevel fills in the pod's own resources in its status, as they read back from its cgroup.
func (k *Kubelet) showPodLevel(p *podState, s *podStatus) {
	if !k.declares(kube.FeaturePodLevelResize) {
		return
	}
	s.AllocatedResources = p.allocatedRequests
	inForce := p.podLevel.inForce
	if len(inForce.Requests)+len(inForce.Limits) == 0 {
		return
	}
	s.Resources = withCPUFloors(inForce)
	for _, list := range []corev1.ResourceList{s.Resources.Requests, s.Resources.Limits} {
		for name, amount := range list {
			amount.Add(p.seen.Spec.Overhead[name])
			list[name] = amount
		}
	}
	const page, systemdStep = 4096, 10
	if memory := s.Resources.Limits.Memory().Value(); memory%page != 0 {
		s.Resources.Limits[corev1.ResourceMemory] = bytesOf(memory - memory%page)
	}
	if cpu := s.Resources.Limits.Cpu().MilliValue(); k.opts.Systemd && cpu%systemdStep != 0 {
		s.Resources.Limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(cpu-cpu%systemdStep+systemdStep, resource.DecimalSI)
	}
	if cpu, ok := s.Resources.Requests[corev1.ResourceCPU]; ok {
		s.Resources.Requests[corev1.ResourceCPU] = throughCPUWeight(cpu)
	}
	// The memory request is in no cgroup. 1.36 repeats the one that it showed last.
	if memory, ok := inForce.Requests[corev1.ResourceMemory]; ok {
		if last := p.published; k.release.Minor == 36 && last != nil && last.Resources != nil {
			memory = *last.Resources.Requests.Memory()
		}
		s.Resources.Requests[corev1.ResourceMemory] = memory
	}
}

// throughCPUWeight is a request as it reads back from a cgroup, which holds it as one of 10,000 weights.
func throughCPUWeight(request resource.Quantity) resource.Quantity {
	const leastShares, span, steps = 2, 262142, 9999
	weight := min(max(request.MilliValue()*1024/1000-leastShares, 0), span) * steps / span
	shares := weight*span/steps + leastShares
	return *resource.NewMilliQuantity((shares*1000+1023)/1024, resource.DecimalSI)
}
