package target

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/record"
)

// None returns a target that has no template, and so asks for nothing. Its stamp is never written.
func None(options Options) (*Target, error) {
	options.Labels, options.Restart, options.PrePull = nil, api.Restart{}, false
	options, err := options.completed()
	if err != nil {
		return nil, fmt.Errorf("invalid options: %w", err)
	}
	stamp := func() (*record.Encoded, error) { return &record.Encoded{Text: "none"}, nil }
	return &Target{
		IsNone: true, Template: &corev1.PodTemplateSpec{}, Options: options, Keys: record.KeysOf(options.Owner), Stamp: stamp, firstStamp: stamp,
	}, nil
}
