package storage

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// checkMetadata returns the labels and annotations to patch in. None is ever removed: nothing on a
// claim says which came from a template.
func checkMetadata(r report, claim, template *corev1.PersistentVolumeClaim) (labels, annotations map[string]string) {
	labels, annotations = missingFrom(claim.Labels, template.Labels), missingFrom(claim.Annotations, template.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return isKubernetesOwn(key) })
	if len(labels) > 0 {
		r.addf(LabelsChanged, "the claim is to take the labels %q", slices.Sorted(maps.Keys(labels)))
	}
	if len(annotations) > 0 {
		r.addf(AnnotationsChanged, "the claim is to take the annotations %q", slices.Sorted(maps.Keys(annotations)))
	}
	return labels, annotations
}

func missingFrom(have, want map[string]string) map[string]string {
	missing := maps.Clone(want)
	maps.DeleteFunc(missing, func(key, value string) bool {
		had, ok := have[key]
		return ok && had == value
	})
	return missing
}

// isKubernetesOwn knows the annotations that hold a claim's class, node and binding. The server
// refuses a change to the first, and its controllers write the others.
func isKubernetesOwn(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return prefix == "pv.kubernetes.io" || prefix == "volume.kubernetes.io" || prefix == "volume.beta.kubernetes.io"
}
