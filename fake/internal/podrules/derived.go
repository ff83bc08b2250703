package podrules

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// When a pod is created, the server derives some of its fields from its labels and annotations.

// mergeLabelKeys turns matchLabelKeys into requirements on the values that the pod's labels have now.
func mergeLabelKeys(rel kube.Release, pod *stored.Object) error {
	spec, merged := pod.Spec.DeepCopy(), false
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := pod.Meta.Labels[key]; ok && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				merged = true
			}
		}
	}
	for _, term := range podAffinityTerms(spec.Affinity) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	if rel.Minor >= 34 {
		for _, constraint := range spec.TopologySpreadConstraints {
			merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
		}
	}
	if !merged {
		return nil
	}
	return pod.SetSpec(spec, pod.Doc.Child("spec"))
}

func podAffinityTerms(affinity *corev1.Affinity) []corev1.PodAffinityTerm {
	if affinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	for _, a := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if a == nil {
			continue
		}
		terms = append(terms, a.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, weighted := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	return terms
}

// syncAppArmor copies a container's AppArmor annotation to its field and, up to 1.33, the reverse.
// It works on JSON because the oldest supported Go types lack the field.
func syncAppArmor(rel kube.Release, pod *stored.Object) error {
	if rel.Minor < 30 {
		return nil
	}
	spec, changed := pod.Doc.Child("spec"), false
	podProfile := spec.Child("securityContext").Child("appArmorProfile")
	for _, container := range containersIn(spec) {
		name, _ := container["name"].(string)
		annotation, annotated := pod.Meta.Annotations[appArmorAnnotationPrefix+name]
		own := container.Child("securityContext").Child("appArmorProfile")
		if derived := appArmorProfile(annotation); own == nil && derived != nil && !stored.Same(derived, podProfile) {
			container["securityContext"] = container.Child("securityContext").With("appArmorProfile", derived.Plain()).Plain()
			changed = true
		}
		if own == nil {
			own = podProfile
		}
		if text := appArmorAnnotation(own); !annotated && text != "" && rel.Minor <= 33 {
			metav1.SetMetaDataAnnotation(&pod.Meta, appArmorAnnotationPrefix+name, text)
		}
	}
	var err error
	if changed {
		pod.Spec, err = stored.Decode[corev1.PodSpec](spec)
	}
	return err
}

func appArmorProfile(annotation string) stored.Document {
	if name, ok := strings.CutPrefix(annotation, "localhost/"); ok {
		return stored.Document{"type": "Localhost", "localhostProfile": name}
	}
	return map[string]stored.Document{"runtime/default": {"type": "RuntimeDefault"}, "unconfined": {"type": "Unconfined"}}[annotation]
}

func appArmorAnnotation(profile stored.Document) string {
	kind, _ := profile["type"].(string)
	name, _ := profile["localhostProfile"].(string)
	return map[string]string{"RuntimeDefault": "runtime/default", "Unconfined": "unconfined", "Localhost": "localhost/" + name}[kind]
}
