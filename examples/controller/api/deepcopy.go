package api

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// DeepCopy returns a copy that shares nothing with s.
func (s *PodSet) DeepCopy() *PodSet {
	out := *s
	out.ObjectMeta = *s.ObjectMeta.DeepCopy()
	s.Spec.Template.DeepCopyInto(&out.Spec.Template)
	out.Spec.ClaimTemplates = slices.Clone(s.Spec.ClaimTemplates)
	for i := range s.Spec.ClaimTemplates {
		s.Spec.ClaimTemplates[i].DeepCopyInto(&out.Spec.ClaimTemplates[i])
	}
	if s.Spec.MaxUnavailable != nil {
		out.Spec.MaxUnavailable = ptr.To(*s.Spec.MaxUnavailable)
	}
	out.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (s *PodSet) DeepCopyObject() runtime.Object { return s.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *PodSetList) DeepCopyObject() runtime.Object {
	out := &PodSetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return out
}
