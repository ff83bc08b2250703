package inplace

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/record"
)

// A Phase is where a pod stands in its update.
type Phase string

const (
	// Done means that the pod has the target, that the containers which the update restarted
	// are running, and that the gate is open. The pod turns Ready a moment later.
	Done Phase = "Done"
	// Waiting means that the update is under way.
	Waiting Phase = "Waiting"
	// Stalled means that it is not getting on, and that a new pod is unlikely to do better. It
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
	return sentence(string(s.Phase)+" ("+string(s.Reason)+")", s.Message)
}

// or returns the status that matters more, with the sooner of the two times to look again.
func (s Status) or(other Status) Status {
	ranks := []Phase{"", Done, Waiting, Stalled, NeedsRecreate, BlockedByPolicy}
	if slices.Index(ranks, other.Phase) > slices.Index(ranks, s.Phase) {
		s, other = other, s
	}
	if s.RequeueAfter == 0 || other.RequeueAfter != 0 && other.RequeueAfter < s.RequeueAfter {
		s.RequeueAfter = other.RequeueAfter
	}
	return s
}

// A Result is a pod's status against a target.
type Result struct {
	Status
	// Plan is the plan that the call began with. If the cluster has ruled out an update in
	// place since, it is the plan that says so. It is zero for a pod that has [Ended].
	Plan Plan `json:"plan"`
	// Pod is the latest version seen: the argument itself, or the server's last answer.
	Pod *corev1.Pod `json:"-"`
}

// Progress says how the updates that have begun on a pod stand, whatever their target and owner.
// It is for places with no target at hand, such as event filters. Done means that no update
// has left anything unfinished; it does not say which template the pod has.
func Progress(pod *corev1.Pod, now time.Time) (Status, error) {
	records, err := progressRecords(pod)
	if err != nil {
		return Status{}, err
	}
	if status, ok := ended(pod); ok {
		return status, nil
	}
	status := Status{Phase: Done}
	for _, progress := range records {
		open := progress.Open()
		o := observe(pod, progress, now, &TargetOptions{})
		status = status.or(o.status)
		switch {
		case progress.Refusal != nil:
			status = status.or(failed(progress.Refusal.Failure))
		case progress.Pull != nil && progress.Pull.Failure != nil:
			status = status.or(failed(*progress.Pull.Failure))
		case open:
			status = status.or(o.waiting(ReasonPending, "the update has more to write"))
		}
	}
	return status, nil
}

// Unavailable reports whether a pod counts against a disruption budget now: it is not Ready, or
// it is being drained or restarted although its status may not show that yet. A pod whose
// record cannot be read counts too.
func Unavailable(pod *corev1.Pod) bool {
	if pod == nil || !condition.IsTrue(pod, corev1.PodReady) {
		return true
	}
	if _, ok := ended(pod); ok {
		return true
	}
	for key, text := range pod.Annotations {
		if record.IsProgressKey(key) && !record.IsDone(text) {
			if progress, err := record.ReadProgress(pod.Annotations, key); err != nil || progress.State == record.Disrupting {
				return true
			}
		}
	}
	return slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !condition.IsTrue(pod, gate.ConditionType)
	})
}

// Restarts splits a container's restart count into the restarts that updates caused and the
// rest, such as crashes. A crash during a planned restart counts as one of each.
func Restarts(pod *corev1.Pod, container string) (planned, unplanned int32, err error) {
	records, err := progressRecords(pod)
	if err != nil {
		return 0, 0, err
	}
	status := statusOf(pod, container)
	for _, progress := range records {
		entry := progress.Peek(container)
		planned += entry.Planned + restartsSoFar(entry.Restart, status)
	}
	planned = max(0, min(planned, status.RestartCount))
	return planned, status.RestartCount - planned, nil
}

func restartsSoFar(restart *record.Restart, status *corev1.ContainerStatus) int32 {
	if restart == nil {
		return 0
	}
	return max(0, min(restart.Writes, status.RestartCount-restart.Count))
}

// progressRecords returns every owner's record.
func progressRecords(pod *corev1.Pod) (records []*record.Progress, err error) {
	if pod == nil {
		return nil, errNilPod
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if record.IsProgressKey(key) {
			progress, err := record.ReadProgress(pod.Annotations, key)
			if err != nil {
				return nil, err
			}
			records = append(records, progress)
		}
	}
	return records, nil
}

func failed(failure record.Failure) Status {
	status := Status{Phase: Stalled, Reason: cmp.Or(Reason(failure.Reason), ReasonWriteDenied), Message: failure.Message, Since: failure.Since}
	if needsNewPod(status.Reason) {
		status.Phase = NeedsRecreate
	}
	return status
}

func needsNewPod(refusal Reason) bool {
	return refusal == ReasonRefusedInPlace || refusal == ReasonResizeInfeasible
}
