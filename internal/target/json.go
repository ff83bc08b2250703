package target

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/quantity"
)

// maxInputBytes is the most that an API server accepts in one request.
const maxInputBytes = 3 << 20

type (
	// patchedTemplate is a template with the directive that revisions put into it.
	patchedTemplate struct {
		Patch string `json:"$patch"`
		corev1.PodTemplateSpec
	}
	revisionData[T patchedTemplate | json.RawMessage] struct {
		Spec struct {
			Template *T `json:"template"`
		} `json:"spec"`
	}
)

// FromJSON prepares a template in JSON, and keeps the fields that the Go types lack.
func FromJSON(template []byte, options Options) (*Target, error) {
	var typed patchedTemplate
	if decodeWhole(template, &typed) && typed.ManagedFields == nil {
		template = bytes.Clone(template)
		return prepare(&typed.PodTemplateSpec, true, options, func() (hashing.Fingerprint, error) {
			return hashing.TemplateJSON(template)
		})
	}
	// The fingerprint comes first, because it enforces the limits that make decoding safe.
	fingerprint, err := hashing.TemplateJSON(template)
	typed = patchedTemplate{}
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(template, &typed)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	t, err := prepare(&typed.PodTemplateSpec, false, options, func() (hashing.Fingerprint, error) { return fingerprint, nil })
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
	data, err := revision.Data.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("its data has %d bytes; the limit is %d", len(data), maxInputBytes)
	}
	var typed revisionData[patchedTemplate]
	if decodeWhole(data, &typed) && typed.Spec.Template != nil && typed.Spec.Template.ManagedFields == nil {
		data = bytes.Clone(data)
		return prepare(&typed.Spec.Template.PodTemplateSpec, true, options, func() (hashing.Fingerprint, error) {
			template, err := templateIn(data)
			if err != nil {
				return hashing.Fingerprint{}, err
			}
			return hashing.TemplateJSON(template)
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

// decodeWhole is the one pass that nearly every input needs. It reports whether data is within
// the limits and the Go types hold all of it.
func decodeWhole[T patchedTemplate | revisionData[patchedTemplate]](data []byte, into *T) bool {
	if len(data) > maxInputBytes || quantity.Risky(data) {
		return false
	}
	lost, err := kjson.UnmarshalStrict(data, into)
	return err == nil && len(lost) == 0
}
