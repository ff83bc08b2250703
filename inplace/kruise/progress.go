package kruise

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// Progress is [inplace.Progress] for a pod that may have Kruise's records as well as ours. It says
// what that would say just after a takeover, and does no I/O.
func Progress(pod *corev1.Pod, now time.Time) (inplace.Status, error) {
	if pod == nil || !hasRecords(pod) || podview.HasEnded(pod) {
		return inplace.Progress(pod, now)
	}
	patch, err := translate(pod, nil, now)
	if err != nil {
		return inplace.Status{}, err
	}
	taken := *pod
	taken.Annotations = maps.Clone(pod.Annotations)
	maps.Copy(taken.Annotations, patch)
	maps.DeleteFunc(taken.Annotations, func(_, text string) bool { return text == "" })
	return inplace.Progress(&taken, now)
}

// NeedsRefresh is [inplace.NeedsReconcile], and also holds for a pod that has records of Kruise's
// to be taken over.
func NeedsRefresh(pod *corev1.Pod) bool {
	return inplace.NeedsReconcile(pod) || pod != nil && hasRecords(pod) && !podview.HasEnded(pod)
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
