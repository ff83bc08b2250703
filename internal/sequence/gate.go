package sequence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// isAboutToBeReady reports whether Ready=False is old news: the gate has just opened, and the
// kubelet has yet to take that up.
func (c *chooser) isAboutToBeReady() bool {
	return !condition.IsTrue(c.Pod, corev1.PodReady) &&
		condition.IsTrue(c.Pod, c.options.Gate) && condition.IsTrue(c.Pod, corev1.ContainersReady)
}

// gracePeriod returns how long the pod has to be unready before batch restarts.
func (c *chooser) gracePeriod(batch []*plan.Container) time.Duration {
	switch {
	case !slices.ContainsFunc(batch, func(work *plan.Container) bool { return podview.IsRunning(work.Status) }):
		// A container that is down has no clients to wait for.
		return 0
	case c.draft.Drain().Unsure:
		return max(c.options.GracePeriod, c.options.SettlePeriod)
	}
	return c.options.GracePeriod
}

// isRestarting reports whether a restart that we asked for is under way.
func (c *chooser) isRestarting() bool {
	for name, entry := range c.draft.Containers() {
		if entry.Restart != nil && !entry.Restart.Foreign && !c.isParked(name, entry) {
			return true
		}
	}
	return false
}

// isParked reports whether a container's restart waits behind a resize that the kubelet is not
// getting on with. The pod may serve until it does.
func (c *chooser) isParked(name string, entry record.Container) bool {
	return c.Facts.Parked && entry.Resize != nil && !entry.Restart.ChangesImage() && podview.IsRunning(podview.StatusOf(c.Pod, name))
}
