package edits

import (
	_ "embed"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

//go:embed templates.yaml
var templatesYAML []byte

// Templates returns new copies of valid pod templates to start editing from. Between them they have
// every QoS class, sidecars, scheduling gates, a deadline and resize policies. No scheduler takes them.
func Templates() ([]corev1.PodTemplateSpec, error) {
	var templates []corev1.PodTemplateSpec
	if err := yaml.UnmarshalStrict(templatesYAML, &templates); err != nil {
		return nil, fmt.Errorf("templates.yaml: %w", err)
	}
	for i := range templates {
		templates[i].Spec.SchedulerName = "none"
	}
	return templates, nil
}
