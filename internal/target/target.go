// Package target checks a pod template and prepares it, once, for comparing with any number of pods.
package target

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// A Target is a prepared template with its workload's options. Nothing changes it once it is made.
type Target struct {
	Template *corev1.PodTemplateSpec
	Options  Options
	Keys     record.Keys
	Values   record.Values
	Contents record.Contents
	// ImageVolumes has, by name, those that the JSON has and the Go types may have dropped.
	ImageVolumes map[string]newer.ImageVolume
	// Stamp is made on first use: comparing two templates seldom needs their fingerprints.
	Stamp func() (*record.Encoded, error)

	// Previous and Vouched stand in for the stamp of a pod that has none.
	Previous *Target
	Vouched  bool
	// Enforced says that the pod itself is the baseline, whatever its stamp says.
	Enforced bool

	// IsNone says that it was made by [None].
	IsNone bool

	// complete says that Template has every field of the input.
	complete bool
	// reserved has the annotations of ours that the template tried to set.
	reserved map[string]string
	// shape is equal for two complete templates that differ only in what changes in place, which
	// spares most updates their fingerprints. It is never stored.
	shape []byte
	// fixed has the fields that cannot change in place, and firstStamp is Stamp as the first release
	// wrote it. Both are made on first use.
	fixed      func() (*canon.Template, error)
	firstStamp func() (*record.Encoded, error)
}

// New prepares a typed template. It fails for one that is plainly invalid.
func New(template *corev1.PodTemplateSpec, options Options) (*Target, error) {
	if template == nil {
		return nil, errors.New("invalid template: it is nil")
	}
	if err := canon.CheckItems(template); err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	template = template.DeepCopy()
	return prepare(template, true, options, func() (*canon.Template, error) { return canon.Of(template) })
}

func prepare(template *corev1.PodTemplateSpec, complete bool, options Options,
	fixed func() (*canon.Template, error),
) (*Target, error) {
	options, err := options.completed()
	if err != nil {
		return nil, fmt.Errorf("invalid options: %w", err)
	}
	t := &Target{Template: template, complete: complete, Options: options, Keys: record.KeysOf(options.Owner), fixed: sync.OnceValues(fixed)}
	t.readMetadata()
	if err := t.readSpec(); err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	for _, name := range options.Restart.Containers {
		if c, found := podview.Find(&template.Spec, name); !found || c.RunsOnce() {
			return nil, fmt.Errorf("invalid options: the template has no container or sidecar %q to restart", name)
		}
	}
	t.readPodLevel()
	if complete {
		// Protobuf is many times faster than comparing by reflection. With no shape, the
		// fingerprints are compared.
		t.shape, _ = kuberules.WithoutInPlace(*template).Marshal()
	}
	t.Stamp, t.firstStamp = t.stampBy(canon.Unordered), t.stampBy(canon.Ordered)
	return t, nil
}

// OfValues returns a target with no template. It serves only to plan a resize.
func OfValues(values record.Values, options Options) (*Target, error) {
	options, err := options.completed()
	if err != nil {
		return nil, fmt.Errorf("invalid options: %w", err)
	}
	return &Target{Options: options, Keys: record.KeysOf(options.Owner), Values: values, complete: true}, nil
}

// sameShape is a quick test that two targets agree in every field that cannot change in place.
// Where it says no, their fingerprints have the last word.
func (t *Target) sameShape(other *Target) bool {
	return t.shape != nil && bytes.Equal(t.shape, other.shape)
}

// HasUntyped reports whether the target's JSON has a field that the Go types may lack: one of the
// named container or, with no name, one of the pod.
func (t *Target) HasUntyped(container, field string) bool {
	if t.complete {
		return false
	}
	stamp, err := t.Stamp()
	if err != nil {
		return false
	}
	fields := stamp.Fingerprint.Fields
	for _, c := range slices.Concat(stamp.Fingerprint.InitContainers, stamp.Fingerprint.Containers) {
		if c.Name == container {
			fields = c.Fields
		}
	}
	return fields[field] != ""
}

// ID tells apart targets that would send different writes. stamp is the target's own.
func (t *Target) ID(stamp *record.Encoded) string {
	// Refusals store the ID. If an upgrade moved it, the pod would be drained for another try.
	if first, err := t.firstStamp(); err == nil {
		stamp = first
	}
	parts := []string{stamp.Text}
	for _, key := range slices.Sorted(maps.Keys(t.Options.Labels)) {
		parts = append(parts, key, t.Options.Labels[key])
	}
	return digest.Strings(parts...)
}

func (t *Target) readMetadata() {
	for key, value := range t.Template.Annotations {
		if strings.HasPrefix(key, record.Prefix) {
			if t.reserved == nil {
				t.reserved = map[string]string{}
			}
			t.reserved[key] = value
			delete(t.Template.Annotations, key)
		}
	}
	maps.DeleteFunc(t.Template.Labels, func(key, _ string) bool {
		_, overridden := t.Options.Labels[key]
		return overridden || strings.HasPrefix(key, record.Prefix)
	})
	t.Values.Labels = t.Template.Labels
	t.Values.Annotations = make(map[string]string, len(t.Template.Annotations))
	for key, value := range t.Template.Annotations {
		t.Values.Annotations[key] = digest.Strings(value)
	}
}

func (t *Target) readSpec() error {
	spec := &t.Template.Spec
	if len(spec.Containers) == 0 && (t.Options.Owner == "" || len(spec.InitContainers) == 0) {
		return errors.New("spec.containers is empty")
	}
	if seconds := spec.ActiveDeadlineSeconds; seconds != nil {
		if *seconds <= 0 {
			return fmt.Errorf("%s is %d; it must be positive", podview.DeadlinePath, *seconds)
		}
		t.Values.ActiveDeadlineSeconds = *seconds
	}
	t.Values.Tolerations = record.TolerationSet(spec.Tolerations)
	t.Values.Resources, t.Values.PullPolicies = map[string]record.Resources{}, map[string]corev1.PullPolicy{}
	t.Contents = record.Contents{Images: map[string]string{}, Restart: t.Options.Restart.ID}
	for c := range podview.Containers(spec) {
		if err := t.readContainer(c); err != nil {
			return fmt.Errorf("%s: %w", c.Path(""), err)
		}
	}
	return nil
}

// readPodLevel takes spec.resources from the JSON where the Go types may have dropped it.
func (t *Target) readPodLevel() {
	podLevel := podview.PodLevelAmounts(&t.Template.Spec)
	if !t.complete {
		// For such a template this has been made already, and cannot fail.
		fixed, _ := t.fixed()
		for s := range podview.Slots {
			podLevel[s] = fixed.PodLevelAmount(s.List(), s.Resource())
		}
	}
	if podLevel != (podview.Amounts{}) {
		t.Values.PodResources = record.ResourcesOf(podLevel)
	}
}

func (t *Target) readContainer(c podview.Container) error {
	switch {
	case c.Name == "":
		return errors.New("it has no name")
	case t.Contents.Images[c.Name] != "":
		return errors.New("two containers have this name")
	case c.Image == "":
		return errors.New("its image is empty")
	case strings.ContainsFunc(c.Image, unicode.IsSpace):
		return fmt.Errorf("its image %q has spaces", c.Image)
	}
	if err := podview.ValidateResources(c.Resources); err != nil {
		return err
	}
	t.Contents.Images[c.Name] = c.Image
	if c.ImagePullPolicy != "" {
		t.Values.PullPolicies[c.Name] = c.ImagePullPolicy
	}
	if amounts := c.Amounts(); amounts != (podview.Amounts{}) {
		t.Values.Resources[c.Name] = record.ResourcesOf(amounts)
	}
	return nil
}
