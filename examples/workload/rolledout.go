package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const rolledOut = "RolledOut"

// publish keeps a condition on the set for kubectl wait. A set's conditions have no observedGeneration, and
// a partition in an annotation moves no generation, so its message names both.
func (r *reconciler) publish(ctx context.Context, set client.Object, partition int, done bool) error {
	status, message := corev1.ConditionTrue, fmt.Sprint("generation ", set.GetGeneration())
	if partition > 0 {
		message += fmt.Sprint(", partition ", partition)
	}
	if had := rolledOutMessage(set); had == message || had == "" && !done {
		return nil
	} else if !done {
		status, message = corev1.ConditionFalse, ""
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[{"type":%q,"status":%q,"message":%q,"lastTransitionTime":%q}]}}`,
		set.GetUID(), rolledOut, status, message, time.Now().UTC().Format(time.RFC3339))
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, set, client.RawPatch(types.StrategicMergePatchType, patch)))
}

func rolledOutMessage(set client.Object) string {
	switch set := set.(type) {
	case *appsv1.StatefulSet:
		for _, c := range set.Status.Conditions {
			if c.Type == rolledOut {
				return c.Message
			}
		}
	case *appsv1.DaemonSet:
		for _, c := range set.Status.Conditions {
			if c.Type == rolledOut {
				return c.Message
			}
		}
	}
	return ""
}
