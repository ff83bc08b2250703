package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Paused returns the status of a wait for the caller, which becomes a stall at its deadline.
func Paused(pause record.Pause, now time.Time) api.Status {
	status := api.Status{Phase: outcome.Waiting, Reason: reason.Paused, Since: pause.Since, RequeueAfter: pause.Deadline.Sub(now)}
	status.Message = "the update waits at " + string(pause.Point) + " for its controller to resume it"
	if pause.Point != record.BeforeDrain {
		status.Message += ", and the pod counts as unavailable until then"
	}
	if status.RequeueAfter <= 0 {
		status.Phase, status.Since, status.RequeueAfter = outcome.Stalled, pause.Deadline, 0
	}
	return status
}

// Claims reports what the updates of a pod, by any owner, have taken of a budget. paused means that
// one has met a pause and is not over, and disrupting that one has closed the gate or asked for a restart.
func Claims(pod *corev1.Pod) (paused, disrupting bool) {
	for key, text := range pod.Annotations {
		if !record.IsProgressKey(key) || record.IsDone(text) {
			continue
		}
		if r, err := record.Read(pod.Annotations, key); err == nil {
			paused, disrupting = paused || r.HasPauses(), disrupting || r.Drain() != nil && len(pod.Spec.ReadinessGates) > 0
			for _, c := range r.Containers() {
				disrupting = disrupting || c.Restart != nil
			}
		}
	}
	return paused, disrupting
}
