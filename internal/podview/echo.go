package podview

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/newer"
)

// The kubelet works on a pod in syncs. Each takes one version of the pod, publishes a status for it,
// and only then stops, pulls and starts. So a status that answers a write proves that a sync has
// begun since that write, and that every sync before it has ended.

// GateUnset stands for a gate that has no condition.
const GateUnset corev1.ConditionStatus = "Unset"

// GateStatus returns the status of a gate's condition.
func GateStatus(pod *corev1.Pod, gate corev1.PodConditionType) corev1.ConditionStatus {
	if c := condition.Get(pod, gate); c != nil {
		return c.Status
	}
	return GateUnset
}

// Echo returns the status that a gate had in the version of the pod that the kubelet last synced.
// The kubelet repeats it in the message of Ready. The echo is empty if the pod lacks the gate, if
// a container is not ready, or if the kubelet's words are not the ones that we know.
func Echo(pod *corev1.Pod, gate corev1.PodConditionType) corev1.ConditionStatus {
	ready := condition.Get(pod, corev1.PodReady)
	switch {
	case ready == nil || !HasGate(pod, gate):
		return ""
	case ready.Status == corev1.ConditionTrue:
		return corev1.ConditionTrue
	}
	const notTrue, missing = ` is not "True", but `, " does not exist"
	_, ours, mentioned := strings.Cut(ready.Message, "pod readiness gate "+strconv.Quote(string(gate)))
	switch {
	case strings.HasPrefix(ours, notTrue+"False"):
		return corev1.ConditionFalse
	case strings.HasPrefix(ours, notTrue+"Unknown"):
		return corev1.ConditionUnknown
	case strings.HasPrefix(ours, missing):
		return GateUnset
	case !mentioned && strings.Contains(ready.Message, `pod readiness gate "`):
		// Only other gates keep the pod unready.
		return corev1.ConditionTrue
	}
	return ""
}

// KubeletLag says whether the kubelet has begun a sync with the pod's present spec.
type KubeletLag int

// The lag is unknown before Kubernetes 1.34, and with Go types that lack observedGeneration.
const (
	LagUnknown KubeletLag = iota
	Behind
	CaughtUp
)

// LagOf reads status.observedGeneration.
func LagOf(pod *corev1.Pod) KubeletLag {
	switch generation, known := newer.ObservedGeneration(&pod.Status); {
	case !known:
		return LagUnknown
	case generation < pod.Generation:
		return Behind
	}
	return CaughtUp
}
