package sequence

import (
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// increasesTooEarly returns the containers whose resize has to wait, because a higher limit would not
// reach the pod's cgroup now: they do not run, or are about to stop.
func (c *chooser) increasesTooEarly() []*plan.ContainerWork {
	if c.statusIsFrozen() {
		// No container will be seen to run until the resize is replaced.
		return nil
	}
	return c.Work.Where(func(work *plan.ContainerWork) bool {
		if len(c.Work.LimitsAwaitingRun(work)) == 0 {
			// A second restart would hide whether the first has brought its higher limit. A container
			// that is down has missed it, and may need its old size back to start at all.
			return work.Resizes() && c.Record.Container(work.Name).AwaitsIncrease() && podview.IsRunning(work.Status) && c.isAboutToStop(work)
		}
		return !podview.StaysUp(work.Status, c.Now) || c.isAboutToStop(work)
	})
}

// isAboutToStop reports whether the kubelet may still have a restart of ours to carry out.
func (c *chooser) isAboutToStop(work *plan.ContainerWork) bool {
	entry := c.Record.Container(work.Name)
	if entry.Restart == nil || c.isRecorded(work) {
		return false
	}
	noRoom := entry.Resize != nil && !entry.Restart.ChangesImage() && podview.ResizeReportOf(c.Pod).IsPutOff()
	// An agent restarts a container only once its values have changed.
	return entry.Restart.By != record.Agent && !noRoom && !c.isRestartStuck(work.Name, entry) && !c.Facts.Restarts[work.Name].HasLanded()
}

// fixes returns the batch that may get those containers to run: their own new images, and those of
// any other container that is down. Metadata goes along, so restarts that are left to an agent do too.
func (c *chooser) fixes(early []*plan.ContainerWork) []*plan.ContainerWork {
	isFix := func(work *plan.ContainerWork) bool {
		// A new image would hide an unfinished resize from the kubelet.
		restless := slices.Contains(early, work) && c.Record.Container(work.Name).Resize == nil
		return work.GetsNewContent() && !work.RunsOnce() && (restless || !podview.IsRunning(work.Status))
	}
	if !slices.ContainsFunc(c.Work.Containers, isFix) {
		return nil
	}
	return c.Work.Where(func(work *plan.ContainerWork) bool { return isFix(work) || work.ByAgent })
}

// awaitingRun says why the first of them cannot be resized yet.
func (c *chooser) awaitingRun(work *plan.ContainerWork) api.Status {
	if entry := c.Record.Container(work.Name); entry.Restart != nil || entry.Resize != nil {
		return outcome.Worst(c.kubelet(), api.Status{RequeueAfter: podview.Probation(work.Status, c.Now)})
	}
	return observe.AwaitingRun(c.Pod, work.Container, &c.draft.Record, c.Now)
}
