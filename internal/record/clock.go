package record

import (
	"time"

	"k8s.io/utils/ptr"
)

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
			c.dateIncreases(nil)
		}
		if p.Drain != nil {
			p.Drain.Until = shifted(p.Drain.Until, back)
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
		if c.Seen != nil && c.Seen.Since.After(limit) {
			c.Seen = clone(c.Seen)
			c.Seen.Since = now
		}
	}
}

// ShortenGrace ends the grace period no further ahead than its length allows.
func (d *Draft) ShortenGrace(length time.Duration, now time.Time) {
	if takenOver := d.progress.SettleMillis == 0; takenOver {
		// Another controller's has a length of its own.
		length = max(length, d.Deadline().Sub(d.Since()))
	}
	if drain := d.Drain(); drain != nil && drain.Until != nil && drain.Until.After(now.Add(length+clockSlack)) {
		d.BeginGrace(now.Add(length))
	}
}

func shifted(t *time.Time, by time.Duration) *time.Time {
	if t == nil {
		return nil
	}
	return ptr.To(t.Add(by))
}
