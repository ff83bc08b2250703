package apiserver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// evict serves pods/eviction: a delete that the pod's PodDisruptionBudget has to allow.
func (s *Server) evict(c *call) (response, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(c.Body, &eviction); err != nil {
		return response{}, c.undecodable(err)
	}
	if eviction.Name != c.Name {
		return response{}, apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	c.DryRun = c.DryRun || len(options.DryRun) > 0
	pod := s.store.get(c.key())
	if pod == nil {
		return response{}, c.notFound()
	}
	// As on a cluster, the budget is charged before the delete's preconditions are looked at.
	if err := s.chargeBudget(c, pod); err != nil {
		return response{}, err
	}

	deletion := *c
	deletion.Verb, deletion.Subresource, deletion.query, deletion.evicts = verbDelete, "", url.Values{}, true
	var err error
	if deletion.Body, err = json.Marshal(options); err != nil {
		return response{}, err
	}
	if _, err := s.write(&deletion); err != nil {
		return response{}, err
	}
	return jsonResponse(http.StatusCreated, metav1.Status{TypeMeta: v1Type("Status"), Status: metav1.StatusSuccess, Code: http.StatusCreated})
}

func (s *Server) chargeBudget(c *call, pod *object) error {
	if pod.Meta.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending || kube.IsTerminal(pod.Status.Phase) {
		return nil
	}
	if err := s.expireDisruptions(); err != nil {
		return err
	}
	s.disruptions.mu.Lock()
	defer s.disruptions.mu.Unlock()
	budgets := slices.DeleteFunc(s.budgets(c.Namespace), func(b budget) bool { return !b.selector.Matches(labels.Set(pod.Meta.Labels)) })
	if len(budgets) == 0 {
		return nil
	}
	b := budgets[0]
	status := b.Status.DeepCopy()
	metWithoutIt := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	switch {
	case len(budgets) > 1:
		return statusError(http.StatusInternalServerError, "",
			"This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.")
	case !isHealthy(pod) && (metWithoutIt || ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow):
		return nil
	case status.ObservedGeneration < b.Generation:
		return errBudget(fmt.Sprintf("The disruption budget %s is still being processed by the server.", b.Name))
	case status.DisruptionsAllowed <= 0:
		return errBudget(fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently", b.Name, status.DesiredHealthy, status.CurrentHealthy))
	case c.DryRun:
		return nil
	}
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptionsAllowed--
	status.DisruptedPods[c.Name] = s.now()
	s.setAllowed(status, nil)
	return s.setBudgetStatus(b, status)
}

func errBudget(cause string) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}

// markEvicted gives a pod the condition by which controllers tell an eviction from a delete.
func (s *Server) markEvicted(pod *object) error {
	status := pod.Status.DeepCopy()
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	status.Conditions = append(status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting", LastTransitionTime: s.now(),
	})
	return pod.SetStatus(status, pod.Doc.Child("status"))
}
