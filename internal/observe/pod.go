package observe

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Progress sums up every owner's record of a pod.
func Progress(pod *corev1.Pod, now time.Time) (outcome.Status, error) {
	records, err := allRecords(pod)
	if err != nil {
		return outcome.Status{}, err
	}
	if status, ended := podview.Ended(pod); ended {
		return status, nil
	}
	status := outcome.Status{Phase: outcome.Done}
	for _, r := range records {
		facts := Pod(pod, &r, now, Options{})
		if len(facts.Stuck) > 0 {
			facts.Status = withVerdict(&r, facts.Stuck[0].Status)
		}
		status = status.Or(facts.Status).Or(facts.LimitDoubt)
		switch {
		case r.Refusal() != nil:
			status = status.Or(withVerdict(&r, Failed(r.Refusal().Failure)))
		case r.Pull() != nil && r.Pull().Failure != nil:
			status = status.Or(Failed(*r.Pull().Failure))
		case r.Pauses().Waiting != nil:
			status = Paused(*facts.Record.Pauses().Waiting, now).Or(status)
		case r.Open():
			status = status.Or(Waiting(&facts.Record, now, reason.Pending, "the update has more to write"))
		}
	}
	return status, nil
}

// withVerdict gives an obstacle the phase that the record's target does.
func withVerdict(r *record.Record, obstacle outcome.Status) outcome.Status {
	obstacle.Phase = cmp.Or(r.Verdicts()[obstacle.Reason], obstacle.Phase)
	return obstacle
}

// NeedsAttention reports whether any owner's record is more than history, or a gate is to be opened.
func NeedsAttention(pod *corev1.Pod, gate corev1.PodConditionType) bool {
	if podview.HasEnded(pod) {
		return false
	}
	for key, text := range pod.Annotations {
		if record.IsProgressKey(key) && !record.IsDone(text) {
			return true
		}
	}
	return len(podview.GatesToOpen(pod, gate)) > 0
}

// Unavailable reports whether a pod is out of service, or is being taken out.
func Unavailable(pod *corev1.Pod) bool {
	if !condition.IsTrue(pod, corev1.PodReady) || podview.HasEnded(pod) {
		return true
	}
	for key, text := range pod.Annotations {
		if record.IsProgressKey(key) && !record.IsDone(text) {
			if r, err := record.Read(pod.Annotations, key); err != nil || r.State() == record.Disrupting {
				return true
			}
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
func OthersDrain(pod *corev1.Pod, ours string, now time.Time) (outcome.Status, error) {
	for _, key := range record.ProgressKeys(pod.Annotations) {
		if key == ours {
			continue
		}
		other, err := record.Read(pod.Annotations, key)
		if err != nil {
			return outcome.Status{}, err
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
	return outcome.Status{}, nil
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
func Failed(failure record.Failure) outcome.Status {
	status := outcome.Status{
		Phase: outcome.Stalled, Reason: cmp.Or(reason.Code(failure.Reason), reason.WriteDenied), Message: failure.Message, Since: failure.Since,
	}
	if status.Reason == reason.RefusedInPlace || status.Reason == reason.ResizeInfeasible {
		status.Phase = outcome.NeedsRecreate
	}
	return status
}
