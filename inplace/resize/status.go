package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// observed says what the kubelet has done of the sizes that the named containers have in the spec.
func (r Result) observed(names []string, now time.Time) Result {
	written, report := lastResized(r.Pod), podview.ResizeReportOf(r.Pod)
	facts := unrecorded(r.Pod, names, written, now, target.DefaultResizeDeadline, target.DefaultSettlePeriod)
	status, state := facts.Status, InProgress
	switch status.Reason {
	case "":
		return r.in(Done, inplace.Status{})
	case reason.ResizeDeferred:
		state = Deferred
	case reason.ResizeInfeasible:
		state = Infeasible
		if written.IsZero() && !report.Current {
			status.Message += "; the pod does not show whether that is said of its latest resize"
		}
	case reason.Resizing:
		// Before 1.33 the kubelet has no words for a failure, so only the deadline tells.
		if report.Failing && report.Message != "" || len(facts.Stuck) > 0 {
			state = Failing
		}
	case reason.ContainerCrashed, reason.ImagePullFailed:
		state = Failing
	}
	r = r.in(state, status)
	if r.Since = written; report.Since.After(written) {
		r.Since = report.Since
	}
	return r
}

// lastResized returns when the server took the pod's latest resize, from whomever. It is zero if
// managedFields does not tell, as when a cache has stripped it.
func lastResized(pod *corev1.Pod) (last time.Time) {
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == patch.Resize && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
