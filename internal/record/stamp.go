package record

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/digest"
)

// A Stamp describes the template last applied to a pod. Its parts run from the least to the
// most often changed, so that two stamps of one workload tend to begin alike.
type Stamp struct {
	Fixed
	Values
	Contents
}

// Fixed is the part of a stamp that no update in place changes.
type Fixed struct {
	Version     int               `json:"version"`
	Fingerprint canon.Fingerprint `json:"fingerprint"`
}

// Values is the part of a stamp that usually changes without a restart.
type Values struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations holds digests, because values can be large.
	Annotations           map[string]string    `json:"annotations,omitempty"`
	Tolerations           []Toleration         `json:"tolerations,omitempty"`
	ActiveDeadlineSeconds int64                `json:"activeDeadlineSeconds,omitempty"`
	Resources             map[string]Resources `json:"resources,omitempty"`
	// PodResources is spec.resources as it is written. A stamp of fingerprint algorithm 1 has a digest instead.
	PodResources Resources `json:"podResources,omitempty"`
	// PullPolicies holds the policies that were written out, by container.
	PullPolicies map[string]corev1.PullPolicy `json:"pullPolicies,omitempty"`
}

// Contents is the part of a stamp that says what the containers run.
type Contents struct {
	Images map[string]string `json:"images"`
	// Restart is the ID of the last request to restart.
	Restart string `json:"restart,omitempty"`
}

// An Encoded is a stamp with its text.
type Encoded struct {
	Stamp
	Text string
	// The lengths of Text up to the end of Fixed and of Values, with the comma.
	fixedEnd, valuesEnd int
}

// Encode returns s with its text.
func (s Stamp) Encode() *Encoded {
	values := len(encode(s.Values)) - len("{")
	if values == len("}") {
		values = 0
	}
	fixed := len(encode(s.Fixed))
	return &Encoded{Stamp: s, Text: encode(s), fixedEnd: fixed, valuesEnd: fixed + values}
}

// HasFirstAlgorithm reports whether text begins as the first release began a stamp.
func HasFirstAlgorithm(text string) bool {
	return strings.HasPrefix(text, `{"version":1,"fingerprint":{"algorithm":1,`)
}

// ReadStamp decodes the annotation key, whose value is text.
func ReadStamp(key, text string) (*Stamp, error) {
	var s Stamp
	err := decode(text, &s, &s.Version)
	if err == nil {
		err = s.validate()
	}
	if err != nil {
		return nil, inAnnotation(key, err)
	}
	return &s, nil
}

// ReadStamp is like the function, but does not decode the leading parts that text has in common
// with e: the result shares those. sameFixed reports that the fingerprint is among them.
func (e *Encoded) ReadStamp(key, text string) (s *Stamp, sameFixed bool, err error) {
	if len(text) > MaxBytes || !strings.HasPrefix(text, e.Text[:e.fixedEnd]) {
		s, err = ReadStamp(key, text)
		return s, false, err
	}
	s = &Stamp{Fixed: e.Fixed}
	if rest, ok := strings.CutPrefix(text, e.Text[:e.valuesEnd]); ok && strings.HasPrefix(rest, `"images":`) {
		s.Values = e.Values
		err = decode("{"+rest, &s.Contents, &s.Version)
	} else {
		err = decode("{"+text[e.fixedEnd:], &struct {
			*Values
			*Contents
		}{&s.Values, &s.Contents}, &s.Version)
	}
	if err == nil {
		err = s.validateImages()
	}
	if err != nil {
		return nil, false, inAnnotation(key, err)
	}
	return s, true, nil
}

// validate keeps a damaged stamp from passing for that of another template, which would be a
// reason to recreate the pod.
func (s *Stamp) validate() error {
	f := s.Fingerprint
	if len(f.InitContainers)+len(f.Containers) == 0 {
		return corrupt("its fingerprint has no containers")
	}
	if _, err := f.Diff(f); err != nil {
		return err
	}
	parts := slices.Concat(f.InitContainers, f.Containers, []canon.ContainerDigests{{Fields: f.Fields}})
	for _, part := range parts {
		for name, sum := range part.Fields {
			if len(sum) != digest.Size {
				return corrupt("%.80q has no digest", name)
			}
		}
	}
	return s.validateImages()
}

func (s *Stamp) validateImages() error {
	for _, list := range [...][]canon.ContainerDigests{s.Fingerprint.InitContainers, s.Fingerprint.Containers} {
		for _, c := range list {
			if s.Images[c.Name] == "" {
				return corrupt("container %.80q has no image", c.Name)
			}
		}
	}
	return nil
}
