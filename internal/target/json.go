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

type revisionData[T patchedTemplate | json.RawMessage] struct {
	Spec struct {
		Template *T `json:"template"`
	} `json:"spec"`
}

// FromJSON prepares a template in JSON, and keeps the fields that the Go types lack.
func FromJSON(template []byte, options Options) (*Target, error) {
	var typed patchedTemplate
	if decodeAll(template, &typed) {
		template = bytes.Clone(template)
		return prepare(&typed.PodTemplateSpec, true, options, func() (*canon.Template, error) { return canon.OfJSON(template) })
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

// decodeAll reports whether the Go types hold all of data. The fingerprint can then wait until it is needed.
func decodeAll[T any](data []byte, into *T) bool {
	if canon.CheckJSON(data) != nil || quantity.HasRisky(data) {
		return false
	}
	lost, err := kjson.UnmarshalStrict(data, into)
	return err == nil && len(lost) == 0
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
	var typed revisionData[patchedTemplate]
	if decodeAll(data, &typed) && typed.Spec.Template != nil {
		data = bytes.Clone(data)
		return prepare(&typed.Spec.Template.PodTemplateSpec, true, options, func() (*canon.Template, error) {
			template, err := templateIn(data)
			if err != nil {
				return nil, err
			}
			return canon.OfJSON(template)
		})
	}
	template, err := templateIn(data)
	if err != nil {
		return nil, err
	}
	return FromJSON(template, options)
}

func templateIn(data []byte) ([]byte, error) {
	var raw revisionData[json.RawMessage]
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &raw); err != nil {
		return nil, fmt.Errorf("its data is not valid: %w", err)
	}
	if raw.Spec.Template == nil {
		return nil, errors.New("its data has no spec.template")
	}
	return *raw.Spec.Template, nil
}

// dataOf returns the revision's JSON. Newer versions of apimachinery would scan Raw to marshal it.
func dataOf(revision *appsv1.ControllerRevision) ([]byte, error) {
	if raw := revision.Data.Raw; len(raw) > 0 && raw[0] == '{' {
		return raw, nil
	}
	return revision.Data.MarshalJSON()
}
