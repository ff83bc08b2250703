package podview

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
)

// ReadyAt returns since when a Ready pod has been so. It also goes by the containers, since Ready may
// stay True through the restart of a pod with no gate.
func ReadyAt(pod *corev1.Pod) (at time.Time) {
	if ready := condition.Get(pod, corev1.PodReady); ready != nil {
		at = ready.LastTransitionTime.Time
	}
	for i := range pod.Status.ContainerStatuses {
		if running := pod.Status.ContainerStatuses[i].State.Running; running != nil && running.StartedAt.After(at) {
			at = running.StartedAt.Time
		}
	}
	return at
}
