package hashing

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
)

// A Fingerprint has a digest for each field of a pod template that cannot change in place.
//
// It does not move with known defaults, the spelling of quantities, the order of maps or the
// version of k8s.io/api. It leaves out what [StripInPlace] removes, and imagePullPolicy, whose
// default depends on the image. Its JSON form is stable and safe to store.
type Fingerprint struct{ digests canon.Fingerprint }

// Template returns the fingerprint of a typed template. It refuses more than 20,000 list items.
//
// It uses algorithm 1 in every release, so that a stored result stays valid. There the order of
// every list counts. The stamps of package inplace use algorithm 2, which ignores some.
func Template(template *corev1.PodTemplateSpec) (Fingerprint, error) {
	return fingerprint(canon.Of(template))
}

// TemplateJSON is like [Template] for a template in JSON, fields that the Go types lack included.
// It also refuses more than 3 MiB, more than 64 levels of nesting, and a repeated key.
func TemplateJSON(template []byte) (Fingerprint, error) {
	return fingerprint(canon.OfJSON(template))
}

// Diff returns the paths of the fields that differ, such as "spec.containers[db].env". It fails
// for an algorithm that this release does not have, and for two different ones.
func (f Fingerprint) Diff(other Fingerprint) ([]string, error) { return f.digests.Diff(other.digests) }

// MarshalJSON returns the stable form.
func (f Fingerprint) MarshalJSON() ([]byte, error) { return json.Marshal(f.digests) }

// UnmarshalJSON reads what any release has written.
func (f *Fingerprint) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &f.digests) }

func fingerprint(template *canon.Template, err error) (Fingerprint, error) {
	if err != nil {
		return Fingerprint{}, err
	}
	return Fingerprint{template.Fingerprint(canon.Ordered)}, nil
}
