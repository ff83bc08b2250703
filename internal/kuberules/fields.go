package kuberules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A Scope is the part of a pod template that holds a field.
type Scope int

// The scopes. InResources is a container's requests and its limits.
const (
	InMetadata Scope = iota
	InSpec
	InContainer
	InResources
)

// A Field is one that can change on a running pod.
type Field struct {
	Scope Scope
	// Name is its name in JSON.
	Name string
	// Parts, for a list, names the fields of an item that we can write. An item with any other
	// field does not change in place.
	Parts []string

	// A field outside InResources has one of these, which removes it from the Go type.
	fromTemplate  func(*corev1.PodTemplateSpec)
	fromContainer func(*corev1.Container)
}

// InPlace is the table of fields that change in place. A difference in any other field needs a new
// pod. Fingerprints leave these out, so a new row needs a new fingerprint algorithm.
func InPlace() [7]Field {
	return [...]Field{
		{Scope: InMetadata, Name: "labels", fromTemplate: func(t *corev1.PodTemplateSpec) { t.Labels = nil }},
		{Scope: InMetadata, Name: "annotations", fromTemplate: func(t *corev1.PodTemplateSpec) { t.Annotations = nil }},
		{Scope: InSpec, Name: "activeDeadlineSeconds", fromTemplate: func(t *corev1.PodTemplateSpec) { t.Spec.ActiveDeadlineSeconds = nil }},
		{
			Scope: InSpec, Name: "tolerations", Parts: []string{"key", "operator", "value", "effect", "tolerationSeconds"},
			fromTemplate: func(t *corev1.PodTemplateSpec) { t.Spec.Tolerations = nil },
		},
		{Scope: InContainer, Name: "image", fromContainer: func(c *corev1.Container) { c.Image = "" }},
		{Scope: InResources, Name: string(corev1.ResourceCPU)},
		{Scope: InResources, Name: string(corev1.ResourceMemory)},
	}
}

// WithoutInPlace returns template without the fields of [InPlace]. The result shares what is left.
func WithoutInPlace(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	spec, fields := &template.Spec, InPlace()
	spec.InitContainers, spec.Containers = slices.Clone(spec.InitContainers), slices.Clone(spec.Containers)
	for _, field := range fields {
		if field.fromTemplate != nil {
			field.fromTemplate(&template)
		}
	}
	for _, list := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			stripContainer(&list[i], fields[:])
		}
	}
	return &template
}

func stripContainer(c *corev1.Container, fields []Field) {
	for _, field := range fields {
		if field.fromContainer != nil {
			field.fromContainer(c)
		}
	}
	c.Resources.Requests, c.Resources.Limits = fixedAmounts(c.Resources.Requests, fields), fixedAmounts(c.Resources.Limits, fields)
}

// fixedAmounts returns the amounts that cannot be resized, or nil if there are none.
func fixedAmounts(list corev1.ResourceList, fields []Field) corev1.ResourceList {
	isResizable := func(name corev1.ResourceName) bool {
		return slices.ContainsFunc(fields, func(f Field) bool { return f.Scope == InResources && f.Name == string(name) })
	}
	var fixed corev1.ResourceList
	for name, amount := range list {
		if isResizable(name) {
			continue
		}
		if fixed == nil {
			fixed = corev1.ResourceList{}
		}
		fixed[name] = amount
	}
	return fixed
}
