package storage

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// checkAttributesClass judges a bound claim, and returns the class name to patch in, if any. A
// template that leaves the field out accepts whichever class the claim has, unless the driver has
// rejected it and none was ever applied: reverting the template must cancel that request.
func checkAttributesClass(r report, claim *corev1.PersistentVolumeClaim, want *string, cluster Cluster) (*string, error) {
	have := ptr.Deref(claim.Spec.VolumeAttributesClassName, "")
	applied := ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, "")

	if want == nil {
		if have == "" || applied != "" || !isRejected(claim, have) || !cluster.isKnownToReach(kuberules.AttributesClasses) {
			return nil, nil
		}
		want = ptr.To("")
	}
	switch {
	case *want == have:
		if have != "" && have != applied {
			reportAttributesChange(r, claim, have)
		}
		return nil, nil
	case *want == "" && applied != "":
		reportAttributesRemoved(r, applied)
		return nil, nil
	case *want == "":
		allowed, err := cluster.reaches(kuberules.AttributesClasses, "an attributes class can be withdrawn")
		if err != nil {
			return nil, err
		}
		if !allowed {
			reportAttributesRemoved(r, have)
			return nil, nil
		}
	case have == "" && !cluster.AttributesClassGate:
		// With the gate off the server answers 200 and drops the field, so the patch would be
		// sent for ever.
		supported, err := cluster.reaches(kuberules.AttributesClasses, "a claim can have an attributes class")
		if err != nil {
			return nil, err
		}
		if !supported {
			r.addf(AttributesClassUnsupported, "attributes class %q needs Kubernetes 1.%d or the VolumeAttributesClass gate", *want, kuberules.AttributesClasses)
			return nil, nil
		}
	}
	reportAttributesChanged(r, have, *want)
	return want, nil
}

func reportAttributesChanged(r report, from, to string) {
	r.addf(AttributesClassChanged, "the attributes class is to change from %q to %q", from, to)
}

func reportAttributesRemoved(r report, class string) {
	r.addf(AttributesClassRemoved, "attributes class %q can be replaced but not removed", class)
}

func isRejected(claim *corev1.PersistentVolumeClaim, class string) bool {
	status := claim.Status.ModifyVolumeStatus
	return status != nil && status.TargetVolumeAttributesClassName == class && status.Status == corev1.PersistentVolumeClaimModifyVolumeInfeasible
}

func reportAttributesChange(r report, claim *corev1.PersistentVolumeClaim, class string) {
	cause := conditionMessage(claim, "ModifyVolumeError")
	if isRejected(claim, class) {
		r.addf(AttributesChangeFailed, "the driver has rejected attributes class %q%s", class, cause)
		return
	}
	r.addf(AttributesChangeInProgress, "the volume has yet to take on attributes class %q%s", class, cause)
}
