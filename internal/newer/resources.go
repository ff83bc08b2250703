package newer

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// podSizeFields has the index of each field, or nil if the types lack it.
type podSizeFields struct{ spec, status, allocated []int }

// sizeFields finds them once, because every plan asks.
var sizeFields = sync.OnceValue(func() podSizeFields {
	return podSizeFields{
		spec: indexOf[corev1.PodSpec]("resources"), status: indexOf[corev1.PodStatus]("resources"),
		allocated: indexOf[corev1.PodStatus]("allocatedResources"),
	}
})

func indexOf[T corev1.PodSpec | corev1.PodStatus | corev1.VolumeSource](name string) []int {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if JSONName(f) == name {
			return f.Index
		}
	}
	return nil
}

func valueAt[V *corev1.ResourceRequirements | corev1.ResourceList, T corev1.PodSpec | corev1.PodStatus](of *T, index []int) (value V) {
	if index != nil {
		value, _ = reflect.ValueOf(of).Elem().FieldByIndex(index).Interface().(V)
	}
	return value
}

// ShowsPodResources reports whether the types have spec.resources.
func ShowsPodResources() bool { return sizeFields().spec != nil }

// ShowsPodResize reports whether they also have status.resources, which tells when that is resized.
func ShowsPodResize() bool { return ShowsPodResources() && sizeFields().status != nil }

// PodResources returns spec.resources, or nil if it is absent or unknown.
func PodResources(spec *corev1.PodSpec) *corev1.ResourceRequirements {
	return valueAt[*corev1.ResourceRequirements](spec, sizeFields().spec)
}

// HasPodResources reports whether spec.resources is known to be set.
func HasPodResources(spec *corev1.PodSpec) bool {
	r := PodResources(spec)
	return r != nil && len(r.Requests)+len(r.Limits) > 0
}

// ShownResources returns status.resources and status.allocatedResources, each nil if it is absent or unknown.
func ShownResources(status *corev1.PodStatus) (inForce *corev1.ResourceRequirements, allocated corev1.ResourceList) {
	return valueAt[*corev1.ResourceRequirements](status, sizeFields().status), valueAt[corev1.ResourceList](status, sizeFields().allocated)
}
