package simulation

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// A refusal is how the server answers updates that change one part of the pod. The zero value
// accepts them all.
type refusal struct {
	answer answer
	part   part
}

type answer string

const (
	accepts     answer = ""
	forbids     answer = "answers 403"
	breaks      answer = "answers 500"
	invalidates answer = "answers 422, invalid for any pod,"
	freezes     answer = "answers 422, not in place,"
	drops       answer = "drops"
)

type part string

const (
	theImages      part = "images"
	theResources   part = "resources"
	theLabel       part = "the label"
	theTolerations part = "tolerations"
	// anything takes in the progress record, which leaves only the status open to writes.
	anything part = "anything"
)

func newRefusal(r *rand.Rand) refusal {
	answer := pick(r, accepts, accepts, forbids, breaks, invalidates, freezes, drops, drops)
	if (answer == forbids || answer == breaks) && oneIn(r, 3) {
		return refusal{answer, anything}
	}
	return refusal{answer, pick(r, theImages, theImages, theImages, theResources, theResources, theLabel, theTolerations)}
}

func (f refusal) String() string {
	if f.answer == accepts {
		return "accepts all"
	}
	return string(f.answer) + " on a change of " + string(f.part)
}

func (a answer) err() error {
	pod, spec := schema.GroupKind{Kind: "Pod"}, field.NewPath("spec")
	switch a {
	case forbids:
		return apierrors.NewForbidden(corev1.Resource("pods"), podName, errors.New("denied"))
	case breaks:
		return apierrors.NewInternalError(errors.New("failed calling webhook"))
	case invalidates:
		return apierrors.NewInvalid(pod, podName, field.ErrorList{field.Invalid(spec, "", "must be another value")})
	case freezes:
		return apierrors.NewInvalid(pod, podName, field.ErrorList{field.Forbidden(spec, "pod updates may not change this field")})
	}
	return nil
}

// stall is the reason that a result has to give while the server answers so.
func (a answer) stall() inplace.Reason {
	return map[answer]inplace.Reason{
		forbids: inplace.ReasonWriteDenied, breaks: inplace.ReasonWriteDenied,
		invalidates: inplace.ReasonInvalid, drops: inplace.ReasonChangeDropped,
	}[a]
}

// undo gives the part its old value, and reports whether it had another.
func (w *world) undo(p part, pod, old *corev1.Pod) (changed bool) {
	for _, name := range w.containers() {
		switch c, was := specOf(pod, name), specOf(old, name); {
		case p == theImages && c.Image != was.Image:
			c.Image, changed = was.Image, true
		case p == theResources && !sameResources(c.Resources, was.Resources):
			c.Resources, changed = was.Resources, true
		}
	}
	switch label := old.Labels["label"]; {
	case p == theLabel && pod.Labels["label"] != label:
		if pod.Labels["label"], changed = label, true; label == "" {
			delete(pod.Labels, "label")
		}
	case p == theTolerations && toleratedFor(pod) != toleratedFor(old):
		pod.Spec.Tolerations, changed = old.Spec.Tolerations, true
	}
	return changed || p == anything
}

func (w *world) admit(a fake.Admission) error {
	if a.Old == nil && a.Pod.Name == podName && w.inject {
		a.Pod.Spec.Containers = append([]corev1.Container{{Name: "injected", Image: repository + "v3"}}, a.Pod.Spec.Containers...)
	}
	for _, list := range [][]corev1.Container{a.Pod.Spec.InitContainers, a.Pod.Spec.Containers} {
		for i := range list {
			list[i].Image = w.admitted(list[i].Image)
		}
	}
	if a.Pod.Name != podName && len(a.Pod.OwnerReferences) > 0 {
		w.notePull(a.Pod.Name)
	}
	// A write for an older version goes on to meet its conflict.
	if a.Pod.Name != podName || a.Old == nil || a.Pod.ResourceVersion != a.Old.ResourceVersion {
		return nil
	}
	if err := w.refuse(a); err != nil || a.Request.DryRun {
		return err
	}
	// From 1.36 the server goes on to refuse a size that the pod's node can never fit.
	if !w.resizesNewer() || a.Pod.Spec.NodeName == "" || specOf(a.Pod, "a").Resources.Requests.Cpu().String() != infeasibleCPU ||
		sameResources(specOf(a.Pod, "a").Resources, specOf(a.Old, "a").Resources) {
		w.noteWrite(a.Pod, a.Old)
	}
	return nil
}

func (w *world) refuse(a fake.Admission) error {
	if w.refusal.answer == accepts || !w.undo(w.refusal.part, a.Pod, a.Old) {
		return nil
	}
	c := w.calls[len(w.calls)-1]
	if c.refused = true; w.refusal.answer == freezes {
		w.history.refusedInPlace = append(w.history.refusedInPlace, w.target(c.revision, c.owner))
	}
	return w.refusal.answer.err()
}

func (w *world) noteWrite(pod, old *corev1.Pod) {
	ran := slices.ContainsFunc(w.containers(), func(name string) bool { return w.truth(name).PodUID == pod.UID })
	if !ran && w.tooBig(specOf(pod, "a").Resources.Requests.Cpu().String()) {
		w.history.outgrewNode = true
	}
	w.checkRestartWasLet(pod, old)
	if w.checksummed && pod.Annotations["annotation"] != old.Annotations["annotation"] {
		w.history.outdated = slices.Collect(maps.Keys(w.started))
	}
	w.noteEnvWrite(pod, old)
	w.noteRaise(pod, old)
	if w.hasSlowImage(old) {
		w.node.slowImageLeft = w.clock.Now()
	}
}

func (w *world) admitted(image string) string {
	if w.rewrite && !strings.HasPrefix(image, mirror) {
		return mirror + image
	}
	return image
}

func sameResources(a, b corev1.ResourceRequirements) bool {
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) && maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
}
