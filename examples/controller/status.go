package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
)

// writeStatus compares with what it last wrote, because the cached set may not show that yet.
func (r *reconciler) writeStatus(ctx context.Context, ro *rollout) error {
	status := ro.status()
	if equality.Semantic.DeepEqual(status, ro.written) {
		return nil
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": ro.set.UID},
		{"op": "add", "path": "/status", "value": status},
	})
	if err != nil {
		return err
	}
	set := &api.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: ro.set.Namespace, Name: ro.set.Name}}
	if err := r.client.Status().Patch(ctx, set, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		// The write may have landed all the same, so the next one is not to be skipped.
		ro.written.Replicas = -1
		return client.IgnoreNotFound(fmt.Errorf("writing the status: %w", err))
	}
	if ro.invalid != nil && status.ObservedGeneration != ro.written.ObservedGeneration {
		r.events.Eventf(ro.set, nil, corev1.EventTypeWarning, string(reasonInvalidSpec), "Refused", "%s", shorten(ro.invalid.Error()))
	}
	ro.written = status
	return nil
}

func (ro *rollout) status() api.Status {
	status := api.Status{ObservedGeneration: ro.set.Generation, LastRecreation: ro.lastRecreation, Conditions: slices.Clone(ro.written.Conditions)}
	var worst *member
	for _, m := range ro.members {
		if m.pod != nil {
			status.Replicas++
		}
		if m.available {
			status.AvailableReplicas++
		}
		if m.status.Phase == inplace.Done {
			status.UpdatedReplicas++
		}
		if worst == nil || m.trouble() > worst.trouble() {
			worst = m
		}
	}
	condition := metav1.Condition{Type: api.Updated, Status: metav1.ConditionFalse, ObservedGeneration: ro.set.Generation}
	switch {
	case ro.invalid != nil:
		condition.Reason, condition.Message = string(reasonInvalidSpec), shorten(ro.invalid.Error())
	case worst == nil || worst.trouble() == 0:
		condition.Status, condition.Reason = metav1.ConditionTrue, string(inplace.Done)
	case worst.status.Phase == inplace.Done:
		condition.Reason, condition.Message = "PodUnavailable", "pod "+worst.name+" has the spec, but is not available"
	default:
		condition.Reason, condition.Message = string(worst.status.Reason), shorten("pod "+worst.name+": "+worst.status.String())
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}

// trouble ranks members by how well they explain an unfinished rollout.
func (m *member) trouble() int {
	switch {
	case m.status.Phase == inplace.Stalled || m.status.Phase == inplace.BlockedByPolicy:
		return 4
	case m.held():
		return 1
	case m.status.Phase != inplace.Done:
		return 3
	case !m.available:
		return 2
	}
	return 0
}
