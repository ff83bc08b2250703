// Package intctrlutil stands in for KubeBlocks' helpers.
package intctrlutil

import (
	"path"

	"github.com/podupdate/podupdate/condition"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
)

// KubeVersion is what the manager has learnt at its start.
var KubeVersion string

// GetKubeVersion returns [KubeVersion].
func GetKubeVersion() (string, error) { return KubeVersion, nil }

// EqualContainerImageInSpec leaves the registry aside.
func EqualContainerImageInSpec(a, b string) bool { return path.Base(a) == path.Base(b) }

// OnlyKBManagedPodImagesChanged takes the last container for the agent.
func OnlyKBManagedPodImagesChanged(pod, desired *corev1.Pod) bool {
	for i, want := range desired.Spec.Containers {
		if !EqualContainerImageInSpec(pod.Spec.Containers[i].Image, want.Image) {
			return i == len(desired.Spec.Containers)-1
		}
	}
	return false
}

// IsPodAvailable has the guide's addition.
func IsPodAvailable(pod *corev1.Pod) bool {
	return condition.IsTrue(pod, corev1.PodReady) && pod.DeletionTimestamp == nil && !kubeblocks.TakenDown(pod)
}
