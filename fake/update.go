package fake

import (
	"net/http"
	"reflect"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// update serves PUT and PATCH.
func (s *server) update(c *call) (response, error) {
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
	return s.commitUpdate(c, old, next)
}

func (c *call) checkVersion(old, next *object) error {
	m := &next.meta
	switch {
	case c.Verb == verbUpdate && m.UID != "" && m.UID != old.meta.UID:
		return c.conflict("Precondition failed: UID in precondition: %v, UID in object meta: %v", m.UID, old.meta.UID)
	case m.ResourceVersion == "" && !c.kind.isBuiltIn():
		return c.invalid(field.ErrorList{field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update")})
	case m.ResourceVersion != "" && m.ResourceVersion != old.meta.ResourceVersion:
		return c.conflict("the object has been modified; please apply your changes to the latest version and try again")
	}
	return nil
}

// keepSystemFields restores the metadata that the server owns, and validates the rest.
func keepSystemFields(old, next *object) field.ErrorList {
	m := &next.meta
	m.ResourceVersion, m.CreationTimestamp = old.meta.ResourceVersion, old.meta.CreationTimestamp
	if m.UID == "" {
		m.UID = old.meta.UID
	}
	if old.meta.DeletionTimestamp != nil {
		m.DeletionTimestamp = old.meta.DeletionTimestamp
	}
	if m.DeletionGracePeriodSeconds == nil {
		m.DeletionGracePeriodSeconds = old.meta.DeletionGracePeriodSeconds
	}
	if reflect.DeepEqual(m, &old.meta) {
		return nil
	}
	path := field.NewPath("metadata")
	return append(validation.ValidateObjectMetaUpdate(m, &old.meta, path), validation.ValidateFinalizers(m.Finalizers, path.Child("finalizers"))...)
}

func (s *server) commitUpdate(c *call, old, next *object) (response, error) {
	if err := c.trackUpdate(old, next); err != nil {
		return response{}, err
	}
	if reflect.DeepEqual(&next.meta, &old.meta) {
		next.doc = next.doc.with("metadata", old.doc["metadata"])
	} else if err := next.syncMetadata(); err != nil {
		return response{}, err
	}
	if same(next.doc, old.doc) {
		return c.respond(http.StatusOK, old.revision.json)
	}
	return s.commit(c, http.StatusOK, old, next, next.isReleased())
}

// isReleased reports whether nothing holds back the object's deletion any more.
func (o *object) isReleased() bool {
	return o.meta.DeletionTimestamp != nil && len(o.meta.Finalizers) == 0 && ptr.Deref(o.meta.DeletionGracePeriodSeconds, 0) == 0
}

// keepUserMetadata undoes the metadata changes that a subresource ignores.
func keepUserMetadata(old, next *object) {
	uid, managed := next.meta.UID, next.meta.ManagedFields
	next.meta = old.meta
	next.meta.UID, next.meta.ManagedFields = uid, managed
}

func prepareOtherCreate(c *call, next *object) {
	if c.kind.isClaim() {
		next.doc = next.doc.with("status", map[string]any{"phase": "Pending"})
	}
	if c.kind.hasGeneration() {
		next.meta.Generation = 1
	}
}

func (s *server) prepareOtherUpdate(c *call, old, next *object) (field.ErrorList, error) {
	next.meta.Generation = old.meta.Generation
	if c.Subresource == subStatus {
		next.doc = old.doc.with("status", next.doc["status"])
		keepUserMetadata(old, next)
		return nil, nil
	}
	if c.kind.Status {
		next.doc = next.doc.with("status", old.doc["status"])
	}
	if c.kind.hasGeneration() && !same(next.doc.with("metadata", nil), old.doc.with("metadata", nil)) {
		next.meta.Generation++
	}
	if c.kind.isClaim() {
		return s.validateClaimUpdate(c, old, next)
	}
	return nil, nil
}
