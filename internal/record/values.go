package record

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/podview"
)

// Resources holds a container's CPU and memory, each as a request and a limit. An absent one is
// empty.
type Resources map[corev1.ResourceName][2]string

// ResourcesOf returns the stored form of amounts.
func ResourcesOf(amounts podview.Amounts) Resources {
	stored := Resources{}
	for _, s := range [...]podview.Slot{podview.CPURequest, podview.MemoryRequest} {
		if pair := [2]string{amounts[s], amounts[s.Limit()]}; pair != [2]string{} {
			stored[s.Resource()] = pair
		}
	}
	return stored
}

// Amounts is the reverse of [ResourcesOf].
func (r Resources) Amounts() podview.Amounts {
	cpu, memory := r[corev1.ResourceCPU], r[corev1.ResourceMemory]
	return podview.Amounts{cpu[0], cpu[1], memory[0], memory[1]}
}

// AmountsOf returns those of the named container, or of [podview.PodLevelName].
func (v *Values) AmountsOf(name string) podview.Amounts {
	if name == podview.PodLevelName {
		return v.PodResources.Amounts()
	}
	return v.Resources[name].Amounts()
}

// A Toleration is our own type so that the format does not move with k8s.io/api.
type Toleration struct {
	Key      string                    `json:"key,omitempty"`
	Operator corev1.TolerationOperator `json:"operator,omitempty"`
	Value    string                    `json:"value,omitempty"`
	Effect   corev1.TaintEffect        `json:"effect,omitempty"`
	Seconds  *int64                    `json:"tolerationSeconds,omitempty"`
}

// TolerationOf returns the stored form of t.
func TolerationOf(t corev1.Toleration) Toleration {
	return Toleration{
		Key: t.Key, Operator: cmp.Or(t.Operator, corev1.TolerationOpEqual), Value: t.Value, Effect: t.Effect,
		Seconds: t.TolerationSeconds,
	}
}

// TolerationSet sorts a list and drops its repeats and our own. Of two that differ only in their seconds, the
// first is the one that Kubernetes obeys.
func TolerationSet(list []corev1.Toleration) []Toleration {
	var set []Toleration
	for _, t := range list {
		if t.Key != ack.TolerationKey {
			set = append(set, TolerationOf(t))
		}
	}
	slices.SortStableFunc(set, Toleration.compare)
	return slices.CompactFunc(set, Toleration.Matches)
}

// Matches reports whether the two differ at most in their seconds, which are all that can change.
func (t Toleration) Matches(other Toleration) bool { return t.compare(other) == 0 }

// IndexIn returns the index of the first of a pod's tolerations that t matches, or -1.
func (t Toleration) IndexIn(list []corev1.Toleration) int {
	return slices.IndexFunc(list, func(live corev1.Toleration) bool { return t.Matches(TolerationOf(live)) })
}

func (t Toleration) compare(other Toleration) int {
	return cmp.Or(cmp.Compare(t.Key, other.Key), cmp.Compare(t.Operator, other.Operator),
		cmp.Compare(t.Value, other.Value), cmp.Compare(t.Effect, other.Effect))
}
