package canon

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// Algorithm 2 leaves out the CPU and memory of spec.resources, which change in place from 1.36.
// Algorithm 1 has a digest of all of it.

const podLevelPath = "spec.resources"

// PodLevelAmount returns a canonical quantity of spec.resources, or nothing. list is "requests" or "limits".
func (t *Template) PodLevelAmount(list string, name corev1.ResourceName) string {
	return text(child(child(t.Fields, podLevelPath), list), string(name))
}

// dropPodLevelAmounts changes fields, and nothing that they share with another template.
func dropPodLevelAmounts(fields Fields) {
	resources := maps.Clone(child(fields, podLevelPath))
	if resources == nil {
		return
	}
	for _, list := range [...]string{"requests", "limits"} {
		if amounts := maps.Clone(child(resources, list)); amounts != nil {
			without(amounts, string(corev1.ResourceCPU), string(corev1.ResourceMemory))
			resources[list] = amounts
			dropIfEmpty(resources, list)
		}
	}
	fields[podLevelPath] = resources
	dropIfEmpty(fields, podLevelPath)
}
