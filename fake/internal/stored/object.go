package stored

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is one state of an object. Once stored it never changes, so states share their parts.
type Object struct {
	// Doc is the whole object. While a write is prepared, Meta overrides its metadata.
	Doc  Document
	Meta metav1.ObjectMeta
	// Spec and Status are the typed view of a pod's Doc, and nil for other kinds.
	Spec   *corev1.PodSpec
	Status *corev1.PodStatus
	// PodLevel is the typed view of spec.resources, which the oldest Go types lack. It is nil if that is absent.
	PodLevel *corev1.ResourceRequirements
}

// SyncMetadata writes Meta into Doc.
func (o *Object) SyncMetadata() error {
	metadata, err := Encode(&o.Meta, nil)
	o.Doc = o.Doc.With("metadata", metadata.Plain())
	return err
}

// KeepUserMetadata undoes the metadata changes that a subresource ignores.
func (o *Object) KeepUserMetadata(old *Object) {
	uid, managed := o.Meta.UID, o.Meta.ManagedFields
	o.Meta = old.Meta
	o.Meta.UID, o.Meta.ManagedFields = uid, managed
}

// ShareSpec gives the pod another's spec, without a copy.
func (o *Object) ShareSpec(from *Object) {
	o.Spec, o.PodLevel, o.Doc = from.Spec, from.PodLevel, o.Doc.With("spec", from.Doc["spec"])
}

// SetSpec stores spec, with the fields of unknown that the Go types lack.
func (o *Object) SetSpec(spec *corev1.PodSpec, unknown Document) error {
	doc, err := Encode(spec, unknown)
	o.Spec, o.Doc = spec, o.Doc.With("spec", doc.Plain())
	return err
}

// SetPodLevel stores spec.resources, or removes it for nil.
func (o *Object) SetPodLevel(resources *corev1.ResourceRequirements) (err error) {
	if resources == nil && o.PodLevel == nil {
		return nil
	}
	spec := o.Doc.Child("spec").With("resources", nil)
	if resources != nil {
		doc, err := Encode(resources, nil)
		if err != nil {
			return err
		}
		spec["resources"] = doc.Plain()
	}
	o.PodLevel, o.Doc = resources, o.Doc.With("spec", spec.Plain())
	o.Spec, err = Decode[corev1.PodSpec](spec)
	return err
}

// SetStatus is like SetSpec.
func (o *Object) SetStatus(status *corev1.PodStatus, unknown Document) error {
	doc, err := Encode(status, unknown)
	o.Status, o.Doc = status, o.Doc.With("status", doc.Plain())
	return err
}

// SetStatusDocument stores a status that is given as JSON.
func (o *Object) SetStatusDocument(doc Document) (err error) {
	o.Doc = o.Doc.With("status", doc.Plain())
	o.Status, err = Decode[corev1.PodStatus](doc)
	return err
}
