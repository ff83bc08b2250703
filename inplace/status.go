package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
)

// A Phase is where a pod stands in its update.
type Phase = api.Phase

const (
	// Done means that the pod has the target, that the containers which the update restarted
	// are running, and that the gate is open. The pod turns Ready a moment later.
	Done Phase = outcome.Done
	// Waiting means that the update is under way.
	Waiting Phase = outcome.Waiting
	// Stalled means that it is making no progress, and that a new pod is unlikely to do better. It
	// resumes when the cause is gone, or with a new target.
	Stalled Phase = outcome.Stalled
	// NeedsRecreate means that only a new pod can have the target. The caller deletes this one.
	NeedsRecreate Phase = outcome.NeedsRecreate
	// BlockedByPolicy takes the place of NeedsRecreate under the policy [InPlaceOnly].
	BlockedByPolicy Phase = outcome.BlockedByPolicy
	// Ended means that the pod is terminating, Succeeded or Failed. Nothing is written to it.
	Ended Phase = outcome.Ended
)

// Status says where a pod stands, and why: its Phase, and a Reason with a Message.
type Status = api.Status

// A Result is a pod's status against a target.
type Result struct {
	Status
	// Plan is the plan that the call began with. If the cluster has ruled out an update in
	// place since, it is the plan that says so. It is zero for a pod that has [Ended].
	Plan Plan `json:"plan"`
	// Pause is set while the update waits for [Updater.Resume], whatever the phase. The reason is then
	// [ReasonPaused], unless something worse has befallen a pod that waits at [PauseBeforeOpen].
	Pause *Pause `json:"pause,omitempty"`
	// Pod is the latest version seen: the argument itself, or the server's last answer.
	Pod *corev1.Pod `json:"-"`
}

// Progress says how the updates that have begun on a pod stand, whatever their target and owner.
// It is for places with no target at hand, such as event filters. Done means that no update
// has left anything unfinished, and that [DefaultGate] is open. It does not say which template the pod has.
func Progress(pod *corev1.Pod, now time.Time) (Status, error) {
	if pod == nil {
		return Status{}, errNilPod
	}
	return observe.Progress(pod, DefaultGate, now)
}

// NeedsReconcile reports whether a pod needs a call to an [Updater] even if its target has not changed:
// its [Progress] is neither Done nor Ended. It suits an event filter. Let an event pass if it holds for
// the old pod or the new: any change may be the one that an update waits for.
func NeedsReconcile(pod *corev1.Pod) bool {
	// Time moves a pod only between Waiting and Stalled. After an error there is no phase.
	status, _ := Progress(pod, time.Time{})
	return pod != nil && status.Phase != Done && status.Phase != Ended
}

// Unavailable reports whether a pod counts against a disruption budget now: it is not Ready, or
// it is being drained or restarted although its status may not show that yet. A pod whose
// record cannot be read counts too.
func Unavailable(pod *corev1.Pod) bool {
	return pod == nil || observe.Unavailable(pod)
}

// Restarts splits a container's restart count into the restarts that updates caused and the
// rest, such as crashes. A crash during a planned restart counts as one of each.
func Restarts(pod *corev1.Pod, container string) (planned, unplanned int32, err error) {
	if pod == nil {
		return 0, 0, errNilPod
	}
	return observe.Restarts(pod, container)
}
