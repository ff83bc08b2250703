package inplace

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/podview"
)

// A booking is an entry in a PodDisruptionBudget's status.disruptedPods, made as an eviction makes it:
// in one write with a lower disruptionsAllowed, and only on the version that was read. Of a booking
// and an eviction that race for the last place, one therefore fails.

// renewBookingAfter is half of the two minutes after which Kubernetes drops an entry. A drain thus has
// at least a minute to show in the pod's status.
const renewBookingAfter = time.Minute

// chargeAndBook is charge for restarts, which it then books. It passes over a pod that is not Ready:
// that serves nobody, and the restart may be what fixes it.
func (b *Budget) chargeAndBook(ctx context.Context, pods []*corev1.Pod) (refusal string, err error) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return isUnguarded(pod) || !condition.IsTrue(pod, corev1.PodReady) })
	for conflicts := 0; ; conflicts++ {
		if refusal, err = b.charge(ctx, pods); refusal != "" || err != nil {
			return refusal, err
		}
		if err = b.book(ctx, pods); err == nil {
			return "", nil
		}
		// What was charged is not spent after all.
		b.guards = nil
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) || conflicts == maxConflicts {
			return "", err
		}
	}
}

func (b *Budget) book(ctx context.Context, pods []*corev1.Pod) error {
	due := map[*guard][]*corev1.Pod{}
	for _, pod := range pods {
		for _, g := range b.guards[pod.Namespace] {
			switch {
			case !g.selects(pod):
			case b.clock.Since(g.Status.DisruptedPods[pod.Name].Time) >= renewBookingAfter:
				due[g] = append(due[g], pod)
			default:
				b.account(pod.UID).noteBooking(g)
			}
		}
	}
	for g, pods := range due {
		entries, allowed := map[string]*metav1.Time{}, g.Status.DisruptionsAllowed
		for _, pod := range pods {
			if entries[pod.Name] = (&metav1.Time{Time: b.clock.Now()}); !g.lists(pod) {
				allowed = max(0, allowed-1)
			}
		}
		err := b.patchEntries(ctx, g.PodDisruptionBudget, entries, &allowed)
		if err == nil || mayStillLand(err) {
			for _, pod := range pods {
				b.account(pod.UID).noteBooking(g)
			}
		}
		if err != nil {
			return fmt.Errorf("booking a restart in PodDisruptionBudget %s, by a patch of poddisruptionbudgets/status: %w", g.Name, err)
		}
	}
	return nil
}

func (a *account) noteBooking(g *guard) {
	if !slices.Contains(a.bookedIn, g.Name) {
		a.bookedIn = append(a.bookedIn, g.Name)
	}
}

// noteFailedEviction takes over the entry that an eviction leaves if its delete fails: the server
// charges the PodDisruptionBudget before it looks at the preconditions.
func (b *Budget) noteFailedEviction(pods []*corev1.Pod) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, pod := range pods {
		for _, g := range b.guards[pod.Namespace] {
			if g.selects(pod) {
				b.account(pod.UID).noteBooking(g)
			}
		}
	}
}

// inherit takes over the entries that an earlier process has left. An entry does not say who made it.
// It is no eviction's if the pod is being updated, or has been out of service since.
func (b *Budget) inherit(ctx context.Context, pods []*corev1.Pod) error {
	for _, pod := range pods {
		a := b.pods[pod.UID]
		if inDoubt := a.available && !a.trusted && !a.paused; !a.inherited || inDoubt {
			continue
		}
		if err := b.readGuards(ctx, pod.Namespace); err != nil {
			return err
		}
		a.inherited = false
		for _, g := range b.guards[pod.Namespace] {
			if g.lists(pod) && (a.updating || !a.available || !servesSince(pod).Before(g.Status.DisruptedPods[pod.Name].Time)) {
				a.noteBooking(g)
			}
		}
	}
	return nil
}

// servesSince returns when a Ready pod last came back from a drain or a restart.
func servesSince(pod *corev1.Pod) time.Time {
	since := podview.ReadyAt(pod)
	for _, gate := range pod.Spec.ReadinessGates {
		if open := condition.Get(pod, gate.ConditionType); open != nil && open.LastTransitionTime.After(since) {
			since = open.LastTransitionTime.Time
		}
	}
	return since
}

// release ends the bookings of pods that serve again, which would otherwise hold the next pod back
// until they expire.
func (b *Budget) release(ctx context.Context, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if b.pods[pod.UID].counts() {
			if err := b.unbook(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

// releaseIfStalled ends the bookings of a pod that serves on because its update cannot start. Each new try
// books it again, so it would otherwise hold up every eviction for as long as the stall lasts.
func (b *Budget) releaseIfStalled(ctx context.Context, result Result, err error) error {
	if result.Phase != Stalled || mayStillLand(err) || Unavailable(result.Pod) {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unbook(ctx, result.Pod)
}

func (b *Budget) unbook(ctx context.Context, pod *corev1.Pod) error {
	for a := b.account(pod.UID); len(a.bookedIn) > 0; a.bookedIn = a.bookedIn[1:] {
		// What has been read of the PodDisruptionBudgets is about to be out of date.
		b.guards = nil
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: a.bookedIn[0]}}
		if err := b.patchEntries(ctx, budget, map[string]*metav1.Time{pod.Name: nil}, nil); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("ending a booking in PodDisruptionBudget %s: %w", budget.Name, err)
		}
	}
	return nil
}

// patchEntries removes the entries that are nil. It is tied to the budget's resourceVersion, if that is set.
func (b *Budget) patchEntries(ctx context.Context, budget *policyv1.PodDisruptionBudget, entries map[string]*metav1.Time, allowed *int32) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion,omitempty"`
		} `json:"metadata"`
		Status struct {
			DisruptedPods      map[string]*metav1.Time `json:"disruptedPods"`
			DisruptionsAllowed *int32                  `json:"disruptionsAllowed,omitempty"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status.DisruptedPods, patch.Status.DisruptionsAllowed = budget.ResourceVersion, entries, allowed
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return b.booker.Status().Patch(ctx, budget, client.RawPatch(types.MergePatchType, body))
}
