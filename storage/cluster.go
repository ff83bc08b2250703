package storage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Cluster is what the caller knows of the live cluster. Every field is optional.
type Cluster struct {
	// Claims must hold the pod's claims, and may hold others. If it is nil, only the pod's volumes
	// are checked.
	Claims *corev1.PersistentVolumeClaimList
	// Classes holds the storage classes. If it is nil, a claim's class is taken to be expandable,
	// and the API server refuses the patch if it is not.
	Classes *storagev1.StorageClassList
	// Version is the API server's. Without it, lowering an unfinished expansion is an error, and so
	// is giving a claim its first attributes class or taking one away.
	Version *version.Version
	// AttributesClassGate says that a server before 1.34 has the VolumeAttributesClass gate on.
	AttributesClassGate bool
}

func (c Cluster) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return find(c.Claims.Items, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Name == name && claim.Namespace == namespace
	})
}

// whyNoExpansion returns "" if the class may expand its claims.
func (c Cluster) whyNoExpansion(name string) string {
	if name == "" {
		return "the claim has no storage class"
	}
	if c.Classes == nil {
		return ""
	}
	switch class := find(c.Classes.Items, func(class *storagev1.StorageClass) bool { return class.Name == name }); {
	case class == nil:
		return fmt.Sprintf("storage class %q does not exist", name)
	case class.AllowVolumeExpansion == nil || !*class.AllowVolumeExpansion:
		return fmt.Sprintf("storage class %q does not set allowVolumeExpansion", name)
	}
	return ""
}

func (c Cluster) reaches(minor kuberules.Minor, question string) (bool, error) {
	if c.Version == nil || len(c.Version.Components()) < 2 {
		return false, fmt.Errorf("whether %s depends on the API server's version: supply Cluster.Version", question)
	}
	return minor.In(c.Version), nil
}

func (c Cluster) isKnownToReach(minor kuberules.Minor) bool {
	reaches, err := c.reaches(minor, "")
	return err == nil && reaches
}
