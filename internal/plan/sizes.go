package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// ForSizes plans a resize of a live pod, with no template. wanted is by container name, or
// [podview.PodLevelName]. A value that it leaves out stays as it is.
func ForSizes(pod *corev1.Pod, wanted map[string]podview.Amounts, options target.Options, r record.Record, cluster kuberules.Cluster) (*Work, error) {
	values, podLevel := record.Values{Resources: map[string]record.Resources{}}, podview.PodLevelAmounts(&pod.Spec)
	for name, amounts := range wanted {
		values.Resources[name] = record.ResourcesOf(amounts)
	}
	baseline := Baseline{Stamp: &record.Stamp{}, podLevel: record.ResourcesOf(podLevel)}
	for s, amount := range wanted[podview.PodLevelName] {
		podLevel[s] = cmp.Or(amount, podLevel[s])
	}
	values.PodResources = record.ResourcesOf(podLevel)
	t, err := target.OfValues(values, options)
	if err != nil {
		return nil, err
	}

	p := planner{Work: &Work{pod: pod, target: t, record: r, Baseline: baseline}, cluster: cluster}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		switch c, found := podview.FindSized(pod, name); {
		case !found:
			p.add("spec.containers["+name+"]", outcome.EffectRecreate, reason.ContainerMissing, "the pod has no such container")
		case !c.IsPodLevel():
			p.planResize(c, differing(c.Amounts(), wanted[name]))
		}
	}
	p.finish()
	return p.Work, nil
}

func differing(live, wanted podview.Amounts) (slots []podview.Slot) {
	for s := range podview.Slots {
		if wanted[s] != "" && wanted[s] != live[s] {
			slots = append(slots, s)
		}
	}
	return slots
}
