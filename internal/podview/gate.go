package podview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
)

// ClosedForUpdate is the reason that marks a readiness gate as closed by this library.
const ClosedForUpdate = "InPlaceUpdate"

// GateUnset stands for a gate that has no condition.
const GateUnset corev1.ConditionStatus = "Unset"

// GateStatus returns the status of a gate's condition.
func GateStatus(pod *corev1.Pod, gate corev1.PodConditionType) corev1.ConditionStatus {
	if c := condition.Get(pod, gate); c != nil {
		return c.Status
	}
	return GateUnset
}

// HasGate reports whether the pod's readiness depends on the condition.
func HasGate(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	return slices.Contains(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: gate})
}

// IsClosed reports whether the gate's condition is False, or we have made it Unknown. A new pod has
// no such condition yet.
func IsClosed(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	c := condition.Get(pod, gate)
	return c != nil && (c.Status == corev1.ConditionFalse || c.Status == corev1.ConditionUnknown && c.Reason == ClosedForUpdate)
}

// GatesToOpen returns our gate if it is not open, and any that we closed under another name.
func GatesToOpen(pod *corev1.Pod, ours corev1.PodConditionType) (gates []corev1.PodConditionType) {
	for _, gate := range pod.Spec.ReadinessGates {
		c := condition.Get(pod, gate.ConditionType)
		if c != nil && c.Status == corev1.ConditionTrue || slices.Contains(gates, gate.ConditionType) {
			continue
		}
		if gate.ConditionType == ours || c != nil && c.Reason == ClosedForUpdate {
			gates = append(gates, gate.ConditionType)
		}
	}
	return gates
}
