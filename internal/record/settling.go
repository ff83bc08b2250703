package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Settle notes since when a doubtful status has had this digest. synced says that the kubelet
// published it for the present spec.
func (d *Draft) Settle(status *corev1.ContainerStatus, digest string, now time.Time, synced bool) Settling {
	c := d.container(status.Name)
	if c.Settling == nil || c.Settling.Status != digest {
		c.Settling = &Settling{Status: digest, Since: now}
		if synced && c.Restart != nil {
			c.Settling.ContainerID, c.Settling.Syncs = status.ContainerID, 1
		}
	}
	return *c.Settling
}

// AskEcho goes with a write that gives the gate this status, for the kubelet to repeat.
func (d *Draft) AskEcho(status *corev1.ContainerStatus, gate corev1.ConditionStatus) {
	c := d.container(status.Name)
	c.Settling = clone(c.Settling)
	c.Settling.ContainerID, c.Settling.Asked = status.ContainerID, gate
}

// Echoed counts the sync in which the kubelet has repeated it.
func (d *Draft) Echoed(name string) Settling {
	c := d.container(name)
	c.Settling = clone(c.Settling)
	c.Settling.Syncs, c.Settling.Asked = c.Settling.Syncs+1, ""
	return *c.Settling
}

// StopSettling is for a container that nothing is awaited of.
func (d *Draft) StopSettling(name string) { d.container(name).Settling = nil }

// clockSlack is how far ahead a stored time may be before it is put right. Replicas never agree exactly.
const clockSlack = time.Second

// PullBackClock moves the times that lie in the future to now, so that no wait lasts longer than its
// length. They come from a controller whose clock was fast.
func (d *Draft) PullBackClock(now time.Time) {
	p, limit := &d.progress, now.Add(clockSlack)
	if since := d.Since(); since.After(limit) {
		back := now.Sub(since)
		p.Since, p.Deadline = shifted(p.Since, back), shifted(p.Deadline, back)
		for _, c := range p.Containers {
			// Even now would be too late for these.
			c.dateRaises(nil)
		}
		switch takenOver := p.SettleMillis == 0; {
		case p.Drain == nil:
		case takenOver:
			p.Drain.Until = shifted(p.Drain.Until, back)
		default:
			// The grace period began some time after Since, so it would come out too long. It starts over.
			p.Drain.Until = nil
		}
	}
	if pauses := d.Pauses(); pauses.Waiting != nil && pauses.Waiting.Since.After(limit) {
		was := pauses.Waiting
		d.Pause(pauses.Target, Pause{Point: was.Point, Since: now, Deadline: now.Add(was.Deadline.Sub(was.Since))})
	}
	if p.Refusal != nil && p.Refusal.Since.After(limit) {
		p.Refusal = clone(p.Refusal)
		p.Refusal.Since = now
	}
	if p.Pull != nil && p.Pull.Failure != nil && p.Pull.Failure.Since.After(limit) {
		d.PullFailed(NewFailure(p.Pull.Failure.Reason, p.Pull.Failure.Message, now))
	}
	for _, c := range p.Containers {
		if c.Settling != nil && c.Settling.Since.After(limit) {
			c.Settling = clone(c.Settling)
			c.Settling.Since = now
		}
	}
}

// GraceEndsAfter reports whether the grace period ends further ahead than its length allows.
func (r *Record) GraceEndsAfter(length time.Duration, now time.Time) bool {
	if r.Drain().Unsure {
		// One that was taken over from another controller has a length of its own.
		length = max(length, r.Deadline().Sub(r.Since()))
	}
	return r.Drain().Until.After(now.Add(length + clockSlack))
}

func shifted(t *time.Time, by time.Duration) *time.Time {
	if t == nil {
		return nil
	}
	return ptr.To(t.Add(by))
}
