package podview

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// limitRangerKey is where admission notes the defaults that it took from a LimitRange, as in
// "LimitRanger plugin set: cpu, memory request for container db; cpu limit for init container setup".
const limitRangerKey = "kubernetes.io/limit-ranger"

// HasFromLimitRange reports whether c got this request or limit from a LimitRange.
func (c Container) HasFromLimitRange(pod *corev1.Pod, s Slot) bool {
	rest, noted := strings.CutPrefix(pod.Annotations[limitRangerKey], "LimitRanger plugin set: ")
	if !noted {
		return false
	}
	kind, where := " request for ", "container "
	if s.IsLimit() {
		kind = " limit for "
	}
	if c.Init {
		where = "init container "
	}
	for _, clause := range strings.Split(rest, "; ") {
		if names, ours := strings.CutSuffix(clause, kind+where+c.Name); ours {
			return slices.Contains(strings.Split(names, ", "), string(s.Resource()))
		}
	}
	return false
}
