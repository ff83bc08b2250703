package kubeblocks

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
)

const (
	// restricted is KubeBlocks' condition for an update that cannot go on, and its reason under StrictInPlace.
	restricted = "InstanceUpdateRestricted"
	// maxMessage keeps a server's or a kubelet's words far below the limit of a condition.
	maxMessage = 1024
)

// A trouble is why one pod gets no further.
type trouble struct {
	pod string
	inplace.Status
}

// pullFailure finds a bad image in a pod that was created with it, and so has no record of an update.
func pullFailure(pod *corev1.Pod) inplace.Status {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if status := &statuses[i]; podview.CannotPull(status) && !podview.HasEnded(pod) {
				_, message := podview.WhyDown(status)
				return inplace.Status{Phase: inplace.Stalled, Reason: inplace.ReasonImagePullFailed, Message: "container " + status.Name + ": " + message}
			}
		}
	}
	return inplace.Status{}
}

func conditionsOf(troubles []trouble) (conditions []metav1.Condition) {
	for _, t := range troubles {
		c := metav1.Condition{Reason: string(t.Reason), Message: "pod " + t.pod + ": " + t.Message}
		if len(c.Message) > maxMessage {
			c.Message = strings.ToValidUTF8(c.Message[:maxMessage], "") + "…"
		}
		if t.Phase == inplace.BlockedByPolicy {
			c.Reason = restricted
		}
		conditions = append(conditions, c)
	}
	return conditions
}

// Relay is [Updater.Plan] for a workload whose members update their own pods, as Instances do. It keeps
// InstanceUpdateRestricted in the workload's conditions from that of its members, and the pass has the warning.
func Relay(workload client.Object, conditions *[]metav1.Condition, members []metav1.Condition) Pass {
	return Pass{warning: report(workload, conditions, members)}
}

// report returns a warning if the trouble is news: of another kind, or with another spec.
func report(workload client.Object, conditions *[]metav1.Condition, troubles []metav1.Condition) *warning {
	was := meta.FindStatusCondition(*conditions, restricted)
	if len(troubles) == 0 {
		if was != nil {
			meta.RemoveStatusCondition(conditions, restricted)
		}
		return nil
	}
	now := metav1.Condition{
		Type: restricted, Status: metav1.ConditionTrue, Reason: troubles[0].Reason, Message: troubles[0].Message, ObservedGeneration: workload.GetGeneration(),
	}
	if len(troubles) > 1 {
		now.Message += fmt.Sprintf(" (and %d more)", len(troubles)-1)
	}
	known := was != nil && was.Reason == now.Reason && was.ObservedGeneration == now.ObservedGeneration
	meta.SetStatusCondition(conditions, now)
	switch {
	case known:
		return nil
	case now.Reason == restricted:
		return &warning{workload, strictInPlace, now.Message}
	}
	return &warning{workload, now.Reason, now.Message}
}

type warning struct {
	about           client.Object
	reason, message string
}

// send creates the event itself. A recorder sends 25 events for an object and then one in five minutes,
// and KubeBlocks' own use those up.
func (w *warning) send(ctx context.Context, c client.Client) error {
	about, err := reference.GetReference(c.Scheme(), w.about)
	if err != nil {
		return err
	}
	now := metav1.Now()
	return c.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: fmt.Sprintf("%s.%x", about.Name, now.UnixNano())},
		InvolvedObject: *about, Source: corev1.EventSource{Component: "podupdate"},
		Type: corev1.EventTypeWarning, Reason: w.reason, Message: w.message,
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
}
