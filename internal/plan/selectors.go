package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The server copies the value of each label in matchLabelKeys and mismatchLabelKeys into the rule's
// selector when it creates the pod, and never again.

// selectorUse says how much hangs on the value that a label had.
type selectorUse int

const (
	inNoSelector selectorUse = iota
	// inSoftSelector is for a preference or a topology spread, which bind no other pod.
	inSoftSelector
	// inRequiredSelector is for required pod affinity or anti-affinity. The scheduler holds other
	// pods to the latter for as long as this one runs.
	inRequiredSelector
)

// selectorUseOf finds the weightiest rule that would differ in a new pod with this value for key.
func selectorUseOf(spec *corev1.PodSpec, key, value string) selectorUse {
	outdates := func(selector *metav1.LabelSelector, keys ...[]string) bool {
		// With no selector, the keys are ignored.
		return selector != nil && slices.Contains(slices.Concat(keys...), key) &&
			!slices.ContainsFunc(selector.MatchExpressions, func(copied metav1.LabelSelectorRequirement) bool {
				return copied.Key == key && slices.Equal(copied.Values, []string{value})
			})
	}
	outdatesTerm := func(term corev1.PodAffinityTerm) bool {
		return outdates(term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys)
	}
	required, preferred := affinityTerms(spec.Affinity)
	switch {
	case slices.ContainsFunc(required, outdatesTerm):
		return inRequiredSelector
	case slices.ContainsFunc(preferred, func(w corev1.WeightedPodAffinityTerm) bool { return outdatesTerm(w.PodAffinityTerm) }),
		slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return outdates(c.LabelSelector, c.MatchLabelKeys)
		}):
		return inSoftSelector
	}
	return inNoSelector
}

func affinityTerms(affinity *corev1.Affinity) (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	if affinity == nil {
		return nil, nil
	}
	for _, rules := range [...]*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules != nil {
			required = append(required, rules.RequiredDuringSchedulingIgnoredDuringExecution...)
			preferred = append(preferred, rules.PreferredDuringSchedulingIgnoredDuringExecution...)
		}
	}
	return required, preferred
}
