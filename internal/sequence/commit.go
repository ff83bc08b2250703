package sequence

import (
	"slices"

	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// commit writes the stamp, all that needs no restart, and the images of batch. The record in the
// same write lists whatever the stamp now runs ahead of, so that no later target can lose it.
func (c *chooser) commit(batch []*plan.ContainerWork) Action {
	goesAhead := func(r plan.Reader) bool {
		work := c.Work.Container(r.Name)
		return r.ReadsChangedMetadata() && (!slices.Contains(batch, work) || work.NewImage == "")
	}
	if c.wouldLeaveEnvUnknown(goesAhead) {
		return c.rest(c.kubelet())
	}
	c.beginUpdate()
	if c.refreshesMountsFirst() && c.draft.Drain() != nil {
		// The kubelet has to acknowledge this write too, ahead of a restart.
		c.draft.BeginDrain()
		c.beginWait(c.options.Deadline)
	}
	c.noteEnv(plan.Reader.ReadsChangedMetadata)
	c.noteUnshown()
	unsent := plan.ResizedPaths(c.Work.Containers)
	c.unconfirm(unsent...)
	c.draft.Commit(func(path string) bool { return slices.Contains(unsent, path) })
	for _, work := range c.Work.Where((*plan.ContainerWork).IsReplaced) {
		if slices.Contains(batch, work) {
			c.noteRestart(work)
			continue
		}
		c.draft.OweRestart(work.Name, work.Requested)
		if work.GetsNewContent() {
			c.draft.OweImage(work.Name, work.Applied)
		}
	}
	action := c.action(Commit, c.pending("the change is about to be written"))
	action.Values, action.Batch = c.values(batch), batch
	return action
}

func (c *chooser) values(batch []*plan.ContainerWork) Values {
	stamp := c.Stamp
	if c.Target.Enforced {
		// Nothing has checked the fields that cannot change, and an old stamp would be out of date.
		stamp = &record.Encoded{}
	} else if c.options.IgnoreResources {
		// The stamp keeps the old amounts, so the change is still due if the option goes.
		stamp = c.Work.Baseline.WithOldSizes(stamp.Stamp).Encode()
	}
	return Values{
		Stamp: stamp.Text, Labels: c.Work.Labels, Annotations: c.Work.Annotations, Tolerations: c.Work.Tolerations, Deadline: c.Work.Deadline,
		Images: c.Work.Where(func(work *plan.ContainerWork) bool {
			return work.NewImage != "" && (work.RunsOnce() || slices.Contains(batch, work))
		}),
	}
}

func (c *chooser) noteRestart(work *plan.ContainerWork) {
	if acked := c.endLastRestart(work); work.NewImage == "" {
		c.draft.AskRestart(work.Status, record.Agent, acked)
	} else {
		c.draft.AskImage(work.Status, work.Image, work.NewImage, work.Applied, acked)
	}
	c.beginWait(c.options.Deadline)
}

// endLastRestart goes ahead of a write that restarts a container. If the last restart has brought the right
// container, be it ready or not, this write is a single one again. It reports whether the last is acknowledged.
func (c *chooser) endLastRestart(work *plan.ContainerWork) (acked bool) {
	if !c.hasRightContainer(work.Name) {
		return c.Facts.IsAcked(work.Container, work.Status)
	}
	if c.draft.Restarted(work.Container, work.Status); c.Facts.Restarts[work.Name].Starting {
		// Its startup probe is still awaited if the write is called off.
		c.draft.AwaitRestart(work.Name, record.RestartOf(work.Status))
	}
	return true
}

// hasRightContainer reports whether an unfinished restart has brought its container, which may have crashed since.
func (c *chooser) hasRightContainer(name string) bool {
	entry := c.draft.Container(name)
	return entry.Restart != nil && (c.Facts.Restarts[name].HasLanded() || entry.IsProved() && entry.Restart.ChangesImage())
}

// noteEnv records what containers started with, ahead of a write that changes what they read.
func (c *chooser) noteEnv(affected func(plan.Reader) bool) {
	for _, reader := range c.Work.Readers {
		if !affected(reader) {
			continue
		}
		entry := c.draft.Container(reader.Name)
		landed := entry.Restart.ChangesImage() && c.hasRightContainer(reader.Name)
		c.draft.NoteEnv(reader.Name, podview.StatusOf(c.Pod, reader.Name).ContainerID, reader.PresentValues(), landed)
		if reader.ReadsChangedSettings() {
			c.draft.NoteSettings(reader.Name)
		}
		if entry.Env != nil && !c.hasResizeToSend() {
			// This may be the way back, after which the container has to be seen to stay.
			c.beginWait(c.options.Deadline)
		}
	}
}

// wouldLeaveEnvUnknown reports whether a container is just being replaced that reads a value which is to change
// with no new image. Nothing would tell which value the next one has, so the write waits for that one.
func (c *chooser) wouldLeaveEnvUnknown(affected func(plan.Reader) bool) bool {
	return !c.statusIsFrozen() && slices.ContainsFunc(c.Work.Readers, func(r plan.Reader) bool {
		return affected(r) && c.Record.Container(r.Name).Restart.ChangesImage() &&
			podview.IsRunning(podview.StatusOf(c.Pod, r.Name)) && !c.Facts.Restarts[r.Name].HasLanded()
	})
}

// noteUnshown waits for the values that someone else has written, as the stamp makes them ours.
func (c *chooser) noteUnshown() {
	for _, container := range c.Work.UnshownSizes {
		if c.draft.Container(container.Name).Resize == nil {
			c.draft.AwaitResize(container.Name, false)
			c.beginWait(c.options.ResizeDeadline)
		}
	}
	for _, container := range c.Work.UnshownImages {
		if c.draft.Container(container.Name).Restart == nil {
			c.draft.AwaitForeignImage(podview.StatusOf(c.Pod, container.Name))
			c.beginWait(c.options.Deadline)
		}
	}
}

func (c *chooser) unconfirm(paths ...string) {
	for _, path := range paths {
		c.draft.Unconfirm(path, c.Work.BeforeChange(path))
	}
}

// noteAllIfUnstamped lists all that is due to a pod whose first stamp is yet to be written. Until
// then the caller says what was last applied, and may name an update that never finished.
func (c *chooser) noteAllIfUnstamped() {
	if c.Target.IsStamped(c.Pod) || c.Work.Baseline.FromPod {
		return
	}
	for key := range c.Work.Labels {
		// The caller's own labels are compared with the pod anyway, and must never be removed.
		if _, callers := c.options.Labels[key]; !callers {
			c.unconfirm(podview.Labels.Path(key))
		}
	}
	for key := range c.Work.Annotations {
		c.unconfirm(podview.Annotations.Path(key))
	}
	if c.Work.Tolerations != nil {
		c.unconfirm(podview.TolerationsPath)
	}
	if c.Work.Deadline != 0 {
		c.unconfirm(podview.DeadlinePath)
	}
	c.unconfirm(plan.ResizedPaths(c.Work.Containers)...)
	for _, work := range c.Work.Where((*plan.ContainerWork).GetsNewContent) {
		c.draft.OweImage(work.Name, work.Applied)
	}
}
