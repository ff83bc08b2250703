// Package ack answers one question: has the kubelet begun a sync from a version of the pod at or after
// a write? It does not know what the write was.
//
// A sync takes one version of the pod, publishes a status for it, and only then stops, pulls and starts.
// So an acknowledgement also shows that every earlier sync has ended.
package ack

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/podview"
)

// TolerationKey names a taint that nobody sets. A change of its toleration moves the pod's generation.
const TolerationKey = "podupdate.io/question"

// A Question is the answer that is awaited: a status of the gate for the kubelet to repeat, or a
// generation for it to observe. The empty one is none.
type Question string

// Generation is zero for a question that the gate asks.
func (q Question) Generation() int64 {
	generation, _ := strconv.ParseInt(string(q), 10, 64)
	return max(generation, 0)
}

// IsEcho reports whether the gate asks q.
func (q Question) IsEcho() bool { return q != "" && q.Generation() == 0 }

// Tolerations returns the pod's list as it has to be to ask q.
func (q Question) Tolerations(pod *corev1.Pod) []corev1.Toleration {
	list := slices.Clone(pod.Spec.Tolerations)
	i := slices.IndexFunc(list, func(t corev1.Toleration) bool { return t.Key == TolerationKey })
	if i < 0 {
		i, list = len(list), append(list, corev1.Toleration{Key: TolerationKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
	}
	list[i].TolerationSeconds = ptr.To(q.Generation())
	return list
}

// A Reading is status.observedGeneration from the server's raw reply, for Go types that lack it. It must
// not be of a later version than the pod. The zero value is that nobody has looked.
type Reading struct {
	// Observed is zero if the kubelet reports none.
	Observed int64
	// Failed says that the look has told nothing of this version of the pod.
	Made, Failed bool
}

// A Kubelet is what one version of a pod shows of its kubelet's progress.
type Kubelet struct {
	pod        *corev1.Pod
	reading    Reading
	echo, gate corev1.ConditionStatus
	closed     bool
	overdue    bool
}

// Of reads a pod. overdue says that the present wait has passed its deadline.
func Of(pod *corev1.Pod, gate corev1.PodConditionType, reading Reading, overdue bool) Kubelet {
	k := Kubelet{pod: pod, reading: reading, echo: echoOf(pod, gate), gate: podview.GateStatus(pod, gate), closed: podview.IsClosed(pod, gate), overdue: overdue}
	if observed, _ := newer.ObservedGeneration(&pod.Status); newer.ShowsObservedGeneration() {
		k.reading = Reading{Observed: observed, Made: true}
	}
	if pod.Generation == 0 || pod.Spec.NodeName == "" {
		k.reading = Reading{Made: true}
	}
	return k
}

// IsAlive goes by Ready, which Kubernetes overwrites for every pod of a node that falls silent.
func (k Kubelet) IsAlive() bool { return k.echo != "" || condition.IsTrue(k.pod, corev1.PodReady) }

// IsUnread reports whether the server's raw reply may tell more.
func (k Kubelet) IsUnread() bool { return k.pod != nil && !k.reading.Made }

// HasSeenSpec reports whether the last write that changed the spec is known to be acknowledged.
func (k Kubelet) HasSeenSpec() bool {
	return k.pod.Spec.NodeName == "" || k.reading.Observed > 0 && k.reading.Observed >= k.pod.Generation
}

// IsBehind reports whether that is known not to be so, or could not be read.
func (k Kubelet) IsBehind() bool {
	return k.reading.Failed || k.reading.Observed > 0 && !k.HasSeenSpec()
}

// EchoLags reports whether the gate is closed, and the kubelet is known not to have seen its last change.
func (k Kubelet) EchoLags() bool { return k.closed && k.echo != "" && k.echo != k.gate }

// Answers reports whether the write that asked q is acknowledged.
func (k Kubelet) Answers(q Question) bool {
	if generation := q.Generation(); generation > 0 {
		return k.reading.Observed >= generation
	}
	return q != "" && q == Question(k.echo)
}

// Next returns the question to put now, if any, and whether an answer is to be expected. If none is, only a
// timer is left. asked is the last question, if that has no answer. One is out at a time, so that a late
// answer cannot pass for a new one. The gate goes first, because a toleration can never be removed.
func (k Kubelet) Next(asked Question, mayMoveGate bool) (q Question, expected bool) {
	// Admission has refused or dropped the toleration.
	lost := asked.Generation() > k.pod.Generation
	unstarted := k.pod.Generation > 0 && k.pod.Status.StartTime == nil && k.pod.Status.Phase == corev1.PodPending
	// A kubelet that was downgraded leaves its generation behind for good, so at the deadline the gate is tried.
	awaitsGeneration := k.IsBehind() && !k.overdue && (!k.reading.Failed || asked.Generation() > 0)
	switch {
	case k.EchoLags(), awaitsGeneration:
		return "", true
	case mayMoveGate && k.closed && k.echo == corev1.ConditionFalse:
		return Question(corev1.ConditionUnknown), true
	case mayMoveGate && k.closed && k.echo == corev1.ConditionUnknown:
		return Question(corev1.ConditionFalse), true
	case k.IsBehind(), unstarted && k.reading.Observed == 0 && !k.overdue:
		return "", true
	case k.reading.Observed > 0 && !lost:
		return Question(strconv.FormatInt(k.pod.Generation+1, 10)), true
	}
	return "", false
}
