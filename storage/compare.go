package storage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Compare judges a change of claim templates with no pod at hand: it gives the verdict for a pod
// whose claims are bound and match the old templates exactly. The result has no patches.
//
// It does not use cluster.Claims, so it cannot know the default storage class: that is taken to be
// expandable, and naming a class where there was none counts as a change.
func Compare(from, to []corev1.PersistentVolumeClaim, cluster Cluster) (Result, error) {
	before, err := byName(from)
	if err != nil {
		return Result{}, fmt.Errorf("old templates: %w", err)
	}
	after, err := byName(to)
	if err != nil {
		return Result{}, fmt.Errorf("new templates: %w", err)
	}
	result := Result{Action: None}
	for i := range to {
		r := report{result: &result, template: to[i].Name}
		old := before[to[i].Name]
		if old == nil {
			r.addf(VolumeMissing, "the claim template is new, and a pod cannot gain a volume")
		} else if err := compareTemplate(r, old, &to[i], cluster); err != nil {
			return Result{}, fmt.Errorf("new templates: claim template %q: %w", to[i].Name, err)
		}
	}
	for i := range from {
		if after[from[i].Name] == nil {
			report{result: &result, template: from[i].Name}.addf(LeftOver, "the claim template is gone, but its claims stay")
		}
	}
	return result, nil
}

func compareTemplate(r report, from, to *corev1.PersistentVolumeClaim, cluster Cluster) error {
	compareImmutable(r, from, to)

	if had := from.Spec.Resources.Requests.Storage(); !had.Equal(*to.Spec.Resources.Requests.Storage()) {
		switch want, err := wantedSize(to); {
		case err != nil:
			return err
		case want.Cmp(*had) < 0:
			reportLowered(r, had, want)
		case classOf(from) == nil:
			reportRaised(r, had, want, "")
		default:
			reportRaised(r, had, want, cluster.whyNoExpansion(*classOf(from)))
		}
	}

	applied := from.DeepCopy()
	applied.Status.CurrentVolumeAttributesClassName = from.Spec.VolumeAttributesClassName
	_, err := checkAttributesClass(r, applied, to.Spec.VolumeAttributesClassName, cluster)
	return err
}
