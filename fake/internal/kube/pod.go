package kube

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// AllContainers yields the init containers and then the others.
func AllContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// SetDefault fills in a field that has its zero value.
func SetDefault[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

// Resizable lists the resources that can change in place.
func Resizable() []corev1.ResourceName {
	return []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
}

// IsSidecar reports whether an init container keeps running.
func IsSidecar(c *corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// RestartsToResize reports whether a change to the resource restarts the container.
func RestartsToResize(c *corev1.Container, name corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
}

// SameQuantities compares amounts, however they are spelled.
func SameQuantities(a, b corev1.ResourceList) bool {
	for name, quantity := range a {
		if other, ok := b[name]; !ok || !quantity.Equal(other) {
			return false
		}
	}
	return len(a) == len(b)
}

// SameResources compares requests and limits.
func SameResources(a, b corev1.ResourceRequirements) bool {
	return SameQuantities(a.Requests, b.Requests) && SameQuantities(a.Limits, b.Limits)
}

// FindCondition returns nil for a condition that is absent.
func FindCondition(conditions []corev1.PodCondition, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range conditions {
		if conditions[i].Type == kind {
			return &conditions[i]
		}
	}
	return nil
}

// IsTerminal reports whether a pod has ended for good.
func IsTerminal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}
