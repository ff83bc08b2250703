package kruise

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// Updating reports whether a pod's revision label is ahead of what it runs: its update has begun, and no
// [Control.Refresh] has seen the end. Such a pod may be Ready, as before its drain or after a refusal. Count
// it as unavailable and as not updated all the same, and give it a new revision ahead of other pods.
//
// It does no I/O, and reads Kruise's records as well as ours. A record that cannot be read counts.
func Updating(pod *corev1.Pod) bool {
	return pod != nil && (record.IsUnderWay(pod.Annotations) || hasRecords(pod) && kruiseIsUpdating(pod))
}

// kruiseIsUpdating says what [Updating] would just after a takeover. Kruise's gate spares most pods the decoding.
func kruiseIsUpdating(pod *corev1.Pod) bool {
	state, gate := pod.Annotations[stateKey], podview.GateStatus(pod, inplace.DefaultGate)
	switch {
	case hasAny(pod, graceKey, oldGraceKey), gate == corev1.ConditionFalse:
		return true
	case gate == corev1.ConditionTrue && strings.HasPrefix(state, "{") && !strings.Contains(state, `"nextContainer`) && !strings.Contains(state, `"updateResources"`):
		return false
	}
	patch, err := translate(pod, nil, time.Now())
	text := patch[record.KeysOf("").Progress]
	return err != nil || text != "" && !record.SaysDone(text)
}

// NeedsRefresh is [inplace.NeedsReconcile], and also holds for a pod that has records of Kruise's
// to be taken over, or the report of a stall to be removed.
func NeedsRefresh(pod *corev1.Pod) bool {
	return inplace.NeedsReconcile(pod) || pod != nil && (hasRecords(pod) || condition.Get(pod, stalled) != nil) && !podview.HasEnded(pod)
}

// hasRecords reports whether Kruise's own code has updated the pod since any takeover.
func hasRecords(pod *corev1.Pod) bool {
	return hasAny(pod, stateKey, oldStateKey, graceKey, oldGraceKey)
}

// hasHistory reports whether anyone has begun to update the pod.
func hasHistory(pod *corev1.Pod) bool {
	return hasRecords(pod) || hasAny(pod, record.KeysOf("").Progress)
}

func hasAny(pod *corev1.Pod, keys ...string) bool {
	for _, key := range keys {
		if _, ok := pod.Annotations[key]; ok {
			return true
		}
	}
	return false
}
