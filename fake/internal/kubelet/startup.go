package kubelet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// startup is what the kubelet believes of a container's startup probe. The probe takes a turn once in
// each period, counted here from the container's start.
type startup int

const (
	passed startup = iota
	starting
	// inherited is the result of the container before, which is shown until the probe's first turn.
	inherited
)

// firstStartup is for the container that is about to start.
func (k *Kubelet) firstStartup(p *podState, c *containerState, image Image) startup {
	if c.spec.StartupProbe == nil || image.StartTime == 0 {
		return passed
	}
	shown := slices.Concat(p.sync.status.InitContainerStatuses, p.sync.status.ContainerStatuses)
	wasStarted := func(s corev1.ContainerStatus) bool { return s.Name == c.spec.Name && ptr.Deref(s.Started, false) }
	if k.release.CarriesStatusOver() && slices.ContainsFunc(shown, wasStarted) {
		return inherited
	}
	return starting
}

// probeStartup reports whether the probe has taken a turn that changed its result.
func (k *Kubelet) probeStartup(p *podState, c *containerState) bool {
	run := c.run
	if run.startup == passed {
		return false
	}
	period := kube.Seconds(int64(cmp.Or(c.spec.StartupProbe.PeriodSeconds, 10)))
	passingTurn := (run.image.StartTime + period - 1).Truncate(period)
	switch {
	case run.startup == inherited && k.isDue(p, run.startedAt.Add(period)):
		run.startup, run.ready = starting, false
	case run.startup == starting && k.isDue(p, run.startedAt.Add(passingTurn)):
		run.startup = passed
	default:
		return false
	}
	return true
}
