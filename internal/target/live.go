package target

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
)

// IsWrittenTo is a quick test that a plan would list nothing of t's template. stamp is t.Stamp.
func (t *Target) IsWrittenTo(pod *corev1.Pod, stamp *record.Encoded) bool {
	if t.Enforced {
		// A plan lists even the resources that are ignored.
		return len(t.Values.PodResources) == 0 && PodHas(pod, t.Template, &Options{SameImage: t.Options.SameImage})
	}
	return t.IsStampOf(pod, stamp)
}

// PodHas is a quick test, which needs no target, that a pod has all of a template's values that can
// change in place, and no request or limit of unknown origin. It leaves spec.resources aside. Where it
// says no, a plan has the last word.
func PodHas(pod *corev1.Pod, template *corev1.PodTemplateSpec, options *Options) bool {
	spec := &template.Spec
	if !hasEntries(pod.Labels, template.Labels) || !hasEntries(pod.Labels, options.Labels) || !hasEntries(pod.Annotations, template.Annotations) ||
		spec.ActiveDeadlineSeconds != nil && !ptr.Equal(pod.Spec.ActiveDeadlineSeconds, spec.ActiveDeadlineSeconds) {
		return false
	}
	for _, toleration := range spec.Tolerations {
		want := record.TolerationOf(toleration)
		i := want.IndexIn(pod.Spec.Tolerations)
		if i < 0 || !ptr.Equal(pod.Spec.Tolerations[i].TolerationSeconds, want.Seconds) {
			return false
		}
	}
	for want := range podview.Containers(spec) {
		live, found := podview.Find(&pod.Spec, want.Name)
		if !found || !options.IsSameImage(live.Image, want.Image) || !options.IgnoresResourcesOf(live) && !hasSize(pod, live, want) {
			return false
		}
	}
	return true
}

func hasEntries(live, want map[string]string) bool {
	for key, value := range want {
		if got, ok := live[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func hasSize(pod *corev1.Pod, live, want podview.Container) bool {
	for s := range podview.Slots {
		got, has := amountIn(live, s)
		switch wanted, wants := amountIn(want, s); {
		case !wants:
			if has && !got.IsZero() && !live.HasFromLimitRange(pod, s) {
				return false
			}
		case got == wanted:
			// Nearly always both were parsed from the same text, which spares the arithmetic.
		case quantity.Check(got) != nil, quantity.Check(wanted) != nil, got.IsZero() != wanted.IsZero():
			return false
		case !got.IsZero() && (got.AsApproximateFloat64() < 1e-4 || wanted.AsApproximateFloat64() < 1e-4 || got.Cmp(wanted) != 0):
			// Comparing an absurdly small amount exactly could take minutes.
			return false
		}
	}
	return true
}

// amountIn takes a missing request from its limit, as the API server does.
func amountIn(c podview.Container, s podview.Slot) (resource.Quantity, bool) {
	if q, ok := s.In(c.Resources); ok || s.IsLimit() {
		return q, ok
	}
	return s.Limit().In(c.Resources)
}
