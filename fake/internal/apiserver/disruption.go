package apiserver

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// This file does the work of the controller manager's disruption controller, with no lag.

// deletionTimeout is how long a pod in status.disruptedPods is taken to be on its way out.
const deletionTimeout = 2 * time.Minute

// disruptions is the server's part for PodDisruptionBudgets.
type disruptions struct {
	// manual says that the test serves the kind as its own, and so writes the status itself.
	manual bool
	// mu orders our writes of status, and guards names.
	mu sync.Mutex
	// names has the budgets that were ever written, by namespace. Finding them in the store would cost
	// every write a pass over all objects.
	names map[string][]string
}

// A budget is one state of a PodDisruptionBudget.
type budget struct {
	*policyv1.PodDisruptionBudget
	object   *object
	selector labels.Selector
}

func (s *Server) budgetKey(namespace, name string) objectKey {
	return objectKey{s.kinds.find(policyv1.SchemeGroupVersion, budgetsResource), namespace, name}
}

// budgets leaves out those that cannot be read, which a real server would not have stored.
func (s *Server) budgets(namespace string) (found []budget) {
	for _, name := range s.disruptions.names[namespace] {
		o := s.store.get(s.budgetKey(namespace, name))
		if o == nil {
			continue
		}
		if typed, err := stored.Decode[policyv1.PodDisruptionBudget](o.Doc); err == nil {
			if selector, err := metav1.LabelSelectorAsSelector(typed.Spec.Selector); err == nil {
				found = append(found, budget{typed, o, selector})
			}
		}
	}
	return found
}

// afterWrite renews the status of the budgets that a write may bear on.
func (s *Server) afterWrite(c *call, old, next *object, deleted bool) error {
	if c.kind.isPod() && old != nil && !deleted && isHealthy(old) == isHealthy(next) && labels.Equals(old.Meta.Labels, next.Meta.Labels) &&
		(old.Meta.DeletionTimestamp == nil) == (next.Meta.DeletionTimestamp == nil) || !c.kind.isPod() && !c.kind.hasGeneration() {
		return nil
	}
	d := &s.disruptions
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.kind.isBudget() && !slices.Contains(d.names[c.Namespace], c.Name) {
		d.names[c.Namespace] = append(d.names[c.Namespace], c.Name)
	}
	return s.syncBudgets(c.Namespace)
}

// expireDisruptions is for a read of budgets: no write tells that an entry of disruptedPods has timed out.
func (s *Server) expireDisruptions() error {
	s.disruptions.mu.Lock()
	defer s.disruptions.mu.Unlock()
	for namespace := range s.disruptions.names {
		if slices.ContainsFunc(s.budgets(namespace), func(b budget) bool { return len(b.Status.DisruptedPods) > 0 }) {
			if err := s.syncBudgets(namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) syncBudgets(namespace string) error {
	if s.disruptions.manual {
		return nil
	}
	for _, b := range s.budgets(namespace) {
		// A write that overtakes this one is followed by a sync of its own.
		if err := s.setBudgetStatus(b, s.statusFor(b)); err != nil && !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return nil
}

func (s *Server) setBudgetStatus(b budget, status *policyv1.PodDisruptionBudgetStatus) error {
	if equality.Semantic.DeepEqual(status, &b.Status) {
		return nil
	}
	doc, err := stored.Encode(status, nil)
	if err != nil {
		return err
	}
	next := *b.object
	next.Doc = next.Doc.With("status", doc.Plain())
	c := &call{Request: Request{Subresource: subStatus, Namespace: b.Namespace, Name: b.Name}, kind: b.object.revision.key.kind, manager: "kube-controller-manager"}
	return s.store.swap(c, b.object, &next, false)
}

func (s *Server) statusFor(b budget) *policyv1.PodDisruptionBudgetStatus {
	pods := s.store.pods(b.Namespace, b.selector)
	expected, desired, err := s.expectations(b, pods)
	if err != nil {
		status := b.Status.DeepCopy()
		status.DisruptionsAllowed = 0
		s.setAllowed(status, err)
		return status
	}
	status := &policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: b.Generation, ExpectedPods: int32(expected), DesiredHealthy: int32(desired),
		DisruptedPods: map[string]metav1.Time{}, Conditions: slices.Clone(b.Status.Conditions),
	}
	for _, pod := range pods {
		if since, listed := b.Status.DisruptedPods[pod.Meta.Name]; listed && pod.Meta.DeletionTimestamp == nil && s.clock.Since(since.Time) < deletionTimeout {
			status.DisruptedPods[pod.Meta.Name] = since
		} else if isHealthy(pod) {
			status.CurrentHealthy++
		}
	}
	if expected > 0 {
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	}
	s.setAllowed(status, nil)
	return status
}

func (s *Server) setAllowed(status *policyv1.PodDisruptionBudgetStatus, failure error) {
	allowed := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: s.now(),
	}
	if failure != nil {
		allowed.Reason, allowed.Message = policyv1.SyncFailedReason, failure.Error()
	} else if status.DisruptionsAllowed > 0 {
		allowed.Status, allowed.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&status.Conditions, allowed)
}

// expectations returns how many pods there should be, and how many of them have to be healthy.
func (s *Server) expectations(b budget, pods []*object) (expected, desired int, err error) {
	least, most := b.Spec.MinAvailable, b.Spec.MaxUnavailable
	switch {
	case least == nil && most == nil:
		return 0, 0, nil
	case most == nil && least.Type == intstr.Int:
		return len(pods), least.IntValue(), nil
	}
	if expected, err = s.replicasOf(pods); err != nil {
		return 0, 0, err
	}
	if most == nil {
		desired, err = intstr.GetScaledValueFromIntOrPercent(least, expected, true)
		return expected, desired, err
	}
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(most, expected, true)
	return expected, max(0, expected-unavailable), err
}

// replicasOf adds up spec.replicas of the pods' controllers. A pod that has none adds nothing.
func (s *Server) replicasOf(pods []*object) (total int, err error) {
	seen := map[*object]bool{}
	for _, pod := range pods {
		ref := metav1.GetControllerOfNoCopy(&pod.Meta)
		if ref == nil {
			continue
		}
		groupKind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		var owner *object
		if i := slices.IndexFunc(s.kinds, func(k *Kind) bool { return k.GroupKind() == groupKind }); i >= 0 {
			owner = s.store.get(objectKey{s.kinds[i], pod.Meta.Namespace, ref.Name})
		}
		if owner == nil || owner.Meta.UID != ref.UID {
			return 0, fmt.Errorf("found no controllers for pod %q", pod.Meta.Name)
		}
		if seen[owner] {
			continue
		}
		seen[owner] = true
		scaled, err := stored.Decode[struct {
			Replicas *int `json:"replicas"`
		}](owner.Doc.Child("spec"))
		if err != nil || scaled.Replicas == nil {
			return 0, fmt.Errorf("%s %s does not implement the scale subresource", ref.Kind, ref.Name)
		}
		total += *scaled.Replicas
	}
	return total, nil
}

func isHealthy(pod *object) bool {
	ready := kube.FindCondition(pod.Status.Conditions, corev1.PodReady)
	return pod.Meta.DeletionTimestamp == nil && ready != nil && ready.Status == corev1.ConditionTrue
}
