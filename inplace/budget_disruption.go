package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/podview"
)

// A guard is one PodDisruptionBudget during one pass.
//
// Its status lags behind the pods, and does not show a drain until the kubelet has set Ready to
// False. So a disruption has to fit twice: in the status, and in the budget's own count.
type guard struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	room
}

type room struct {
	// allowed is what is left of status.disruptionsAllowed.
	allowed int
	// spare is by how many the pods that are known to be healthy exceed status.desiredHealthy.
	spare int
}

func (g *guard) selects(pod *corev1.Pod) bool {
	return pod.Namespace == g.Namespace && g.selector.Matches(labels.Set(pod.Labels))
}

// lists reports whether the status has already been charged for the pod.
func (g *guard) lists(pod *corev1.Pod) bool {
	_, listed := g.Status.DisruptedPods[pod.Name]
	return listed
}

// readGuards lists a namespace's PodDisruptionBudgets, once in a pass.
func (b *Budget) readGuards(ctx context.Context, namespace string) error {
	if _, read := b.guards[namespace]; read {
		return nil
	}
	var list policyv1.PodDisruptionBudgetList
	if err := b.live.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return fmt.Errorf("listing the PodDisruptionBudgets of namespace %s: %w", namespace, err)
	}
	var guards []*guard
	for i := range list.Items {
		// An eviction, too, passes over a selector that it cannot read.
		if selector, err := metav1.LabelSelectorAsSelector(list.Items[i].Spec.Selector); err == nil {
			g := &guard{PodDisruptionBudget: &list.Items[i], selector: selector}
			g.room = b.roomIn(g)
			guards = append(guards, g)
		}
	}
	if b.guards == nil {
		b.guards = map[string][]*guard{}
	}
	b.guards[namespace] = guards
	return nil
}

// roomIn counts the workload's own healthy pods. Of other pods it believes only as many as the status
// would have to include if it still took all of the workload's for healthy.
func (b *Budget) roomIn(g *guard) room {
	ours, healthy := b.missing, 0
	for _, a := range b.pods {
		if a.pod == nil || !g.selects(a.pod) {
			continue
		}
		if ours++; a.counts() && !g.lists(a.pod) {
			healthy++
		}
	}
	// An eviction lowers disruptionsAllowed at once, and currentHealthy only later.
	others := max(0, int(min(g.Status.CurrentHealthy, g.Status.DesiredHealthy+g.Status.DisruptionsAllowed))-ours)
	return room{allowed: int(g.Status.DisruptionsAllowed), spare: healthy + others - int(g.Status.DesiredHealthy)}
}

// isUnguarded reports whether no PodDisruptionBudget has a say: the pod does not run, as for an
// eviction, or an update has taken it out of service already, and has to be seen through or undone.
func isUnguarded(pod *corev1.Pod) bool {
	if podview.HasEnded(pod) || pod.Status.Phase == corev1.PodPending {
		return true
	}
	_, disrupting := observe.Claims(pod)
	isClosed := func(gate corev1.PodReadinessGate) bool { return !condition.IsTrue(pod, gate.ConditionType) }
	gates := pod.Spec.ReadinessGates
	servesAgain := len(gates) > 0 && !slices.ContainsFunc(gates, isClosed) && condition.IsTrue(pod, corev1.PodReady)
	return disrupting && !servesAgain
}

// charge takes the pods from every guard that selects them. If one has no room, it takes nothing and
// says why.
func (b *Budget) charge(ctx context.Context, pods []*corev1.Pod) (refusal string, err error) {
	after := map[*guard]room{}
	for _, pod := range pods {
		if isUnguarded(pod) {
			continue
		}
		if err := b.readGuards(ctx, pod.Namespace); err != nil {
			return "", err
		}
		for _, g := range b.guards[pod.Namespace] {
			if !g.selects(pod) {
				continue
			}
			left, charged := after[g]
			if !charged {
				left = g.room
			}
			if after[g], refusal = g.without(pod, b.account(pod.UID), b.round, left); refusal != "" {
				return "PodDisruptionBudget " + g.Name + " " + refusal, nil
			}
		}
	}
	for g, left := range after {
		g.room = left
	}
	return "", nil
}

// without returns the room that is left without the pod, by the rules of an eviction.
func (g *guard) without(pod *corev1.Pod, a *account, round uint64, left room) (_ room, refusal string) {
	ready, status := condition.IsTrue(pod, corev1.PodReady), &g.Status
	verdict := ptr.Deref(meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition), metav1.Condition{})
	switch {
	case !ready && ptr.Deref(g.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow:
		return left, ""
	case verdict.Reason == policyv1.SyncFailedReason && (ready || status.ObservedGeneration < g.Generation):
		return left, "allows no disruption, because its status cannot be worked out (" + verdict.Reason + "): " + verdict.Message
	case status.ObservedGeneration < g.Generation:
		return left, "has changed, and its status is not up to date"
	case !ready && status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy && left.spare >= 0:
		return left, ""
	case g.lists(pod), a.spentIn == round:
	case a.counts():
		left.allowed, left.spare = left.allowed-1, left.spare-1
	default:
		left.allowed--
	}
	if left.allowed < 0 || left.spare < 0 {
		return left, fmt.Sprintf("allows no more disruption: it needs %d healthy pods", status.DesiredHealthy)
	}
	return left, ""
}
