package kruise

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var errNilPod = errors.New("the pod is nil")

// container is one of a pod's containers, with its status. Kruise updates no init container.
type container struct {
	*corev1.Container
	status corev1.ContainerStatus
}

func containersOf(pod *corev1.Pod) []container {
	containers := make([]container, len(pod.Spec.Containers))
	for i := range containers {
		c := &containers[i]
		c.Container = &pod.Spec.Containers[i]
		if j := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); j >= 0 {
			c.status = pod.Status.ContainerStatuses[j]
		}
	}
	return containers
}

// readsMetadata reports whether an env var of c reads a label or an annotation.
func (c container) readsMetadata() bool {
	return slices.ContainsFunc(c.Env, func(env corev1.EnvVar) bool {
		return env.ValueFrom != nil && env.ValueFrom.FieldRef != nil && strings.HasSuffix(env.ValueFrom.FieldRef.FieldPath, "']")
	})
}

// restartsToResize reports whether a change of the resource restarts c.
func (c container) restartsToResize(name corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
