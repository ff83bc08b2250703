package kruise

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

// container is one of a pod's containers, with its status. Kruise updates no init container.
type container struct {
	podview.Container
	status *corev1.ContainerStatus
}

func containersOf(pod *corev1.Pod) (containers []container) {
	for c := range podview.Containers(&pod.Spec) {
		if !c.Init {
			containers = append(containers, container{c, podview.StatusOf(pod, c.Name)})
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
