package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
)

// A Phase is where a pod stands in its update.
type Phase string

const (
	// Done means that the pod has the target, that the containers which the update restarted
	// are running, and that the gate is open. The pod turns Ready a moment later.
	Done Phase = "Done"
	// Waiting means that the update is under way.
	Waiting Phase = "Waiting"
	// Stalled means that it is making no progress, and that a new pod is unlikely to do better. It
	// resumes when the cause is gone, or with a new target.
	Stalled Phase = "Stalled"
	// NeedsRecreate means that only a new pod can have the target. The caller deletes this one.
	NeedsRecreate Phase = "NeedsRecreate"
	// BlockedByPolicy takes the place of NeedsRecreate under the policy [InPlaceOnly].
	BlockedByPolicy Phase = "BlockedByPolicy"
	// Ended means that the pod is terminating, Succeeded or Failed. Nothing is written to it.
	Ended Phase = "Ended"
)

// Status says where a pod stands, and why.
type Status struct {
	Phase Phase `json:"phase"`
	// Reason is empty for Done.
	Reason Reason `json:"reason,omitempty"`
	// Message is for people. It has the kubelet's or the server's own words where there are any.
	Message string `json:"message,omitempty"`
	// Since is, by a controller's clock, when the wait began, the deadline passed or the server
	// refused. For a failure that the kubelet reports, it is the time of the write that led to
	// it. It is zero where the pod holds no record, as for a verdict from the templates alone.
	Since time.Time `json:"since"`
	// RequeueAfter is when to look again if the pod does not change before. Zero means never.
	RequeueAfter time.Duration `json:"-"`
}

func (s Status) String() string {
	if s.Reason == "" {
		return string(s.Phase)
	}
	return outcome.Sentence(string(s.Phase)+" ("+string(s.Reason)+")", s.Message)
}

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
// has left anything unfinished; it does not say which template the pod has.
func Progress(pod *corev1.Pod, now time.Time) (Status, error) {
	if pod == nil {
		return Status{}, errNilPod
	}
	status, err := observe.Progress(pod, now)
	return exportStatus(status), err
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
