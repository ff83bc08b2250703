package hashing

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// StripInPlace returns a copy of template without the fields that can change in place: labels,
// annotations, images, CPU and memory, tolerations and activeDeadlineSeconds. A revision hash of
// the copy moves only when a field that can never change in place does.
func StripInPlace(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	if template == nil {
		return nil
	}
	return kuberules.WithoutInPlace(*template).DeepCopy()
}
