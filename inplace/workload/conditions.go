package workload

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
)

// SetConditions puts the result into the status of the caller's own kind, as the conditions Ready, Reconciling
// and Stalled. Exactly one is True. kstatus reads them, and so do Helm and Flux, if the caller also sets
// status.observedGeneration. generation is the object's, and err the one that came with the result. Of errors
// only [ErrInvalid] is a stall, as any other is tried again.
func (r Result) SetConditions(conditions *[]metav1.Condition, generation int64, err error) {
	holds, reason, message := "Reconciling", cmp.Or(r.Reason, ReasonError), r.String()
	switch {
	case errors.Is(err, ErrInvalid):
		holds, reason, message = "Stalled", "Invalid", err.Error()
	case r.Phase == inplace.Done:
		holds, reason, message = "Ready", "RolledOut", fmt.Sprintf("%d of %d pods are updated", r.Updated, r.Pods)
	case r.Phase == inplace.Stalled, r.Phase == inplace.NeedsRecreate, r.Phase == inplace.BlockedByPolicy:
		holds = "Stalled"
	case r.Phase == "" && err != nil:
		message = err.Error()
	}
	for _, name := range []string{"Ready", "Reconciling", "Stalled"} {
		status := metav1.ConditionFalse
		if name == holds {
			status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(conditions, metav1.Condition{Type: name, Status: status, ObservedGeneration: generation, Reason: string(reason), Message: message})
	}
}
