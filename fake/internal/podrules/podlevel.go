package podrules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// These are the rules for spec.resources, the requests and limits of the pod as a whole.

func isEmpty(r *corev1.ResourceRequirements) bool {
	return r == nil || len(r.Requests)+len(r.Limits) == 0
}

// Up to 1.36 the server fills in missing values whenever it decodes a pod, and so before admission.
func fillsInAfterAdmission(rel kube.Release) bool { return rel.Minor >= 37 }

// readPodLevel gives the pod the typed view of its spec.resources.
func readPodLevel(rel kube.Release, o *stored.Object) error {
	value := o.Doc.Child("spec")["resources"]
	if o.PodLevel = nil; value == nil {
		return nil
	}
	view, err := stored.Decode[struct {
		Resources corev1.ResourceRequirements `json:"resources"`
	}](stored.Document{"resources": value})
	if err != nil {
		return err
	}
	r := &view.Resources
	roundToMilli(r.Requests)
	roundToMilli(r.Limits)
	if !fillsInAfterAdmission(rel) && len(r.Limits) > 0 {
		fillInRequests(r, o.Spec)
	}
	return o.SetPodLevel(r)
}

// completePodLevel fills in what is still missing once admission is over.
func completePodLevel(rel kube.Release, o *stored.Object) error {
	if !fillsInAfterAdmission(rel) || isEmpty(o.PodLevel) {
		return nil
	}
	r := o.PodLevel.DeepCopy()
	fillInRequests(r, o.Spec)
	limits := kube.Aggregate(o.Spec, kube.Limits)
	for _, name := range kube.Resizable() {
		request, requested := r.Requests[name]
		if limit := limits[name]; requested && limitsEveryContainer(o.Spec, name) {
			if request.Cmp(limit) > 0 {
				limit = request
			}
			fillIn(&r.Limits, corev1.ResourceList{name: limit}, name)
		}
	}
	return o.SetPodLevel(r)
}

func fillInRequests(r *corev1.ResourceRequirements, spec *corev1.PodSpec) {
	fillIn(&r.Requests, kube.Aggregate(spec, kube.Requests), kube.Resizable()...)
	fillIn(&r.Requests, r.Limits, slices.Collect(maps.Keys(r.Limits))...)
}

func limitsEveryContainer(spec *corev1.PodSpec, name corev1.ResourceName) bool {
	for c := range kube.AllContainers(spec) {
		if _, limited := c.Resources.Limits[name]; !limited {
			return false
		}
	}
	return true
}

func validatePodLevel(pod *stored.Object) field.ErrorList {
	r, path := pod.PodLevel, specPath().Child("resources")
	switch {
	case r == nil:
		return nil
	case isWindows(pod.Spec):
		return field.ErrorList{field.Forbidden(path, "may not be set for a windows pod")}
	}
	var problems field.ErrorList
	if r.Claims != nil {
		problems = append(problems, field.Forbidden(path.Child("claims"), "claims may not be set for Resources at pod-level"))
	}
	problems = append(problems, validatePodLevelList(path.Child("limits"), r.Limits)...)
	problems = append(problems, validatePodLevelList(path.Child("requests"), r.Requests)...)
	aggregate := kube.Aggregate(pod.Spec, kube.Requests)
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request, least := r.Requests[name], aggregate[name]
		if limit, limited := r.Limits[name]; limited && request.Cmp(limit) > 0 {
			problems = append(problems, field.Invalid(path.Child("requests"), request.String(),
				fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String())))
		}
		if _, asked := aggregate[name]; asked && request.Cmp(least) < 0 {
			problems = append(problems, field.Invalid(path.Child("requests").Key(string(name)), request.String(),
				"must be greater than or equal to aggregate container requests of "+least.String()))
		}
	}
	for i := range pod.Spec.Containers {
		limits := pod.Spec.Containers[i].Resources.Limits
		for _, name := range slices.Sorted(maps.Keys(limits)) {
			own := limits[name]
			if most, limited := r.Limits[name]; limited && own.Cmp(most) > 0 {
				problems = append(problems, field.Invalid(path.Child("containers").Index(i).Key(string(name)).Child("limits"), own.String(),
					"must be less than or equal to pod limits of "+most.String()))
			}
		}
	}
	return problems
}

func validatePodLevelList(path *field.Path, list corev1.ResourceList) field.ErrorList {
	var problems field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(list)) {
		amount, at := list[name], path.Key(string(name))
		if !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			problems = append(problems, requireOneOf(at, name, kube.Resizable()...)...)
		}
		if amount.Sign() < 0 {
			problems = append(problems, field.Invalid(at, amount.String(), "must be greater than or equal to 0"))
		}
	}
	return problems
}

func validatePodLevelResize(rel kube.Release, old, next *corev1.ResourceRequirements) field.ErrorList {
	path := specPath().Child("resources")
	switch {
	case rel.Minor >= 37 && old == nil && next != nil && isEmpty(next) && next.Claims == nil:
		return field.ErrorList{field.Forbidden(specPath(), "only cpu and memory resources are mutable")}
	case isEmpty(old) && isEmpty(next):
		return nil
	case next == nil:
		return field.ErrorList{field.Forbidden(path, "pod-level resources cannot be removed")}
	case old == nil:
		old = &corev1.ResourceRequirements{}
	}
	problems := validateNothingRemoved(path, "pod-level resource", *old, *next)
	others := func(r *corev1.ResourceRequirements) *corev1.ResourceRequirements {
		r = r.DeepCopy()
		for _, name := range kube.Resizable() {
			delete(r.Requests, name)
			delete(r.Limits, name)
		}
		return r
	}
	if !equality.Semantic.DeepEqual(others(old), others(next)) {
		problems = append(problems, field.Forbidden(specPath(), "only cpu and memory resources are mutable at pod-level"))
	}
	return problems
}
