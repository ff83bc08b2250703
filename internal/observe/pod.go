package observe

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Progress sums up every owner's record of a pod, and the gate. It is the one answer for a caller with no target.
func Progress(pod *corev1.Pod, gate corev1.PodConditionType, now time.Time) (api.Status, error) {
	if status, ended := podview.Ended(pod); ended {
		return status, nil
	}
	status, err := progressOfRecords(pod, now)
	if gates := podview.GatesToOpen(pod, gate); status.Phase == outcome.Done && len(gates) > 0 {
		return api.Status{Phase: outcome.Waiting, Reason: reason.Pending, Message: "the gate " + string(gates[0]) + " is still to be opened"}, nil
	}
	return status, err
}

func progressOfRecords(pod *corev1.Pod, now time.Time) (api.Status, error) {
	status := api.Status{Phase: outcome.Done}
	if len(unfinishedKeys(pod)) == 0 && podview.AllRunning(pod) {
		return status, nil
	}
	records, err := allRecords(pod)
	if err != nil {
		return api.Status{}, err
	}
	for _, r := range records {
		facts := Pod(pod, &r, now, Options{})
		if len(facts.Stuck) > 0 {
			facts.Status = withVerdict(&r, facts.Stuck[0].Status)
		}
		status = outcome.Worst(status, facts.Status, facts.LimitDoubt)
		switch {
		case r.Refusal() != nil:
			status = outcome.Worst(status, withVerdict(&r, Failed(r.Refusal().Failure)))
		case r.Pull() != nil && r.Pull().Failure != nil:
			status = outcome.Worst(status, Failed(*r.Pull().Failure))
		case r.Pauses().Waiting != nil:
			status = outcome.Worst(Paused(*facts.Record.Pauses().Waiting, now), status)
		case r.Open():
			status = outcome.Worst(status, Waiting(&facts.Record, now, reason.Pending, "the update has more to write"))
		}
	}
	return status, nil
}

// withVerdict gives an obstacle the phase that the record's target does.
func withVerdict(r *record.Record, obstacle api.Status) api.Status {
	obstacle.Phase = cmp.Or(r.Verdicts()[obstacle.Reason], obstacle.Phase)
	return obstacle
}

// unfinishedKeys returns the annotations of the records that are more than history, or cannot be read.
func unfinishedKeys(pod *corev1.Pod) (keys []string) {
	for key, text := range pod.Annotations {
		if record.IsProgressKey(key) && !record.IsDone(text) {
			keys = append(keys, key)
		}
	}
	return keys
}

// Unavailable reports whether a pod is out of service, or is being taken out.
func Unavailable(pod *corev1.Pod) bool {
	if !condition.IsTrue(pod, corev1.PodReady) || podview.HasEnded(pod) {
		return true
	}
	for _, key := range unfinishedKeys(pod) {
		if record.SaysDisrupting(pod.Annotations[key]) {
			return true
		}
		if r, err := record.Read(pod.Annotations, key); err != nil || r.State() == record.Disrupting {
			return true
		}
	}
	return slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !condition.IsTrue(pod, gate.ConditionType)
	})
}

// Restarts splits a container's restart count into the restarts that updates caused and the rest.
func Restarts(pod *corev1.Pod, container string) (planned, unplanned int32, err error) {
	records, err := allRecords(pod)
	if err != nil {
		return 0, 0, err
	}
	status := podview.StatusOf(pod, container)
	for _, r := range records {
		entry := r.Container(container)
		planned += entry.Planned + entry.Restart.SoFar(status)
	}
	planned = max(0, min(planned, status.RestartCount))
	return planned, status.RestartCount - planned, nil
}

// OthersDrain returns a wait if an owner other than the one with this key needs the gates closed.
func OthersDrain(pod *corev1.Pod, ours string, now time.Time) (api.Status, error) {
	for _, key := range record.ProgressKeys(pod.Annotations) {
		if key == ours {
			continue
		}
		other, err := record.Read(pod.Annotations, key)
		if err != nil {
			return api.Status{}, err
		}
		if other.Drain() != nil {
			timed := other.Edit()
			timed.PullBackClock(now)
			status := Waiting(&timed.Record, now, reason.OtherOwner, "the update in annotation "+key+" keeps the gate closed")
			if pull := timed.Pull(); pull != nil && pull.Failure != nil {
				// Each new try starts its clock again, so that would never run out.
				status.Phase, status.Since = outcome.Stalled, pull.Failure.Since
			}
			return status, nil
		}
	}
	return api.Status{}, nil
}

func allRecords(pod *corev1.Pod) (records []record.Record, err error) {
	for _, key := range record.ProgressKeys(pod.Annotations) {
		r, err := record.Read(pod.Annotations, key)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

// Failed returns the status that a recorded failure stands for.
func Failed(failure record.Failure) api.Status {
	status := api.Status{
		Phase: outcome.Stalled, Reason: cmp.Or(api.Reason(failure.Reason), reason.WriteDenied), Message: failure.Message, Since: failure.Since,
	}
	if status.Reason == reason.RefusedInPlace || status.Reason == reason.ResizeInfeasible {
		status.Phase = outcome.NeedsRecreate
	}
	return status
}
