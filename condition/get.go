package condition

import corev1 "k8s.io/api/core/v1"

// Get returns the pod's condition of the given type, or nil if it has none or the pod is nil. The
// result points into the pod: copy it before changing it.
func Get(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	if pod == nil {
		return nil
	}
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == conditionType {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether the pod has the condition with the status True. As for a readiness gate,
// an absent or Unknown condition is not true.
func IsTrue(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	found := Get(pod, conditionType)
	return found != nil && found.Status == corev1.ConditionTrue
}
