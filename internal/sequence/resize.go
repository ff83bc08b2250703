package sequence

import (
	"time"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
)

func (c *chooser) noteResizes(resizes []*plan.Container) {
	c.beginUpdate()
	c.noteEnv(func(reader plan.Reader) bool { return reader.ReadsSizeOf(resizes) })
	for _, work := range resizes {
		c.draft.AskResize(work.Status, work.From, work.To, work.RestartsForResize)
		c.noteIfUnseen(work)
		for _, limit := range c.Work.RaisedLimits(work) {
			c.draft.AskRaise(work.Status, limit, work.From[limit])
		}
	}
	c.unconfirm(plan.ResizedPaths(resizes)...)
}

func (c *chooser) sendResize(status outcome.Status, resizes []*plan.Container) Action {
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
