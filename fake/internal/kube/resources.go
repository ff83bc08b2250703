package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Requests makes Aggregate add up requests.
func Requests(c *corev1.Container) corev1.ResourceList { return c.Resources.Requests }

// Limits makes Aggregate add up limits.
func Limits(c *corev1.Container) corev1.ResourceList { return c.Resources.Limits }

// Aggregate is the most that the containers have at one time, of each resource that any of them
// names. A plain init container counts only while it runs, beside the sidecars before it.
func Aggregate(spec *corev1.PodSpec, of func(*corev1.Container) corev1.ResourceList) corev1.ResourceList {
	lasting, peak := corev1.ResourceList{}, corev1.ResourceList{}
	index := 0
	for c := range AllContainers(spec) {
		for name, amount := range of(c) {
			total := sum(amount, lasting[name])
			if index >= len(spec.InitContainers) || IsSidecar(c) {
				lasting[name] = total
			}
			if total.Cmp(peak[name]) >= 0 {
				peak[name] = total
			}
		}
		index++
	}
	return peak
}

// TotalRequests is what a pod takes of a node. A request of the pod's own stands for its containers'.
func TotalRequests(spec *corev1.PodSpec, podLevel corev1.ResourceList) corev1.ResourceList {
	total := Aggregate(spec, Requests)
	for name, request := range podLevel {
		total[name] = request
	}
	for name, overhead := range spec.Overhead {
		total[name] = sum(total[name], overhead)
	}
	return total
}

func sum(a, b resource.Quantity) resource.Quantity {
	total := a.DeepCopy()
	total.Add(b)
	return total
}
