package sequence

import (
	"slices"
	"time"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
)

func (c *chooser) noteResizes(resizes []*plan.ContainerWork) {
	c.beginUpdate()
	c.noteEnv(func(reader plan.Reader) bool { return reader.ReadsSizeOf(resizes) })
	for _, work := range resizes {
		acked := !work.RestartsForResize || c.isRecorded(work) || c.endLastRestart(work)
		c.draft.AskResize(work.Status, podview.SizeOf(c.Pod, work.Container), work.To, work.RestartsForResize, acked)
		for _, limit := range c.Work.PodLimitsIncreasedBy(work) {
			if c.draft.AskIncrease(work.Status, c.Pod.Status.PodIP, limit, work.From[limit]); c.Work.IncreasesKeptIn != "" {
				c.draft.AimIncrease(work.Name, limit, c.Work.IncreasesKeptIn)
			}
		}
	}
	c.dateIncreases(resizes)
	c.unconfirm(plan.ResizedPaths(resizes)...)
}

func (c *chooser) dateIncreases(resizes []*plan.ContainerWork) {
	for _, work := range resizes {
		c.draft.DateIncreases(work.Name)
	}
}

// isRecorded reports whether a container's resize is in the stored record, and only has to be sent.
// Whatever it had to wait for was over then, although recording it starts those waits anew.
func (c *chooser) isRecorded(work *plan.ContainerWork) bool {
	recorded := c.Stored.Container(work.Name).Resize
	return work.Resizes() && recorded != nil && recorded.From == podview.SizeOf(c.Pod, work.Container).Digest()
}

// awaitsResize reports whether an earlier resize has to end before anything else is written.
func (c *chooser) awaitsResize() bool {
	return c.Facts.Resizing && !c.Work.SupersedesResize(&c.Record) && !c.hasResizeToSend()
}

func (c *chooser) hasResizeToSend() bool { return slices.ContainsFunc(c.Work.Containers, c.isRecorded) }

func (c *chooser) sendResize(status api.Status, resizes []*plan.ContainerWork) Action {
	action := c.action(Resize, status)
	action.Resizes = resizes
	return action
}

// leavesKubeletTime reports whether at least half of the time for a resize is left. A recorded
// resize may stay unsent for long, as when the controller was down.
func (c *chooser) leavesKubeletTime() bool {
	return c.hasClock() && c.draft.Deadline().Sub(c.Now) >= c.options.ResizeDeadline/2
}

func (c *chooser) hasClock() bool { return !c.draft.Since().IsZero() && !c.draft.Deadline().IsZero() }

// timeForResize allows more each time that a resize has stayed unsent too long, or a caller with slow
// passes would never get to send it.
func (c *chooser) timeForResize() time.Duration {
	if c.hasClock() && c.recordIsStored() {
		return max(c.options.ResizeDeadline, 2*c.draft.Deadline().Sub(c.draft.Since()))
	}
	return c.options.ResizeDeadline
}

// HasTriedLong reports whether a write that keeps failing is past its time. A resize is never
// overdue while it is unsent: it is given more time instead.
func (s *State) HasTriedLong(resize bool) bool {
	return s.Stored.IsOverdue(s.Now) || resize && s.Stored.Deadline().Sub(s.Stored.Since()) > s.Target.Options.ResizeDeadline
}
