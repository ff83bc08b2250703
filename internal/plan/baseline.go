package plan

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// ErrNoBaseline means that nothing says which template a pod was made from.
var ErrNoBaseline = errors.New("the pod has no stamp: give its old template with Target.From, " +
	"vouch for it with Target.Vouched, or stamp it with Adopt")

// A Baseline is the template last applied to a pod, which a plan compares with the target.
type Baseline struct {
	*record.Stamp
	// FromPod says that no template is known, so that the values are the pod's own.
	FromPod bool
	// immutable has the paths that differ from the target and cannot change in place.
	immutable []string
	// podLevel is the template's spec.resources.
	podLevel record.Resources
}

// BaselineOf takes the pod's stamp, or else what the target has to stand in for one. stamp is the
// target's own.
func BaselineOf(pod *corev1.Pod, t *target.Target, stamp *record.Encoded) (b Baseline, err error) {
	sameFixed := false
	switch {
	case t.IsNone:
		return Baseline{Stamp: &record.Stamp{}}, nil
	case t.Enforced:
		return baselineOfPod(pod, t), nil
	case t.IsStamped(pod):
		text := pod.Annotations[t.Keys.Stamp]
		b.Stamp, sameFixed, err = t.StampLike(text, stamp).ReadStamp(t.Keys.Stamp, text)
	case t.Previous != nil:
		var previous *record.Encoded
		if previous, err = t.Previous.StampFor(pod); err == nil {
			b.Stamp = &previous.Stamp
		}
	case t.Vouched:
		return baselineOfPod(pod, t), nil
	default:
		err = ErrNoBaseline
	}
	if err != nil {
		return b, err
	}
	if b.podLevel = b.PodResources; b.Fingerprint.Algorithm == canon.Ordered {
		// That has a digest of spec.resources, so any difference is among the immutable ones.
		b.podLevel = t.Values.PodResources
	}
	if !sameFixed {
		b.immutable, err = t.ImmutableChanges(b.Fingerprint, pod)
	}
	return b, err
}

// WithOldSizes returns stamp with the CPU and memory of b.
func (b Baseline) WithOldSizes(stamp record.Stamp) record.Stamp {
	stamp.Resources, stamp.PodResources = b.Resources, b.podLevel
	return stamp
}

func baselineOfTemplate(from, to *target.Target) (Baseline, error) {
	b := Baseline{Stamp: &record.Stamp{Values: from.Values, Contents: from.Contents}, podLevel: from.Values.PodResources}
	if paths, known := to.QuickChanges(from); known {
		b.immutable = paths
		return b, nil
	}
	before, err := from.Stamp()
	if err != nil {
		return b, err
	}
	// A pod has the gate of the target that stamped it, as well as its template's.
	pod := from.ImaginedPod()
	pod.Spec.ReadinessGates = append(slices.Clip(pod.Spec.ReadinessGates), corev1.PodReadinessGate{ConditionType: from.Options.Gate})
	b.immutable, err = to.ImmutableChanges(before.Fingerprint, pod)
	return b, err
}

func baselineOfPod(pod *corev1.Pod, t *target.Target) Baseline {
	stamp := stampFromPod(pod, t)
	return Baseline{Stamp: stamp, FromPod: true, podLevel: stamp.PodResources}
}

// stampFromPod makes up a stamp from the pod's own values for what the target has.
func stampFromPod(pod *corev1.Pod, t *target.Target) *record.Stamp {
	s := &record.Stamp{
		Values: record.Values{
			Labels: map[string]string{}, Annotations: map[string]string{},
			Resources: map[string]record.Resources{}, PullPolicies: t.Values.PullPolicies,
		},
		Contents: record.Contents{Images: map[string]string{}},
	}
	for key := range t.Values.Labels {
		if value, ok := pod.Labels[key]; ok {
			s.Labels[key] = value
		}
	}
	for key := range t.Values.Annotations {
		if value, ok := pod.Annotations[key]; ok {
			s.Annotations[key] = digest.Strings(value)
		}
	}
	s.Tolerations = slices.DeleteFunc(record.TolerationSet(pod.Spec.Tolerations), func(live record.Toleration) bool {
		return !slices.ContainsFunc(t.Values.Tolerations, live.Matches)
	})
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil && t.Values.ActiveDeadlineSeconds != 0 {
		s.ActiveDeadlineSeconds = *seconds
	}
	for c := range podview.Containers(&pod.Spec) {
		image, ours := t.Contents.Images[c.Name]
		if !ours {
			continue
		}
		if s.Images[c.Name] = c.Image; t.Options.IsSameImage(c.Image, image) || isPinned(c.Image, image) {
			s.Images[c.Name] = image
		}
		if live := onlyThoseOf(t.Values.Resources[c.Name], c.Amounts()); live != (podview.Amounts{}) {
			s.Resources[c.Name] = record.ResourcesOf(live)
		}
	}
	// A pod that shows no spec.resources may have them hidden by the Go types, or dropped by its server.
	if s.PodResources = t.Values.PodResources; newer.HasPodResources(&pod.Spec) {
		s.PodResources = record.ResourcesOf(onlyThoseOf(t.Values.PodResources, podview.PodLevelAmounts(&pod.Spec)))
	}
	return s
}

func onlyThoseOf(template record.Resources, live podview.Amounts) podview.Amounts {
	for slot, amount := range template.Amounts() {
		if amount == "" {
			live[slot] = ""
		}
	}
	return live
}
