package hashing

import corev1 "k8s.io/api/core/v1"

// StripInPlace returns a copy of template without the fields that can change in place: labels,
// annotations, images, CPU and memory, tolerations and activeDeadlineSeconds. A revision hash of
// the copy moves only when a field that can never change in place does.
func StripInPlace(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	if template == nil {
		return nil
	}
	stripped := template.DeepCopy()
	stripped.Labels, stripped.Annotations = nil, nil
	spec := &stripped.Spec
	spec.Tolerations, spec.ActiveDeadlineSeconds = nil, nil
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Image = ""
			c.Resources.Requests = withoutCPUAndMemory(c.Resources.Requests)
			c.Resources.Limits = withoutCPUAndMemory(c.Resources.Limits)
		}
	}
	return stripped
}

func withoutCPUAndMemory(list corev1.ResourceList) corev1.ResourceList {
	delete(list, corev1.ResourceCPU)
	delete(list, corev1.ResourceMemory)
	if len(list) == 0 {
		return nil
	}
	return list
}
