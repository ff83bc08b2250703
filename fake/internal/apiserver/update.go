package apiserver

import (
	"net/http"
	"reflect"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/podrules"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// update serves PUT and PATCH.
func (s *Server) update(c *call) (response, error) {
	old := s.store.get(c.key())
	if old == nil {
		if c.PatchType != types.ApplyPatchType || c.Subresource != "" {
			return response{}, c.notFound()
		}
		return s.createByApply(c)
	}
	doc, err := s.proposal(c, old)
	if err != nil {
		return response{}, err
	}
	next, err := c.readObject(doc, old)
	if err != nil {
		return response{}, err
	}
	if err := c.checkVersion(old, next); err != nil {
		return response{}, err
	}
	var problems field.ErrorList
	if c.kind.isPod() {
		problems, err = s.preparePodUpdate(c, old, next)
	} else {
		problems, err = s.prepareOtherUpdate(c, old, next)
	}
	if err != nil {
		return response{}, err
	}
	if err := c.invalid(append(keepSystemFields(old, next), problems...)); err != nil {
		return response{}, err
	}
	if c.Subresource == subResize {
		if err := podrules.AdmitResize(s.release, &old.Object, &next.Object, s.node(next.Spec.NodeName)); err != nil {
			return response{}, err
		}
	}
	return s.commitUpdate(c, old, next)
}

func (c *call) checkVersion(old, next *object) error {
	m := &next.Meta
	switch {
	case c.Verb == verbUpdate && m.UID != "" && m.UID != old.Meta.UID:
		return c.conflict("Precondition failed: UID in precondition: %v, UID in object meta: %v", m.UID, old.Meta.UID)
	case m.ResourceVersion == "" && !c.kind.isBuiltIn():
		return c.invalid(field.ErrorList{field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update")})
	case m.ResourceVersion != "" && m.ResourceVersion != old.Meta.ResourceVersion:
		return c.conflict("the object has been modified; please apply your changes to the latest version and try again")
	}
	return nil
}

// keepSystemFields restores the metadata that the server owns, and validates the rest.
func keepSystemFields(old, next *object) field.ErrorList {
	m := &next.Meta
	m.ResourceVersion, m.CreationTimestamp = old.Meta.ResourceVersion, old.Meta.CreationTimestamp
	if m.UID == "" {
		m.UID = old.Meta.UID
	}
	if old.Meta.DeletionTimestamp != nil {
		m.DeletionTimestamp = old.Meta.DeletionTimestamp
	}
	if m.DeletionGracePeriodSeconds == nil {
		m.DeletionGracePeriodSeconds = old.Meta.DeletionGracePeriodSeconds
	}
	if reflect.DeepEqual(m, &old.Meta) {
		return nil
	}
	path := field.NewPath("metadata")
	return append(validation.ValidateObjectMetaUpdate(m, &old.Meta, path), validation.ValidateFinalizers(m.Finalizers, path.Child("finalizers"))...)
}

func (s *Server) commitUpdate(c *call, old, next *object) (response, error) {
	if err := c.trackUpdate(old, next); err != nil {
		return response{}, err
	}
	if reflect.DeepEqual(&next.Meta, &old.Meta) {
		next.Doc = next.Doc.With("metadata", old.Doc["metadata"])
	} else if err := next.SyncMetadata(); err != nil {
		return response{}, err
	}
	if stored.Same(next.Doc, old.Doc) {
		return c.respond(http.StatusOK, old.revision.encodings)
	}
	return s.commit(c, http.StatusOK, old, next, next.isReleased())
}

// isReleased reports whether nothing holds back the object's deletion any more.
func (o *object) isReleased() bool {
	return o.Meta.DeletionTimestamp != nil && len(o.Meta.Finalizers) == 0 && ptr.Deref(o.Meta.DeletionGracePeriodSeconds, 0) == 0
}

func prepareOtherCreate(c *call, next *object) {
	if c.kind.isClaim() {
		next.Doc = next.Doc.With("status", map[string]any{"phase": "Pending"})
	}
	if c.kind.hasGeneration() {
		next.Meta.Generation = 1
	}
}

func (s *Server) prepareOtherUpdate(c *call, old, next *object) (field.ErrorList, error) {
	next.Meta.Generation = old.Meta.Generation
	if c.Subresource == subStatus {
		next.Doc = old.Doc.With("status", next.Doc["status"])
		next.KeepUserMetadata(&old.Object)
		return nil, nil
	}
	if c.kind.Status {
		next.Doc = next.Doc.With("status", old.Doc["status"])
	}
	if c.kind.hasGeneration() && !stored.Same(next.Doc.With("metadata", nil), old.Doc.With("metadata", nil)) {
		next.Meta.Generation++
	}
	if c.kind.isClaim() {
		return s.validateClaimUpdate(c, old, next)
	}
	return nil, nil
}
