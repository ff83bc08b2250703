package kruise

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
)

// stalled is the type of a condition, on a pod and on its workload. Kruise works out a workload's status
// from its pods, far from the call that knows of a stall, so the pod carries the news.
const stalled = "InPlaceUpdateStalled"

// report keeps the pod's condition in step with result, and records one event for each new reason.
func (c *Control) report(ctx context.Context, result inplace.Result, w Workload) (*corev1.Pod, error) {
	pod, old := result.Pod, condition.Get(result.Pod, stalled)
	writer := condition.NewWriter(c.pods, condition.Options{Lock: true, Clock: c.options.Clock})
	switch {
	case !needsAPerson(result.Status):
		// A pod that has changed meanwhile is Pending, and may be as stuck as it was.
		if old == nil || result.Reason == inplace.ReasonPending {
			return pod, nil
		}
		return writer.Remove(ctx, pod, stalled)
	case old != nil && old.Reason == string(result.Reason) && isAbout(old, pod):
		// The kubelet's words change with every try.
		return pod, nil
	}
	message := subjectOf(pod) + result.Message
	if result.Phase == inplace.NeedsRecreate {
		message += "; delete the pod"
	}
	pod, err := writer.Set(ctx, pod, corev1.PodCondition{Type: stalled, Status: corev1.ConditionTrue, Reason: string(result.Reason), Message: message})
	if owner := metav1.GetControllerOfNoCopy(result.Pod); err == nil && owner != nil && w.Recorder != nil {
		workload := &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID}
		w.Recorder.Eventf(workload, corev1.EventTypeWarning, "FailedUpdatePodInPlace", "%s (%s)", message, result.Reason)
	}
	return pod, err
}

// needsAPerson counts a pod that is held, as a Control holds only one whose revision is gone.
func needsAPerson(status inplace.Status) bool {
	return status.Phase == inplace.Stalled || status.Phase == inplace.NeedsRecreate || status.Reason == inplace.ReasonHeld
}

func subjectOf(pod *corev1.Pod) string {
	return fmt.Sprintf("pod %s cannot get revision %s: ", pod.Name, labelOf(pod))
}

// isAbout reports whether a stall is that of the pod's present revision.
func isAbout(stall *corev1.PodCondition, pod *corev1.Pod) bool {
	return strings.HasPrefix(stall.Message, subjectOf(pod))
}

// WithStall returns a workload's conditions with InPlaceUpdateStalled, for as long as the update of one
// of its pods has stalled or been refused, and without it otherwise. It has the reason and the message of
// the first such pod by name. The result is the same for the same pods, and conditions is left alone.
//
// C is the condition of a CloneSet, a StatefulSet or a DaemonSet. It panics for a type that lacks their
// fields Type, Status, Reason, Message and LastTransitionTime.
func WithStall[C any](conditions []C, pods []*corev1.Pod) []C {
	if slices.ContainsFunc(conditions, isStall[C]) {
		conditions = slices.DeleteFunc(slices.Clone(conditions), isStall[C])
	}
	stall := firstStall(pods)
	if stall == nil {
		return conditions
	}
	// The three types differ only in the type of Type, which no constraint can say.
	var c C
	to, from := reflect.ValueOf(&c).Elem(), reflect.ValueOf(*stall)
	for _, name := range []string{"Type", "Status", "Reason", "Message", "LastTransitionTime"} {
		field := to.FieldByName(name)
		field.Set(from.FieldByName(name).Convert(field.Type()))
	}
	return append(slices.Clip(conditions), c)
}

// SameStall reports whether two lists of a workload's conditions agree in what [WithStall] has set, and so
// whether that alone is no reason to write the status.
func SameStall[C any](a, b []C) bool {
	i, j := slices.IndexFunc(a, isStall[C]), slices.IndexFunc(b, isStall[C])
	return i < 0 && j < 0 || i >= 0 && j >= 0 && equality.Semantic.DeepEqual(a[i], b[j])
}

func isStall[C any](c C) bool { return reflect.ValueOf(c).FieldByName("Type").String() == stalled }

func firstStall(pods []*corev1.Pod) (first *corev1.PodCondition) {
	var name string
	for _, pod := range pods {
		stall := condition.Get(pod, stalled)
		if stall != nil && (first == nil || pod.Name < name) && isAbout(stall, pod) && !podview.HasEnded(pod) {
			first, name = stall, pod.Name
		}
	}
	return first
}
