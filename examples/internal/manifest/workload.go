package manifest

import (
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Workload is the object in a file that has a pod template.
type Workload struct {
	// Kind is empty for a bare template. Name and Namespace are empty where the file gives none.
	Kind, Name, Namespace string
	// Template is {"metadata":…,"spec":…}, with unknown fields kept. From a Pod's metadata it has
	// only the labels and annotations.
	Template json.RawMessage
	// StatefulSet is set if that is the kind.
	StatefulSet *appsv1.StatefulSet
}

func (o *object) workload() (*Workload, error) {
	template, err := o.template()
	if err != nil {
		return nil, err
	}
	workload := &Workload{Kind: o.Kind, Name: o.Metadata.Name, Namespace: o.Metadata.Namespace, Template: template}
	if o.Kind == "StatefulSet" {
		workload.StatefulSet = &appsv1.StatefulSet{}
		if err := decode(o.raw, "", workload.StatefulSet); err != nil {
			return nil, err
		}
	}
	return workload, nil
}

func (o *object) template() (json.RawMessage, error) {
	path, _ := o.templatePath()
	source, where := lookup(o.raw, path...), strings.Join(path, ".")
	if source == nil {
		return nil, fmt.Errorf("there is no pod template at %s", where)
	}
	if err := checkQuantities(source, where); err != nil {
		return nil, err
	}
	var typed corev1.PodTemplateSpec
	if err := decode(source, where, &typed); err != nil {
		return nil, err
	}
	if len(typed.Spec.Containers) == 0 {
		return nil, fmt.Errorf("%s is missing or empty", strings.Join(append(path, "spec", "containers"), "."))
	}

	metadata := lookup(source, "metadata")
	if o.Kind == "Pod" || metadata == nil {
		// The rest of a pod's metadata is its identity, which no template has.
		var err error
		metadata, err = json.Marshal(struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		}{typed.Labels, typed.Annotations})
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(map[string]json.RawMessage{"metadata": metadata, "spec": lookup(source, "spec")})
}
