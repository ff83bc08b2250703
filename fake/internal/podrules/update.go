package podrules

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// validatePodUpdate undoes, on a copy, every change that is allowed. Whatever still differs is refused.
func validatePodUpdate(rel kube.Release, old, next *stored.Object) field.ErrorList {
	if next.Spec == old.Spec {
		return nil
	}
	problems := ValidateSpec(rel, next)
	spec := next.Spec.DeepCopy()
	was := containerLists(old.Spec)
	for l, list := range containerLists(spec) {
		if len(list.containers) != len(was[l].containers) {
			return append(problems, field.Forbidden(list.path, "pod updates may not add or remove containers"))
		}
		for i := range list.containers {
			list.containers[i].Image = was[l].containers[i].Image
		}
	}
	if problem := validateDeadlineChange(old.Spec.ActiveDeadlineSeconds, spec.ActiveDeadlineSeconds); problem != nil {
		// The server stops at a bad value, but goes on after a cleared one.
		if problems = append(problems, problem); spec.ActiveDeadlineSeconds != nil {
			return problems
		}
	}
	if !keepsTolerations(old.Spec.Tolerations, spec.Tolerations) {
		problems = append(problems, field.Forbidden(specPath().Child("tolerations"), "existing toleration can not be modified except its tolerationSeconds"))
	}
	spec.ActiveDeadlineSeconds, spec.Tolerations = old.Spec.ActiveDeadlineSeconds, old.Spec.Tolerations
	problems = append(problems, undoSchedulingChanges(old.Spec, spec)...)

	mutable := "`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`," +
		"`spec.tolerations` (only additions to existing tolerations)," +
		"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
	if rel.ResizesThroughPod() {
		mutable += ",`spec.containers[*].resources` (for CPU/memory only)"
		if class := qosClass(rel, old); class != qosClass(rel, next) {
			problems = append(problems, field.Invalid(field.NewPath("metadata"), class, "Pod QoS is immutable"))
		}
		for i := range spec.Containers {
			undoResize(rel, &old.Spec.Containers[i], &spec.Containers[i])
		}
	}
	if !sameSpec(old, next, spec) {
		problems = append(problems, field.Forbidden(specPath(), "pod updates may not change fields other than "+mutable))
	}
	return problems
}

func validateDeadlineChange(old, next *int64) *field.Error {
	path := specPath().Child("activeDeadlineSeconds")
	switch {
	case next != nil && *next < 0:
		return field.Invalid(path, *next, "must be between 0 and 2147483647, inclusive")
	case old == nil:
		return nil
	case next == nil:
		return field.Invalid(path, next, "must not update from a positive integer to nil value")
	case *next > *old:
		return field.Invalid(path, *next, "must be less than or equal to previous value")
	}
	return nil
}

func keepsTolerations(old, next []corev1.Toleration) bool {
	for _, was := range old {
		if !slices.ContainsFunc(next, func(t corev1.Toleration) bool { return was.MatchToleration(&t) }) {
			return false
		}
	}
	return true
}

const appArmorAnnotationPrefix = "container.apparmor.security.beta.kubernetes.io/"

func validatePodAnnotations(old, next *stored.Object) field.ErrorList {
	var problems field.ErrorList
	changed := map[string]string{}
	for key := range next.Meta.Annotations {
		if _, had := old.Meta.Annotations[key]; !had {
			changed[key] = "add"
		}
	}
	for key, value := range old.Meta.Annotations {
		if now, has := next.Meta.Annotations[key]; !has || now != value {
			changed[key] = "remove or update"
		}
	}
	for _, key := range slices.Sorted(maps.Keys(changed)) {
		path := field.NewPath("metadata", "annotations").Key(key)
		if strings.HasPrefix(key, appArmorAnnotationPrefix) {
			problems = append(problems, field.Forbidden(path, "may not "+changed[key]+" AppArmor annotations"))
		}
		if key == corev1.MirrorPodAnnotationKey {
			problems = append(problems, field.Forbidden(path, "may not "+changed[key]+" mirror pod annotation"))
		}
	}
	return problems
}
