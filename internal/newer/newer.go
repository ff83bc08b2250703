// Package newer reads the pod fields that the oldest supported k8s.io/api lacks. It finds them
// by JSON name, so they take effect as soon as the importer's types have them. A field that the
// types lack is unknown, which is not the same as zero.
package newer

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HasRestartRules reports whether restartPolicyRules is known to be set.
func HasRestartRules(c *corev1.Container) bool {
	// Rules need an explicit policy, which saves the search for nearly every container.
	if c.RestartPolicy == nil {
		return false
	}
	f := field(c, "restartPolicyRules")
	return f.IsValid() && f.Len() > 0
}

// ObservedGeneration returns the generation that a status or a condition speaks of, if known.
func ObservedGeneration[T corev1.PodStatus | corev1.PodCondition](of *T) (generation int64, known bool) {
	f := field(of, "observedGeneration")
	if !f.IsValid() {
		return 0, false
	}
	return f.Int(), f.Int() != 0
}

// ShowsObservedGeneration reports whether the types have status.observedGeneration.
func ShowsObservedGeneration() bool {
	return field(&corev1.PodStatus{}, "observedGeneration").IsValid()
}

// JSONName returns a struct field's name in JSON, which is empty for an inlined field.
func JSONName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func field[T any](of *T, name string) reflect.Value {
	v := reflect.ValueOf(of).Elem()
	for i := range v.NumField() {
		if JSONName(v.Type().Field(i)) == name {
			return v.Field(i)
		}
	}
	return reflect.Value{}
}
