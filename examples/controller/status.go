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
	"github.com/podupdate/podupdate/examples/internal/operator"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// writeStatus compares with what it last wrote, because the cached set may not show that yet.
func (r *reconciler) writeStatus(ctx context.Context, ro *rollout, result workload.Result) error {
	status := ro.status(result)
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
		r.events.Eventf(ro.set, nil, corev1.EventTypeWarning, string(reasonInvalidSpec), "Refused", "%s", operator.Shorten(ro.invalid.Error()))
	}
	ro.written = status
	return nil
}

func (ro *rollout) status(result workload.Result) api.Status {
	status := api.Status{
		ObservedGeneration: ro.set.Generation, LastRecreation: ro.lastRecreation, Conditions: slices.Clone(ro.written.Conditions),
		Replicas: int32(result.Pods), AvailableReplicas: int32(result.Available), UpdatedReplicas: int32(result.Updated),
	}
	condition := metav1.Condition{Type: api.Updated, Status: metav1.ConditionFalse, ObservedGeneration: ro.set.Generation}
	switch {
	case ro.invalid != nil:
		condition.Reason, condition.Message = string(reasonInvalidSpec), operator.Shorten(ro.invalid.Error())
	case result.Phase == inplace.Done:
		condition.Status, condition.Reason = metav1.ConditionTrue, string(inplace.Done)
	default:
		condition.Reason, condition.Message = string(result.Reason), operator.Shorten(result.String())
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return status
}
