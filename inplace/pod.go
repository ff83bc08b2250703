package inplace

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// container is a container or an init container of a pod or a template.
type container struct {
	*corev1.Container
	init bool
}

// containers yields the init containers and then the others, each in the spec's order.
func containers(spec *corev1.PodSpec) iter.Seq[container] {
	return func(yield func(container) bool) {
		for i := range spec.InitContainers {
			if !yield(container{&spec.InitContainers[i], true}) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(container{&spec.Containers[i], false}) {
				return
			}
		}
	}
}

// findContainer returns the zero container if there is none of that name.
func findContainer(spec *corev1.PodSpec, name string) container {
	for c := range containers(spec) {
		if c.Name == name {
			return c
		}
	}
	return container{}
}

func (c container) sidecar() bool {
	return c.init && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// runsOnce reports whether c is a plain init container.
func (c container) runsOnce() bool { return c.init && !c.sidecar() }

// path returns the path of the field that suffix names, such as ".image".
func (c container) path(suffix string) string {
	if c.init {
		return "spec.initContainers[" + c.Name + "]" + suffix
	}
	return "spec.containers[" + c.Name + "]" + suffix
}

func (c container) restartPolicy(pod *corev1.Pod) string {
	if c.RestartPolicy != nil {
		return string(*c.RestartPolicy)
	}
	return string(cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways))
}

// statusOf returns an empty status for a container that has none yet.
func statusOf(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for _, list := range [...][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range list {
			if list[i].Name == name {
				return &list[i]
			}
		}
	}
	return &corev1.ContainerStatus{Name: name}
}

func hasGate(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
}

// ended reports whether nothing on the pod will ever start again, and why.
func ended(pod *corev1.Pod) (Status, bool) {
	switch {
	case pod.DeletionTimestamp != nil:
		return Status{Phase: Ended, Reason: ReasonPodTerminating, Message: "the pod is being deleted"}, true
	case pod.Status.Phase == corev1.PodSucceeded:
		return Status{Phase: Ended, Reason: ReasonPodSucceeded, Message: "the pod has succeeded"}, true
	case pod.Status.Phase == corev1.PodFailed:
		return Status{Phase: Ended, Reason: ReasonPodFailed, Message: sentence("the pod has failed", pod.Status.Message)}, true
	}
	return Status{}, false
}

// sentence adds someone else's words, if there are any, to ours.
func sentence(ours, theirs string) string {
	if theirs == "" {
		return ours
	}
	return ours + ": " + theirs
}
