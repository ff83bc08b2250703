package storage

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/quantity"
)

// checkRange keeps absurd sizes away from comparisons, which would take minutes over them.
func checkRange(claim *corev1.PersistentVolumeClaim) error {
	for _, list := range []corev1.ResourceList{claim.Spec.Resources.Requests, claim.Status.Capacity, claim.Status.AllocatedResources} {
		if err := quantity.Check(list[corev1.ResourceStorage]); err != nil {
			return fmt.Errorf("the size of %s: %w", claim.Name, err)
		}
	}
	return nil
}

func wantedSize(template *corev1.PersistentVolumeClaim) (*resource.Quantity, error) {
	size := template.Spec.Resources.Requests.Storage()
	if size.Sign() <= 0 {
		return nil, errors.New("spec.resources.requests.storage must be greater than zero")
	}
	return size, nil
}

// allowingGrowth returns the size to hold a claim against if others may grow it. That is nil for a
// bound claim that has all that the template asks for: any further expansion is not ours.
func allowingGrowth(claim *corev1.PersistentVolumeClaim, want *resource.Quantity) *resource.Quantity {
	request := claim.Spec.Resources.Requests.Storage()
	switch {
	case request.Cmp(*want) <= 0:
		return want
	case claim.Status.Phase != corev1.ClaimBound:
		return request
	case claim.Status.Capacity.Storage().Cmp(*want) >= 0:
		return nil
	case expansionFailed(claim):
		// The template's smaller size may yet be had.
		return want
	}
	return request
}

func reportLowered(r report, from, to *resource.Quantity) {
	r.addf(SizeLowered, "the size cannot shrink from %s to %s", from, to)
}

func reportRaised(r report, from, to *resource.Quantity, whyNot string) {
	if whyNot != "" {
		r.addf(ClassCannotExpand, "the size cannot grow from %s to %s: %s", from, to, whyNot)
		return
	}
	r.addf(SizeRaised, "the size is to grow from %s to %s", from, to)
}

func checkUnbound(r report, claim *corev1.PersistentVolumeClaim, want *resource.Quantity) {
	if claim.Status.Phase == corev1.ClaimLost {
		r.addf(ClaimLost, "claim %s has lost its volume %s", claim.Name, claim.Spec.VolumeName)
	} else {
		r.addf(ClaimNotBound, "claim %s is not bound yet", claim.Name)
	}
	// Once bound, it will hold at least what it requests.
	if request := claim.Spec.Resources.Requests.Storage(); want.Cmp(*request) < 0 {
		reportLowered(r, request, want)
	}
}

// checkSize judges a bound claim, and returns the resources to patch in, if any.
func checkSize(r report, claim *corev1.PersistentVolumeClaim, want *resource.Quantity, cluster Cluster) (*corev1.VolumeResourceRequirements, error) {
	request, capacity := claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage()
	change := &corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *want}}
	exceedsCapacity := want.Cmp(*capacity) > 0

	switch order := want.Cmp(*request); {
	case order < 0 && !exceedsCapacity:
		reportLowered(r, request, want)
	case order < 0:
		allowed, err := cluster.reaches(kuberules.ExpansionCanBeLowered, "an unfinished expansion can be lowered")
		if err != nil {
			return nil, err
		}
		if allowed {
			r.addf(ExpansionLowered, "the unfinished expansion to %s is to stop at %s", request, want)
			return change, nil
		}
		r.addf(SizeLowered, "the unfinished expansion to %s cannot be lowered to %s before Kubernetes 1.%d", request, want, kuberules.ExpansionCanBeLowered)
	case !exceedsCapacity:
		// Volumes are often larger than requested, and then a raised size needs nothing.
	case order == 0:
		reportExpansion(r, claim)
	default:
		why := cluster.whyNoExpansion(ptr.Deref(classOf(claim), ""))
		reportRaised(r, request, want, why)
		if why == "" {
			return change, nil
		}
	}
	return nil, nil
}

func expansionFailed(claim *corev1.PersistentVolumeClaim) bool {
	// The states are spelled out because 1.31 renamed Failed to Infeasible, constants included.
	switch claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage] {
	case "NodeResizeFailed", "NodeResizeInfeasible":
		return true
	case "ControllerResizeFailed", "ControllerResizeInfeasible":
		// After the request changes, the controller's verdict on the last one shows until it tries again.
		tried := claim.Status.AllocatedResources.Storage()
		return tried.IsZero() || tried.Equal(*claim.Spec.Resources.Requests.Storage())
	}
	return false
}

// reportExpansion says how far a claim that holds less than it requests has come.
func reportExpansion(r report, claim *corev1.PersistentVolumeClaim) {
	request := claim.Spec.Resources.Requests.Storage()
	state := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
	cause := conditionMessage(claim, "ControllerResizeError", "NodeResizeError")
	switch {
	case expansionFailed(claim):
		r.addf(ExpansionFailed, "the expansion to %s has failed with %s%s", request, state, cause)
	case state == corev1.PersistentVolumeClaimNodeResizePending,
		trueCondition(claim, corev1.PersistentVolumeClaimFileSystemResizePending) != nil:
		r.addf(FileSystemResizePending, "the node has yet to grow the file system to %s%s", request, cause)
	default:
		r.addf(ExpansionInProgress, "the volume is growing from %s to %s%s", claim.Status.Capacity.Storage(), request, cause)
	}
}

func trueCondition(claim *corev1.PersistentVolumeClaim, conditionType corev1.PersistentVolumeClaimConditionType) *corev1.PersistentVolumeClaimCondition {
	return find(claim.Status.Conditions, func(c *corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}

// conditionMessage returns the driver's own words as the end of a sentence, or "".
func conditionMessage(claim *corev1.PersistentVolumeClaim, conditionTypes ...corev1.PersistentVolumeClaimConditionType) string {
	for _, conditionType := range conditionTypes {
		if c := trueCondition(claim, conditionType); c != nil && c.Message != "" {
			return ": " + c.Message
		}
	}
	return ""
}
