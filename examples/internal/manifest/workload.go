package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/hashing"
)

// Workload is the object in a file that has a pod template.
type Workload struct {
	// Kind is empty for a bare template. Name and Namespace are empty where the file gives none.
	Kind, Name, Namespace string
	// Template is {"metadata":…,"spec":…}, with unknown fields kept. From a Pod's metadata it has
	// only the labels and annotations.
	Template json.RawMessage
	// ClaimTemplates is spec.volumeClaimTemplates.
	ClaimTemplates []corev1.PersistentVolumeClaim
	// StatefulSet is set if that is the kind.
	StatefulSet *appsv1.StatefulSet
	// Unknown has the paths of fields that the Go types lack, because they are newer or misspelt.
	Unknown []string

	typed corev1.PodTemplateSpec
	// saved says that it is a pod as a cluster had it.
	saved bool
}

func (o *object) workload() (w *Workload, err error) {
	w = &Workload{Kind: o.Kind, Name: o.Metadata.Name, Namespace: o.Metadata.Namespace}
	if w.Template, err = o.template(&w.typed); err != nil {
		return nil, err
	}
	w.saved, w.Unknown = o.Kind == "Pod" && w.typed.UID != "", o.unknownFields()
	if claims := lookup(o.raw, "spec", "volumeClaimTemplates"); claims != nil {
		if err := decode(claims, "spec.volumeClaimTemplates", &w.ClaimTemplates); err != nil {
			return nil, err
		}
	}
	if o.Kind == "StatefulSet" {
		w.StatefulSet = &appsv1.StatefulSet{}
		if err := decode(o.raw, "", w.StatefulSet); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// unknownFields looks only at what bears on a plan.
func (o *object) unknownFields() (paths []string) {
	path, _ := o.templatePath()
	var into any = &corev1.Pod{}
	if o.Kind == "StatefulSet" {
		path, into = []string{"spec"}, &appsv1.StatefulSetSpec{}
	}
	unknown, _ := strictjson.UnmarshalStrict(lookup(o.raw, path...), into, strictjson.DisallowUnknownFields)
	for _, err := range unknown {
		var field strictjson.FieldError
		if errors.As(err, &field) && !strings.HasPrefix(field.FieldPath(), "status.") {
			paths = append(paths, strings.Join(append(path, field.FieldPath()), "."))
		}
	}
	return paths
}

func (o *object) template(typed *corev1.PodTemplateSpec) (json.RawMessage, error) {
	path, _ := o.templatePath()
	source, where := lookup(o.raw, path...), strings.Join(path, ".")
	if source == nil {
		return nil, fmt.Errorf("there is no pod template at %s", where)
	}
	if err := checkQuantities(o.raw, path); err != nil {
		return nil, err
	}
	// This enforces the library's limits, past which decoding could take gigabytes.
	if _, err := hashing.TemplateJSON(source); err != nil {
		return nil, err
	}
	if err := decode(source, where, typed); err != nil {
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
