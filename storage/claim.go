package storage

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// claimPatch is the body of a [Patch].
type claimPatch struct {
	Metadata struct {
		UID             types.UID         `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec claimChange `json:"spec"`
}

type claimChange struct {
	Resources       *corev1.VolumeResourceRequirements `json:"resources,omitempty"`
	AttributesClass *string                            `json:"volumeAttributesClassName,omitempty"`
}

func checkClaim(r report, template, claim *corev1.PersistentVolumeClaim, workload Workload, cluster Cluster) error {
	want, err := wantedSize(template)
	switch {
	case err != nil:
		return err
	case claim == nil:
		r.addf(ClaimMissing, "claim %s does not exist yet", r.claim)
		return nil
	case claim.DeletionTimestamp != nil:
		r.addf(ClaimTerminating, "claim %s is being deleted, and stays until no pod uses it", r.claim)
		return nil
	}
	if err := checkRange(claim); err != nil {
		return err
	}
	compareImmutable(r, claim, template)

	var patch claimPatch
	if workload.CopyMetadata {
		patch.Metadata.Labels, patch.Metadata.Annotations = checkMetadata(r, claim, template)
	}
	if workload.AcceptGrown {
		want = allowingGrowth(claim, want)
	}
	if claim.Status.Phase != corev1.ClaimBound {
		checkUnbound(r, claim, want)
	} else if patch.Spec, err = checkBound(r, claim, want, template.Spec.VolumeAttributesClassName, cluster); err != nil {
		return err
	}
	if patch.Spec == (claimChange{}) && len(patch.Metadata.Labels)+len(patch.Metadata.Annotations) == 0 {
		return nil
	}
	patch.Metadata.UID, patch.Metadata.ResourceVersion = claim.UID, claim.ResourceVersion
	data, err := json.Marshal(patch)
	if err != nil {
		return fmt.Errorf("encode the patch for claim %s: %w", claim.Name, err)
	}
	r.result.Patches = append(r.result.Patches, Patch{Namespace: claim.Namespace, Name: claim.Name, Type: types.MergePatchType, Data: data})
	return nil
}

func checkBound(r report, claim *corev1.PersistentVolumeClaim, size *resource.Quantity, class *string, cluster Cluster) (change claimChange, err error) {
	if size != nil {
		if change.Resources, err = checkSize(r, claim, size, cluster); err != nil {
			return change, err
		}
	}
	change.AttributesClass, err = checkAttributesClass(r, claim, class, cluster)
	return change, err
}

// compareImmutable reports what no patch can change. It passes over selector, volumeName and the
// data sources, which only say how a new claim finds or fills its volume.
func compareImmutable(r report, have, want *corev1.PersistentVolumeClaim) {
	// A template that names no class takes whichever was the default.
	if wanted := classOf(want); wanted != nil && *wanted != ptr.Deref(classOf(have), "") {
		if had := classOf(have); had != nil {
			r.addf(ClassChanged, "the storage class cannot change from %q to %q", *had, *wanted)
		} else {
			r.addf(ClassChanged, "the storage class was left to the default and cannot change to %q", *wanted)
		}
	}
	if had, wanted := sets.New(have.Spec.AccessModes...), sets.New(want.Spec.AccessModes...); !had.Equal(wanted) {
		r.addf(AccessModesChanged, "the access modes cannot change from %v to %v", sets.List(had), sets.List(wanted))
	}
	if had, wanted := modeOf(have), modeOf(want); had != wanted {
		r.addf(VolumeModeChanged, "the volume mode cannot change from %s to %s", had, wanted)
	}
}

// classOf prefers the old annotation to the field, as Kubernetes does.
func classOf(claim *corev1.PersistentVolumeClaim) *string {
	if name, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return &name
	}
	return claim.Spec.StorageClassName
}

func modeOf(claim *corev1.PersistentVolumeClaim) corev1.PersistentVolumeMode {
	return ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
}
