package target

import (
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// ErrNilPod is for every entry point that takes a pod.
var ErrNilPod = errors.New("the pod is nil")

// IsPrepared tells a target from nil and from the zero value.
func (t *Target) IsPrepared() bool { return t != nil && t.Stamp != nil }

// StampFor checks the two arguments that every entry point has, and returns t's stamp.
func (t *Target) StampFor(pod *corev1.Pod) (*record.Encoded, error) {
	if _, err := t.StampToPlan(pod); err != nil {
		return nil, err
	}
	return t.Stamp()
}

// StampToPlan is [Target.StampFor] for an update. That of an enforced target neither compares a stamp
// nor writes one, so it is spared the fingerprint.
func (t *Target) StampToPlan(pod *corev1.Pod) (*record.Encoded, error) {
	switch {
	case !t.IsPrepared():
		return nil, errors.New("the target is nil or was not made by NewTarget")
	case pod == nil:
		return nil, ErrNilPod
	case t.Enforced && t.Options.Restart.ID != "":
		return nil, errors.New("an enforced target keeps no stamp, which a restart needs to remember its ID")
	case t.Enforced:
		return &record.Encoded{}, nil
	}
	return t.Stamp()
}

// NewPod returns a copy of a pod that is about to be created, with the stamp, the gate and the
// target's labels and annotations.
func (t *Target) NewPod(pod *corev1.Pod) (*corev1.Pod, error) {
	stamp, err := t.StampFor(pod)
	if err != nil {
		return nil, err
	}
	pod = pod.DeepCopy()
	maps.DeleteFunc(pod.Annotations, func(key, value string) bool {
		// Another owner's stamp stays, unless it came from the template.
		reserved, inTemplate := t.reserved[key]
		return record.IsProgressKey(key) || inTemplate && value == reserved
	})
	pod.Annotations = labels.Merge(t.Template.Annotations, pod.Annotations)
	pod.Annotations[t.Keys.Stamp] = stamp.Text
	pod.Labels = labels.Merge(labels.Merge(t.Template.Labels, pod.Labels), t.Options.Labels)
	if !t.Options.NoDrain && !podview.HasGate(pod, t.Options.Gate) {
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: t.Options.Gate})
	}
	return pod, nil
}

// ImaginedPod returns a pod that runs exactly as t says. It shares t's fields.
func (t *Target) ImaginedPod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: t.Template.ObjectMeta, Spec: t.Template.Spec}
	if len(t.Options.Labels) > 0 {
		pod.Labels = labels.Merge(t.Options.Labels, t.Values.Labels)
	}
	return pod
}

// IsStamped reports whether the pod has a stamp from t's owner, of whatever template.
func (t *Target) IsStamped(pod *corev1.Pod) bool {
	_, stamped := pod.Annotations[t.Keys.Stamp]
	return stamped
}
