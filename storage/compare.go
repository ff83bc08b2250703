package storage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Compare judges a change of claim templates with no pod at hand: it gives the verdict for a pod
// whose claims are bound and match the old templates exactly. The result has no patches.
//
// It takes every class to be expandable and attributes classes to be supported. It cannot know the
// default storage class, so naming a class where there was none counts as a change.
func Compare(from, to []corev1.PersistentVolumeClaim) (Result, error) {
	if err := validateNames(from); err != nil {
		return Result{}, fmt.Errorf("old templates: %w", err)
	}
	if err := validateNames(to); err != nil {
		return Result{}, fmt.Errorf("new templates: %w", err)
	}
	result := Result{Action: None}
	for i := range to {
		r := report{result: &result, template: to[i].Name}
		old := findTemplate(from, to[i].Name)
		if old == nil {
			r.addf(VolumeMissing, "the claim template is new, and a pod cannot gain a volume")
		} else if err := compareTemplate(r, old, &to[i]); err != nil {
			return Result{}, fmt.Errorf("new templates: claim template %q: %w", to[i].Name, err)
		}
	}
	for i := range from {
		if findTemplate(to, from[i].Name) == nil {
			report{result: &result, template: from[i].Name}.addf(LeftOver, "the claim template is gone, but its claims stay")
		}
	}
	return result, nil
}

func compareTemplate(r report, from, to *corev1.PersistentVolumeClaim) error {
	compareImmutable(r, from, to)

	if had := from.Spec.Resources.Requests.Storage(); !had.Equal(*to.Spec.Resources.Requests.Storage()) {
		switch want, err := wantedSize(to); {
		case err != nil:
			return err
		case want.Cmp(*had) < 0:
			reportLowered(r, had, want)
		default:
			// Only a class that is written as empty is known to be none.
			reportRaised(r, had, want, Cluster{}.whyNoExpansion(ptr.Deref(classOf(from), "the default")))
		}
	}

	had := ptr.Deref(from.Spec.VolumeAttributesClassName, "")
	switch want := ptr.Deref(to.Spec.VolumeAttributesClassName, had); want {
	case had:
	case "":
		reportAttributesRemoved(r, had)
	default:
		reportAttributesChanged(r, had, want)
	}
	return nil
}
