// Package podview reads a pod: its containers, their amounts, the paths of its fields, and what
// the kubelet says about it. It knows nothing of the records that updates keep.
package podview

import (
	"cmp"
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// Container is a container or an init container of a pod or a template.
type Container struct {
	*corev1.Container
	Init bool
}

// Containers yields the init containers and then the others, each in the spec's order.
func Containers(spec *corev1.PodSpec) iter.Seq[Container] {
	return func(yield func(Container) bool) {
		for i := range spec.InitContainers {
			if !yield(Container{&spec.InitContainers[i], true}) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(Container{&spec.Containers[i], false}) {
				return
			}
		}
	}
}

// Find returns the container of that name, if there is one.
func Find(spec *corev1.PodSpec, name string) (Container, bool) {
	for c := range Containers(spec) {
		if c.Name == name {
			return c, true
		}
	}
	return Container{}, false
}

// IsSidecar reports whether c is an init container that keeps running.
func (c Container) IsSidecar() bool {
	return c.Init && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// RunsOnce reports whether c is a plain init container.
func (c Container) RunsOnce() bool { return c.Init && !c.IsSidecar() }

// RestartPolicyIn returns the policy that holds for c: its own, or else the pod's.
func (c Container) RestartPolicyIn(pod *corev1.Pod) string {
	if c.RestartPolicy != nil {
		return string(*c.RestartPolicy)
	}
	return string(cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways))
}

// ResizePolicyFor is empty where none is written.
func (c Container) ResizePolicyFor(resource corev1.ResourceName) corev1.ResourceResizeRestartPolicy {
	for _, policy := range c.ResizePolicy {
		if policy.ResourceName == resource {
			return policy.RestartPolicy
		}
	}
	return ""
}

// RestartsToResize reports whether c's policy for the resource is RestartContainer.
func (c Container) RestartsToResize(resource corev1.ResourceName) bool {
	return c.ResizePolicyFor(resource) == corev1.RestartContainer
}

// MayRestartToResize reports whether that is so for CPU or for memory.
func (c Container) MayRestartToResize() bool {
	return c.RestartsToResize(corev1.ResourceCPU) || c.RestartsToResize(corev1.ResourceMemory)
}

// StatusOf returns an empty status for a container that has none yet. It knows [PodLevelName].
func StatusOf(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for _, list := range [...][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range list {
			if list[i].Name == name {
				return &list[i]
			}
		}
	}
	if name == PodLevelName {
		return podLevelStatus(pod)
	}
	return &corev1.ContainerStatus{Name: name}
}

// IsRunning reports whether a container's status shows it running. So does that of one which the
// kubelet is stopping.
func IsRunning(status *corev1.ContainerStatus) bool { return status.State.Running != nil }

// AllRunning reports whether every container and sidecar is running.
func AllRunning(pod *corev1.Pod) bool {
	for c := range Containers(&pod.Spec) {
		if !c.RunsOnce() && !IsRunning(StatusOf(pod, c.Name)) {
			return false
		}
	}
	return true
}
