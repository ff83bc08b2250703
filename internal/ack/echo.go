package ack

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/podview"
)

// echoOf returns the status that a gate had in the version of the pod that the kubelet last synced.
// The kubelet repeats it in the message of Ready. The echo is empty if the pod lacks the gate, if
// a container is not ready, or if the kubelet's words are not the ones that we know.
func echoOf(pod *corev1.Pod, gate corev1.PodConditionType) corev1.ConditionStatus {
	ready := condition.Get(pod, corev1.PodReady)
	switch {
	case ready == nil || !podview.HasGate(pod, gate):
		return ""
	case ready.Status == corev1.ConditionTrue:
		return corev1.ConditionTrue
	case ready.Reason == "ReadinessGatesNotReady" && ready.LastTransitionTime.IsZero():
		// A kubelet dates its conditions. Kruise does not when it overwrites Ready=True in the kubelet's words.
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
		return podview.GateUnset
	case !mentioned && strings.Contains(ready.Message, `pod readiness gate "`):
		// Only other gates keep the pod unready.
		return corev1.ConditionTrue
	}
	return ""
}

// Close returns the closed status to give a gate, and the question that this asks. It is the status that
// the kubelet does not repeat at present. With no echo it asks nothing, as a later one may be out of date.
func Close(pod *corev1.Pod, gate corev1.PodConditionType) (corev1.ConditionStatus, Question) {
	// Earlier releases opened a gate without waiting for its echo, and said so in the reason.
	now := condition.Get(pod, gate)
	switch echo := echoOf(pod, gate); {
	case echo == "", now != nil && strings.HasSuffix(now.Reason, "DrainCalledOff"):
		return corev1.ConditionFalse, ""
	case echo == corev1.ConditionFalse:
		return corev1.ConditionUnknown, Question(corev1.ConditionUnknown)
	}
	return corev1.ConditionFalse, Question(corev1.ConditionFalse)
}
