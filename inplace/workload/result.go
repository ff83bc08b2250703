package workload

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

// The reasons of a rollout, beside those of packages inplace and storage.
const (
	// ReasonPodUnavailable: the pod has the target, but is not ready. It stalls at the deadline.
	ReasonPodUnavailable inplace.Reason = "PodUnavailable"
	// ReasonMinReady: the pod has not been ready for minReadySeconds.
	ReasonMinReady inplace.Reason = "MinReady"
	// ReasonCreating: a pod does not exist yet. It stalls at the deadline.
	ReasonCreating inplace.Reason = "Creating"
	// ReasonScalingDown: a pod that the set no longer wants is still there. It stalls at the deadline.
	ReasonScalingDown inplace.Reason = "ScalingDown"
	// ReasonImageRewritten: admission would change an image at any write to the pod, and so restart a
	// container that serves.
	ReasonImageRewritten inplace.Reason = "ImageRewritten"
	// ReasonNoGate: a container has to restart, and the pod has no readiness gate to drain it by.
	ReasonNoGate inplace.Reason = "NoGate"
	// ReasonError: a request failed, or the pod cannot be planned for. It is tried again.
	ReasonError inplace.Reason = "Error"
)

// A Result says where a rollout stands. Its pods may be a cache's own, and must not be modified.
type Result struct {
	// Status is Done when every pod that should have the target has it, all are available, and no
	// other is left. Otherwise it is that of Pod. RequeueAfter is for the whole rollout.
	inplace.Status
	// Pod names the pod that most holds the rollout up, if one does.
	Pod string `json:"pod,omitempty"`
	// Revision names the ControllerRevision that is being rolled out.
	Revision string `json:"revision,omitempty"`

	// Pods counts those that exist, except any that a scale-down is about to delete.
	Pods int `json:"pods"`
	// Updated counts those of Pods that were created with the target or have finished their update to it.
	Updated int `json:"updated"`
	// Available counts those of Pods that have served for minReadySeconds.
	Available int `json:"available"`
	// Phases counts those of Pods that are in each phase, by reason.
	Phases map[inplace.Phase]map[inplace.Reason]int `json:"-"`

	// Serving has the pods that are both updated and available, in order. One of them can be the next leader.
	Serving []*corev1.Pod `json:"-"`
	// NeedRecreate has the pods that only a new one can bring to the target, in order, and why.
	NeedRecreate []PodStatus `json:"-"`
	// Paused has the pods that wait for [Roller.Resume].
	Paused []PodStatus `json:"-"`
	// Deleted has the pods that this call evicted or deleted, and why.
	Deleted []PodStatus `json:"-"`
	// Moves has the changes of status that this call saw, for events and metrics.
	Moves []Move `json:"-"`
}

// String gives the status, after the name of the pod that it is about.
func (r Result) String() string {
	if r.Pod == "" {
		return r.Status.String()
	}
	return "pod " + r.Pod + ": " + r.Status.String()
}

// A PodStatus is one pod of a [Result].
type PodStatus struct {
	// Pod is the pod as the roller saw it.
	Pod *corev1.Pod
	// Status says why the pod is in the list.
	inplace.Status
	// Pause is set for a pod of [Result.Paused].
	Pause *inplace.Pause

	rollout *rollout
}

// A Move is a pod's entry into a phase or reason.
type Move struct {
	// Pod is the pod's name.
	Pod string
	// From is the status that it has left. It is zero for a pod that the roller had not seen.
	From inplace.Status
	// To is the status that it has now.
	To inplace.Status
	// After is how long From lasted, or zero if that is not known.
	After time.Duration
}

// Resume lets a pod of [Result.Paused] go on. It does nothing if a later call has found the pod elsewhere.
func (r *Roller) Resume(ctx context.Context, paused PodStatus) error {
	ro := paused.rollout
	if ro == nil || ro.Roller != r || paused.Pod == nil {
		return errors.New("the pod is not from this roller's Result.Paused")
	}
	ro.passing.Lock()
	defer ro.passing.Unlock()
	m := ro.byName[paused.Pod.Name]
	if m == nil || m.pausedAt != paused.Pod {
		return nil
	}
	if m.changed = true; m.pausesEviction {
		m.resumed = paused.Pod.UID
		return nil
	}
	m.unconfirmed, m.answered = true, ""
	_, err := r.updater.Resume(ctx, paused.Pod, m.goal.target, m.pause.Point)
	return err
}
