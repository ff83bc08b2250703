package main

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/examples/internal/operator"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// The controller's own reasons, beside those of the library.
const (
	reasonScaledDown  inplace.Reason = "ScaledDown"
	reasonInvalidSpec inplace.Reason = "InvalidSpec"
)

// report turns what a pass did into metrics and events.
func (r *reconciler) report(ro *rollout, result workload.Result) {
	for _, move := range result.Moves {
		r.metrics.moved(move.From, move.To, move.After)
		if move.To.Phase == inplace.Stalled || move.To.Phase == inplace.BlockedByPolicy {
			operator.PodEvent(r.events, ro.set, move.Pod, corev1.EventTypeWarning, string(move.To.Phase), move.To)
		}
	}
	for _, deleted := range result.Deleted {
		r.metrics.deletes.WithLabelValues(string(deleted.Reason)).Inc()
		action := "Deleted"
		if deleted.Reason != reasonScaledDown {
			action = "Recreated"
			ro.lastRecreation = api.Recreation{Pod: deleted.Pod.Name, Reason: string(deleted.Reason), Message: operator.Shorten(deleted.Message)}
		}
		operator.PodEvent(r.events, ro.set, deleted.Pod.Name, corev1.EventTypeNormal, action, deleted.Status)
	}
}
