package fake

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// When a pod is created, the server derives some of its fields from its labels and annotations.

// mergeLabelKeys turns matchLabelKeys into requirements on the values that the pod's labels have now.
func mergeLabelKeys(rel release, pod *object) error {
	spec, merged := pod.spec.DeepCopy(), false
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := pod.meta.Labels[key]; ok && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
				merged = true
			}
		}
	}
	for _, term := range podAffinityTerms(spec.Affinity) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	if rel.minor >= 34 {
		for _, constraint := range spec.TopologySpreadConstraints {
			merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
		}
	}
	if !merged {
		return nil
	}
	return pod.setSpec(spec, pod.doc.child("spec"))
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
func syncAppArmor(rel release, pod *object) error {
	if rel.minor < 30 {
		return nil
	}
	spec, changed := pod.doc.child("spec"), false
	podProfile := spec.child("securityContext").child("appArmorProfile")
	for _, container := range append(spec.children("initContainers"), spec.children("containers")...) {
		name, _ := container["name"].(string)
		annotation, annotated := pod.meta.Annotations[appArmorAnnotationPrefix+name]
		own := container.child("securityContext").child("appArmorProfile")
		if derived := appArmorProfile(annotation); own == nil && derived != nil && !same(derived, podProfile) {
			container["securityContext"] = container.child("securityContext").with("appArmorProfile", derived.plain()).plain()
			changed = true
		}
		if own == nil {
			own = podProfile
		}
		if text := appArmorAnnotation(own); !annotated && text != "" && rel.minor <= 33 {
			metav1.SetMetaDataAnnotation(&pod.meta, appArmorAnnotationPrefix+name, text)
		}
	}
	var err error
	if changed {
		pod.spec, err = decode[corev1.PodSpec](spec)
	}
	return err
}

func appArmorProfile(annotation string) document {
	if name, ok := strings.CutPrefix(annotation, "localhost/"); ok {
		return document{"type": "Localhost", "localhostProfile": name}
	}
	return map[string]document{"runtime/default": {"type": "RuntimeDefault"}, "unconfined": {"type": "Unconfined"}}[annotation]
}

func appArmorAnnotation(profile document) string {
	kind, _ := profile["type"].(string)
	name, _ := profile["localhostProfile"].(string)
	return map[string]string{"RuntimeDefault": "runtime/default", "Unconfined": "unconfined", "Localhost": "localhost/" + name}[kind]
}
