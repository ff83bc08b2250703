package inplace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

var errNilPod = errors.New("the pod is nil")

// A Target is a pod template, checked and prepared, with its workload's options. Make one for
// each revision. It never changes, and is safe to share between goroutines.
type Target struct {
	template *corev1.PodTemplateSpec
	// complete says that template has every field of the input.
	complete bool
	options  TargetOptions
	keys     record.Keys
	values   record.Values
	contents record.Contents
	// reserved has the annotations of ours that the template tried to set.
	reserved map[string]string
	// shape is equal for two complete templates that differ only in images and metadata keys,
	// which spares the most common updates their fingerprints. It is never stored.
	shape []byte
	// stamp is made on first use: comparing two templates seldom needs their fingerprints.
	stamp func() (*record.Encoded, error)

	// What stands in for the stamp of a pod that has none.
	previous *Target
	vouched  bool
}

// NewTarget prepares a typed template. It fails for one that is plainly invalid.
//
// Decoding drops the fields that the Go types lack, so a change to one of those goes unseen.
// Prefer [NewTargetFromJSON] or [NewTargetFromRevision] where the JSON is at hand.
func NewTarget(template *corev1.PodTemplateSpec, options TargetOptions) (*Target, error) {
	if template == nil {
		return nil, errors.New("invalid template: it is nil")
	}
	template = template.DeepCopy()
	return newTarget(template, true, options, func() (hashing.Fingerprint, error) { return hashing.Template(template) })
}

func newTarget(template *corev1.PodTemplateSpec, complete bool, options TargetOptions,
	fingerprint func() (hashing.Fingerprint, error),
) (*Target, error) {
	options, err := options.completed()
	if err != nil {
		return nil, fmt.Errorf("invalid options: %w", err)
	}
	t := &Target{template: template, complete: complete, options: options, keys: record.KeysOf(options.Owner)}
	t.readMetadata()
	if err := t.readSpec(); err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	for _, name := range options.Restart.Containers {
		if c := findContainer(&template.Spec, name); c.Container == nil || c.runsOnce() {
			return nil, fmt.Errorf("invalid options: the template has no container or sidecar %q to restart", name)
		}
	}
	if complete {
		t.shape = shapeOf(*template)
	}
	t.stamp = sync.OnceValues(func() (*record.Encoded, error) {
		f, err := fingerprint()
		if err != nil {
			return nil, fmt.Errorf("invalid template: %w", err)
		}
		stamp := record.Stamp{
			Fixed: record.Fixed{Version: record.Version, Fingerprint: f}, Values: t.values, Contents: t.contents,
		}.Encode()
		if len(stamp.Text) > record.MaxBytes {
			return nil, fmt.Errorf("invalid template: its stamp has %d bytes; the limit is %d", len(stamp.Text), record.MaxBytes)
		}
		return stamp, nil
	})
	return t, nil
}

// shapeOf uses protobuf, which is many times faster than comparing by reflection.
func shapeOf(template corev1.PodTemplateSpec) []byte {
	spec := &template.Spec
	template.Labels, template.Annotations = nil, nil
	spec.InitContainers, spec.Containers = slices.Clone(spec.InitContainers), slices.Clone(spec.Containers)
	for c := range containers(spec) {
		c.Image = ""
	}
	// With no shape, the fingerprints are compared.
	shape, _ := template.Marshal()
	return shape
}

// From returns a target that takes a pod with no stamp to have been made from old.
func (t *Target) From(old *Target) *Target {
	derived := ptr.Deref(t, Target{})
	derived.previous = old
	return &derived
}

// Vouched returns a target for a caller that has no old template, but knows that a pod with no
// stamp agrees with this one in every field that [hashing.StripInPlace] leaves. The rest is
// compared with the pod itself, using [TargetOptions.SameImage], and nothing is removed.
func (t *Target) Vouched() *Target {
	derived := ptr.Deref(t, Target{})
	derived.vouched = true
	return &derived
}

// Stamp returns a copy of pod, which the caller has made from the template and is about to
// create, with the stamp, the readiness gate, [TargetOptions.Labels], and those of the template's
// labels and annotations that it lacks. The pod is not Ready until [Updater.Reconcile] or
// [Updater.Hold] opens the gate; remove the gate to do without.
func (t *Target) Stamp(pod *corev1.Pod) (*corev1.Pod, error) {
	stamp, err := t.stampFor(pod)
	if err != nil {
		return nil, err
	}
	pod = pod.DeepCopy()
	maps.DeleteFunc(pod.Annotations, func(key, value string) bool {
		// Another owner's stamp stays, unless it came from the template.
		reserved, inTemplate := t.reserved[key]
		return record.IsProgressKey(key) || inTemplate && value == reserved
	})
	pod.Annotations = labels.Merge(t.template.Annotations, pod.Annotations)
	pod.Annotations[t.keys.Stamp] = stamp.Text
	pod.Labels = labels.Merge(labels.Merge(t.template.Labels, pod.Labels), t.options.Labels)
	if !hasGate(pod, t.options.Gate) {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: t.options.Gate})
	}
	return pod, nil
}

// stampFor checks the two arguments that every entry point has, and returns t's stamp.
func (t *Target) stampFor(pod *corev1.Pod) (*record.Encoded, error) {
	switch {
	case t == nil || t.stamp == nil:
		return nil, errors.New("the target is nil or was not made by NewTarget")
	case pod == nil:
		return nil, errNilPod
	}
	return t.stamp()
}

// id tells apart targets that would send different writes.
func (t *Target) id(stamp *record.Encoded) string {
	parts := []string{stamp.Text}
	for _, key := range slices.Sorted(maps.Keys(t.options.Labels)) {
		parts = append(parts, key, t.options.Labels[key])
	}
	return digest.Strings(parts...)
}

func (t *Target) readMetadata() {
	for key, value := range t.template.Annotations {
		if strings.HasPrefix(key, record.Prefix) {
			if t.reserved == nil {
				t.reserved = map[string]string{}
			}
			t.reserved[key] = value
			delete(t.template.Annotations, key)
		}
	}
	maps.DeleteFunc(t.template.Labels, func(key, _ string) bool {
		_, overridden := t.options.Labels[key]
		return overridden || strings.HasPrefix(key, record.Prefix)
	})
	t.values.Labels = t.template.Labels
	t.values.Annotations = make(map[string]string, len(t.template.Annotations))
	for key, value := range t.template.Annotations {
		t.values.Annotations[key] = digest.Strings(value)
	}
}

func (t *Target) readSpec() error {
	spec := &t.template.Spec
	if len(spec.Containers) == 0 && (t.options.Owner == "" || len(spec.InitContainers) == 0) {
		return errors.New("spec.containers is empty")
	}
	if seconds := spec.ActiveDeadlineSeconds; seconds != nil {
		if *seconds <= 0 {
			return fmt.Errorf("%s is %d; it must be positive", deadlinePath, *seconds)
		}
		t.values.ActiveDeadlineSeconds = *seconds
	}
	t.values.Tolerations = tolerationSet(spec.Tolerations)
	t.values.Resources, t.values.PullPolicies = map[string]record.Resources{}, map[string]corev1.PullPolicy{}
	t.contents = record.Contents{Images: map[string]string{}, Restart: t.options.Restart.ID}
	for c := range containers(spec) {
		if err := t.readContainer(c); err != nil {
			return fmt.Errorf("%s: %w", c.path(""), err)
		}
	}
	return nil
}

func (t *Target) readContainer(c container) error {
	switch {
	case c.Name == "":
		return errors.New("it has no name")
	case t.contents.Images[c.Name] != "":
		return errors.New("two containers have this name")
	case c.Image == "":
		return errors.New("its image is empty")
	case strings.ContainsFunc(c.Image, unicode.IsSpace):
		return fmt.Errorf("its image %q has spaces", c.Image)
	}
	if err := validateResources(c.Resources); err != nil {
		return err
	}
	t.contents.Images[c.Name] = c.Image
	if c.ImagePullPolicy != "" {
		t.values.PullPolicies[c.Name] = c.ImagePullPolicy
	}
	if amounts := amountsOf(c.Resources); amounts != (resources{}) {
		t.values.Resources[c.Name] = amounts.record()
	}
	return nil
}
