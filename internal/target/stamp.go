package target

import (
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// stampBy returns a function that makes t's stamp with a fingerprint algorithm, once.
func (t *Target) stampBy(algorithm int) func() (*record.Encoded, error) {
	return sync.OnceValues(func() (*record.Encoded, error) {
		fixed, err := t.fixed()
		if err != nil {
			return nil, fmt.Errorf("invalid template: %w", err)
		}
		values := t.Values
		if algorithm == canon.Ordered {
			values.PodResources = nil
		}
		stamp := record.Stamp{
			Fixed:  record.Fixed{Version: record.Version, Fingerprint: fixed.Fingerprint(algorithm)},
			Values: values, Contents: t.Contents,
		}.Encode()
		if len(stamp.Text) > record.MaxBytes {
			return nil, fmt.Errorf("invalid template: its stamp has %d bytes; the limit is %d", len(stamp.Text), record.MaxBytes)
		}
		return stamp, nil
	})
}

// StampLike returns t's stamp by the fingerprint algorithm of the stamp in text. It is for
// comparing with text; what is written is always t.Stamp, which the caller passes as stamp.
func (t *Target) StampLike(text string, stamp *record.Encoded) *record.Encoded {
	if record.HasFirstAlgorithm(text) {
		if first, err := t.firstStamp(); err == nil {
			return first
		}
	}
	return stamp
}

// IsStampOf reports whether the pod's stamp is exactly t's, by either algorithm. stamp is t.Stamp.
func (t *Target) IsStampOf(pod *corev1.Pod, stamp *record.Encoded) bool {
	text := pod.Annotations[t.Keys.Stamp]
	return text == t.StampLike(text, stamp).Text
}

// ImmutableChanges returns the paths of the fields that cannot change in place, and in which t
// differs from the template that pod was made from. applied is that template's fingerprint.
func (t *Target) ImmutableChanges(applied canon.Fingerprint, pod *corev1.Pod) ([]string, error) {
	own := t.Stamp
	if applied.Algorithm == canon.Ordered {
		own = t.firstStamp
	}
	stamp, err := own()
	if err != nil {
		return nil, err
	}
	paths, err := applied.Diff(stamp.Fingerprint)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	// A digest cannot be read back, so we try the other ways to write t that give the same pod.
	for _, spelling := range t.otherSpellings(applied.Algorithm, pod, slices.Contains(paths, canon.GatesPath)) {
		left, err := applied.Diff(spelling.Fingerprint(applied.Algorithm))
		if err != nil {
			return nil, err
		}
		differs := sets.New(left...)
		paths = slices.DeleteFunc(paths, func(path string) bool { return !differs.Has(path) })
	}
	return paths, nil
}

func (t *Target) otherSpellings(algorithm int, pod *corev1.Pod, gatesDiffer bool) (spellings []*canon.Template) {
	fixed, err := t.fixed()
	if err != nil {
		return nil
	}
	if gatesDiffer && podview.HasGate(pod, t.Options.Gate) {
		// Our gate comes from the template or from NewPod, and the pod is the same either way.
		spellings = append(spellings, fixed.WithGateToggled(string(t.Options.Gate)))
	}
	if algorithm != canon.Ordered {
		return spellings
	}
	bare := fixed.WithoutLaterDefaults()
	// The pod shows the order that it was made with, unless admission has changed that.
	live, err := canon.Of(&corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Finalizers: pod.Finalizers}, Spec: pod.Spec})
	if err == nil {
		for _, spelling := range append(slices.Clone(spellings), fixed, bare) {
			spellings = append(spellings, spelling.InOrderOf(live))
		}
	}
	return append(spellings, bare)
}
