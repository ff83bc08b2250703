package podrules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// A pod's placement can be narrowed for as long as it has a scheduling gate.

func nodeAffinityPath() *field.Path { return specPath().Child("affinity", "nodeAffinity") }

func requiredTermsPath() *field.Path {
	return nodeAffinityPath().Child("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
}

func nodeAffinity(spec *corev1.PodSpec) *corev1.NodeAffinity {
	if spec.Affinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := nodeAffinity(spec); a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

func validateScheduling(spec *corev1.PodSpec) field.ErrorList {
	problems := metav1validation.ValidateLabels(spec.NodeSelector, specPath().Child("nodeSelector"))
	for i, gate := range spec.SchedulingGates {
		at := specPath().Child("schedulingGates").Index(i)
		problems = append(problems, invalidEach(at, gate.Name, validation.IsQualifiedName(gate.Name))...)
		if slices.Contains(spec.SchedulingGates[:i], gate) {
			problems = append(problems, field.Duplicate(at, gate.Name))
		}
	}
	affinity := nodeAffinity(spec)
	if affinity == nil {
		return problems
	}
	if affinity.RequiredDuringSchedulingIgnoredDuringExecution != nil && len(requiredTerms(spec)) == 0 {
		problems = append(problems, field.Required(requiredTermsPath(), "must have at least one node selector term"))
	}
	for i, term := range requiredTerms(spec) {
		problems = append(problems, validateTerm(requiredTermsPath().Index(i), term)...)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := nodeAffinityPath().Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i)
		if term.Weight < 1 || term.Weight > 100 {
			problems = append(problems, field.Invalid(at.Child("weight"), term.Weight, "must be in the range 1-100"))
		}
		problems = append(problems, validateTerm(at.Child("preference"), term.Preference)...)
	}
	return problems
}

func validateTerm(path *field.Path, term corev1.NodeSelectorTerm) field.ErrorList {
	var problems field.ErrorList
	for i, r := range term.MatchExpressions {
		at := path.Child("matchExpressions").Index(i)
		problems = append(problems, metav1validation.ValidateLabelName(r.Key, at.Child("key"))...)
		if !valuesFitOperator(r) {
			problems = append(problems, field.Invalid(at.Child("operator"), r.Operator, fmt.Sprintf("not a valid selector operator for %d values", len(r.Values))))
		}
	}
	for i, r := range term.MatchFields {
		byName := r.Key == "metadata.name" && (r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpNotIn)
		if !byName || len(r.Values) != 1 || len(validation.IsDNS1123Subdomain(r.Values[0])) > 0 {
			problems = append(problems, field.Invalid(path.Child("matchFields").Index(i), r.Key, "must match metadata.name In or NotIn one node name"))
		}
	}
	return problems
}

func valuesFitOperator(r corev1.NodeSelectorRequirement) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		return len(r.Values) > 0
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		return len(r.Values) == 0
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		return len(r.Values) == 1
	}
	return false
}

// undoSchedulingChanges validates the scheduling changes in spec and puts back old's values.
func undoSchedulingChanges(old, spec *corev1.PodSpec) field.ErrorList {
	var problems field.ErrorList
	for i, gate := range spec.SchedulingGates {
		if !slices.Contains(old.SchedulingGates, gate) && !slices.Contains(spec.SchedulingGates[i+1:], gate) {
			problems = append(problems, field.Forbidden(specPath().Child("schedulingGates").Index(i).Child("name"),
				fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name)))
		}
	}
	spec.SchedulingGates = old.SchedulingGates
	if len(old.SchedulingGates) == 0 {
		return problems
	}
	for key, value := range old.NodeSelector {
		if now, ok := spec.NodeSelector[key]; !ok || now != value {
			problems = append(problems, field.Invalid(specPath().Child("nodeSelector"), spec.NodeSelector,
				"only additions to spec.nodeSelector are allowed (no mutations or deletions)"))
			break
		}
	}
	spec.NodeSelector = old.NodeSelector
	if equality.Semantic.DeepEqual(nodeAffinity(old), nodeAffinity(spec)) {
		return problems
	}
	problems = append(problems, validateNarrowing(requiredTerms(old), requiredTerms(spec))...)
	kube.SetDefault(&spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = nodeAffinity(old)
	if old.Affinity == nil && *spec.Affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
	return problems
}

func validateNarrowing(old, terms []corev1.NodeSelectorTerm) field.ErrorList {
	if len(old) > 0 && len(terms) != len(old) {
		return field.ErrorList{field.Invalid(requiredTermsPath(), terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")}
	}
	extends := func(now, was []corev1.NodeSelectorRequirement) bool {
		return len(now) >= len(was) && equality.Semantic.DeepEqual(now[:len(was)], was)
	}
	var problems field.ErrorList
	for i, was := range old {
		// An empty term matches no node, so adding to it would widen the choice.
		widened := len(was.MatchExpressions)+len(was.MatchFields) == 0 && len(terms[i].MatchExpressions)+len(terms[i].MatchFields) > 0
		if widened || !extends(terms[i].MatchExpressions, was.MatchExpressions) || !extends(terms[i].MatchFields, was.MatchFields) {
			problems = append(problems, field.Invalid(requiredTermsPath().Index(i), terms[i], "only additions are allowed (no mutations or deletions)"))
		}
	}
	return problems
}
