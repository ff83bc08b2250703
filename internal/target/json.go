package target

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/quantity"
)

// patchedTemplate is a template with the directive that revisions put into it.
type patchedTemplate struct {
	Patch string `json:"$patch"`
	corev1.PodTemplateSpec
}

// FromJSON prepares a template in JSON, and keeps the fields that the Go types lack.
func FromJSON(template []byte, options Options) (*Target, error) {
	var typed patchedTemplate
	if canon.CheckJSON(template) == nil && !quantity.HasRisky(template) {
		// Where the Go types hold all of it, the fingerprint can wait until it is needed.
		if lost, err := kjson.UnmarshalStrict(template, &typed); err == nil && len(lost) == 0 {
			template = bytes.Clone(template)
			return prepare(&typed.PodTemplateSpec, true, options, func() (*canon.Template, error) { return canon.OfJSON(template) })
		}
	}
	// This comes first, because it enforces the limits that make decoding safe.
	fixed, err := canon.OfJSON(template)
	typed = patchedTemplate{}
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(template, &typed)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	t, err := prepare(&typed.PodTemplateSpec, false, options, func() (*canon.Template, error) { return fixed, nil })
	if err != nil {
		return nil, err
	}
	if t.ImageVolumes, err = newer.ImageVolumesIn(template); err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	return t, nil
}

// FromRevision prepares the template that a ControllerRevision has under spec.template.
func FromRevision(revision *appsv1.ControllerRevision, options Options) (*Target, error) {
	if revision == nil {
		return nil, errors.New("the revision is nil")
	}
	target, err := fromRevision(revision, options)
	if err != nil {
		return nil, fmt.Errorf("revision %q: %w", revision.Name, err)
	}
	return target, nil
}

func fromRevision(revision *appsv1.ControllerRevision, options Options) (*Target, error) {
	data, err := dataOf(revision)
	if err != nil {
		return nil, err
	}
	if err := canon.CheckJSON(data); err != nil {
		return nil, fmt.Errorf("its data %w", err)
	}
	var outer struct {
		Spec struct {
			Template *json.RawMessage `json:"template"`
		} `json:"spec"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &outer); err != nil {
		return nil, fmt.Errorf("its data is not valid: %w", err)
	}
	if outer.Spec.Template == nil {
		return nil, errors.New("its data has no spec.template")
	}
	return FromJSON(*outer.Spec.Template, options)
}

// dataOf returns the revision's JSON. Newer versions of apimachinery would scan Raw to marshal it.
func dataOf(revision *appsv1.ControllerRevision) ([]byte, error) {
	if raw := revision.Data.Raw; len(raw) > 0 && raw[0] == '{' {
		return raw, nil
	}
	return revision.Data.MarshalJSON()
}
