package apiserver

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/stored"
)

// validateClaimUpdate lets a bound claim grow and little else.
func (s *Server) validateClaimUpdate(c *call, oldObject, nextObject *object) (field.ErrorList, error) {
	old, oldErr := stored.Decode[corev1.PersistentVolumeClaim](oldObject.Doc)
	next, err := stored.Decode[corev1.PersistentVolumeClaim](nextObject.Doc)
	if err := errors.Join(oldErr, err); err != nil {
		return nil, c.undecodable(err)
	}
	bound := old.Status.Phase == corev1.ClaimBound
	size := next.Spec.Resources.Requests.Storage()
	change := size.Cmp(*old.Spec.Resources.Requests.Storage())
	if change > 0 && bound && !s.canExpand(ptr.Deref(old.Spec.StorageClassName, "")) {
		return nil, apierrors.NewForbidden(c.kind.resource(), c.Name, errors.New(
			"only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize"))
	}

	allowed := old.Spec.DeepCopy()
	if allowed.VolumeName == "" {
		allowed.VolumeName = next.Spec.VolumeName
	}
	if allowed.StorageClassName == nil {
		allowed.StorageClassName = next.Spec.StorageClassName
	}
	if bound {
		allowed.VolumeAttributesClassName = next.Spec.VolumeAttributesClassName
		if allowed.Resources.Requests != nil {
			allowed.Resources.Requests[corev1.ResourceStorage] = *size
		}
	}
	var problems field.ErrorList
	if !equality.Semantic.DeepEqual(allowed, &next.Spec) {
		problems = append(problems, field.Forbidden(field.NewPath("spec"), "spec is immutable after creation except resources.requests for bound claims"))
	}
	sizePath := field.NewPath("spec", "resources", "requests", "storage")
	switch {
	case change < 0 && s.release.Minor < 32:
		problems = append(problems, field.Forbidden(sizePath, "field can not be less than previous value"))
	case change < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0:
		problems = append(problems, field.Forbidden(sizePath, "field can not be less than status.capacity"))
	}
	return problems, nil
}

func (s *Server) canExpand(className string) bool {
	class := s.store.get(objectKey{kind: s.kinds.find(storagev1.SchemeGroupVersion, "storageclasses"), name: className})
	return class != nil && class.Doc["allowVolumeExpansion"] == true
}
