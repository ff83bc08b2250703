package inplace

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/record"
)

// closedReason marks a gate that we closed.
const closedReason = "InPlaceUpdate"

// drain takes the pod out of service. Once it is, drain has no step and says so.
func (u *update) drain(batch []*containerChange) (step Step, drained bool, err error) {
	options, ready := &u.target.options, condition.IsTrue(u.pod, corev1.PodReady)
	u.forgetLastUpdate()
	if u.progress.Drain == nil {
		u.progress.Drain, u.seen.unsaved = &record.Drain{}, true
		u.begin(options.Deadline)
	}
	if !hasGate(u.pod, options.Gate) {
		return Step{}, true, nil
	}
	drain := u.progress.Drain
	if !u.gateClosed() {
		// Just after a gate has opened, Ready=False is old news and about to be overwritten.
		drain.Unsure = !ready && condition.IsTrue(u.pod, options.Gate) && condition.IsTrue(u.pod, corev1.ContainersReady)
		drain.Until = nil
		step, err = u.closeGate(u.pending("the gate is about to be closed"))
		return step, false, err
	}
	if ready {
		if *drain != (record.Drain{}) {
			*drain, u.seen.unsaved = record.Drain{}, true
		}
		step, err = u.save(u.seen.waiting(ReasonDraining, "the gate is closed, and the pod is still Ready"))
		return step, false, err
	}
	wait := options.GracePeriod
	if drain.Unsure {
		wait = max(wait, options.SettlePeriod)
	}
	// A container that is down has no clients to wait for.
	if wait == 0 || !slices.ContainsFunc(batch, func(c *containerChange) bool { return c.status.State.Running != nil }) {
		return Step{}, true, nil
	}
	if drain.Until == nil {
		until := u.now.Add(wait)
		drain.Until, u.seen.unsaved = &until, true
	}
	if !u.now.Before(*drain.Until) {
		return Step{}, true, nil
	}
	step, err = u.save(Status{
		Phase: Waiting, Reason: ReasonGracePeriod, Message: "the pod is unready, and its clients have time to leave",
		Since: drain.Until.Add(-wait), RequeueAfter: drain.Until.Sub(u.now),
	})
	return step, false, err
}

// rest changes none of the target's values. It keeps the gate closed exactly while a restart is
// under way, and the record up to date.
func (u *update) rest(status Status) (Step, error) {
	u.endPull()
	return u.restWhilePulling(status)
}

func (u *update) restWhilePulling(status Status) (Step, error) {
	seen := u.seen.status
	if seen.Phase == NeedsRecreate {
		// The plan has had its say on that.
		seen.Phase = Waiting
	}
	if status.Reason == ReasonHeld {
		status, seen = seen, status
	}
	status = status.or(seen)
	if u.restarting() {
		if u.progress.Drain == nil {
			u.progress.Drain, u.seen.unsaved = &record.Drain{}, true
		}
		if hasGate(u.pod, u.target.options.Gate) && !u.gateClosed() {
			return u.closeGate(status)
		}
		return u.save(status)
	}
	if u.progress.Drain != nil {
		u.progress.Drain, u.seen.unsaved = nil, true
	}
	gates := gatesToOpen(u.pod, u.target.options.Gate)
	if len(gates) == 0 {
		return u.save(status)
	}
	if waiting, err := u.othersDrain(); err != nil {
		return Step{}, err
	} else if waiting.Phase != "" {
		return u.save(status.or(waiting))
	}
	patch := &podPatch{Status: &statusPatch{}}
	for _, gate := range gates {
		patch.Status.Conditions = append(patch.Status.Conditions,
			conditionPatch{Type: gate, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(u.now)})
	}
	return u.step(status.or(u.pending("the gate is about to be opened")), statusSubresource, patch)
}

// restarting reports whether a restart is under way. One that waits behind a resize for which
// the node has no room is not: the pod may serve until the kubelet takes it up.
func (u *update) restarting() bool {
	for name, entry := range u.progress.Containers {
		r := entry.Restart
		if r != nil && !r.Foreign && (!u.seen.parked || entry.Resize == nil || firstImage(r) != "" || statusOf(u.pod, name).State.Running == nil) {
			return true
		}
	}
	return false
}

// save writes the record only if it must. That a container has finished can wait for a write
// that is needed anyway, because the status goes on showing it.
func (u *update) save(status Status) (Step, error) {
	if u.unchanged() {
		return u.idle(status), nil
	}
	if u.progress.Open() && u.progress.State == u.stored && !u.seen.unsaved || !u.progress.Open() && u.stored == record.Done {
		return u.idle(status), nil
	}
	return u.record(status.or(u.pending("the record is about to be written")))
}

func (u *update) gateClosed() bool {
	c := condition.Get(u.pod, u.target.options.Gate)
	return c != nil && c.Status == corev1.ConditionFalse
}

func (u *update) closeGate(status Status) (Step, error) {
	return u.step(status, statusSubresource, &podPatch{Status: &statusPatch{Conditions: []conditionPatch{{
		Type: u.target.options.Gate, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(u.now),
		Reason: closedReason, Message: "containers are being restarted",
	}}}})
}

// gatesToOpen returns our gate if it is not open, and any that we closed under another name.
func gatesToOpen(pod *corev1.Pod, ours corev1.PodConditionType) (gates []corev1.PodConditionType) {
	for _, gate := range pod.Spec.ReadinessGates {
		c := condition.Get(pod, gate.ConditionType)
		if c != nil && c.Status == corev1.ConditionTrue || slices.Contains(gates, gate.ConditionType) {
			continue
		}
		if gate.ConditionType == ours || c != nil && c.Reason == closedReason {
			gates = append(gates, gate.ConditionType)
		}
	}
	return gates
}

// othersDrain returns a wait if another owner needs the gates closed. The last one opens them.
func (u *update) othersDrain() (Status, error) {
	for _, key := range slices.Sorted(maps.Keys(u.pod.Annotations)) {
		if key == u.target.keys.Progress || !record.IsProgressKey(key) {
			continue
		}
		other, err := record.ReadProgress(u.pod.Annotations, key)
		if err != nil {
			return Status{}, err
		}
		if other.Drain != nil {
			o := observation{progress: other, now: u.now}
			return o.waiting(ReasonOtherOwner, "the update in annotation "+key+" keeps the gate closed"), nil
		}
	}
	return Status{}, nil
}
