package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// containerState is one container of a pod, across its restarts.
type containerState struct {
	spec                *corev1.Container // in the pod as last observed
	init, sidecar       bool
	admitted, allocated corev1.ResourceRequirements
	cgroup              corev1.ResourceRequirements // allocated, with the limits that it inherits from the pod

	run          *containerRun // the latest, running or not
	previous     *corev1.ContainerStateTerminated
	previousExit time.Time
	exitAtSync   time.Time // lastExit when the sync began
	restarts     int32
	cause        string
	rerun        bool // it has to start in a new sandbox, however it exited
	attempts
}

// containerRun is one process.
type containerRun struct {
	id, imageName string
	image         Image
	reported      reportedImage
	resources     corev1.ResourceRequirements
	firstLimits   corev1.ResourceList
	cgroup        corev1.ResourceRequirements
	imageVolumes  map[string]string // content by mount path
	env           map[string]string
	startedAt     time.Time
	startup       startup
	ready         bool
	pod           *livePod // the version that it was started from
	stopping      bool
	stopBegan     time.Time
	graceBegan    *time.Time // set while the kubelet waits for it to stop
	exitedAt      time.Time
	exit          *corev1.ContainerStateTerminated
}

func (c *containerState) isRunning() bool   { return c.run != nil && c.run.exit == nil }
func (c *containerState) hasExited() bool   { return c.run != nil && c.run.exit != nil }
func (c *containerState) isPlainInit() bool { return c.init && !c.sidecar }

func (c *containerState) hasCompleted() bool { return c.hasExited() && c.run.exit.ExitCode == 0 }

func (c *containerState) isProbed() bool {
	return c.spec.ReadinessProbe != nil || c.spec.StartupProbe != nil
}

// lastExit is when the container last exited, or zero if it never has.
func (c *containerState) lastExit() time.Time {
	if c.hasExited() {
		return c.run.exitedAt
	}
	return c.previousExit
}

func (c *containerState) wantsStart(p *podState) bool {
	return c.run == nil || (c.hasExited() && (c.rerun || c.shouldRestart(p)))
}

func (c *containerState) shouldRestart(p *podState) bool {
	policy := p.seen.Spec.RestartPolicy
	switch {
	case c.sidecar:
		return true
	case c.hasCompleted():
		return !c.init && policy == corev1.RestartPolicyAlways
	}
	return policy != corev1.RestartPolicyNever
}

// runProcess is what a container does of its own accord, in or out of a sync.
func (k *Kubelet) runProcess(p *podState, c *containerState) bool {
	if !c.isRunning() {
		return false
	}
	switch image := c.run.image; {
	case !c.run.stopping && k.crashIfDue(p, c):
	case !c.run.stopping && c.isPlainInit() && !p.isDoomed(c):
		c.cause = CauseCompletion
		k.record(p, c, false)
		k.exit(c, 0, "Completed")
	case c.run.stopping && c.run.graceBegan == nil && k.isDue(p, c.run.stopBegan.Add(image.StopTime)):
		k.exit(c, 0, "Completed") // The kubelet that told it to stop has been restarted since.
	case k.probeStartup(p, c):
	case !c.run.ready && !image.NeverReady && !c.isPlainInit() && c.run.startup != starting:
		c.run.ready = true
	default:
		return false
	}
	return true
}

func (p *podState) isDoomed(c *containerState) bool { return c.run.image.Crashes || p.isOutOfMemory(c) }

func (k *Kubelet) crashIfDue(p *podState, c *containerState) bool {
	switch {
	case !p.isDoomed(c) || !k.isDue(p, c.run.startedAt.Add(c.run.image.CrashAfter)):
		return false
	case p.isOutOfMemory(c) && k.opts.Systemd:
		k.crash(p, c, 137, "Error")
	case p.isOutOfMemory(c):
		k.crash(p, c, 137, "OOMKilled")
	default:
		k.crash(p, c, 1, "Error")
	}
	return true
}

// stopFor returns the task of telling a container to stop and waiting until it has.
func stopFor(cause string) func(*Kubelet, *podState, *containerState) progress {
	return func(k *Kubelet, p *podState, c *containerState) progress {
		switch {
		case c.isRunning() && c.run.graceBegan == nil:
			k.signal(p, c, cause)
			return advanced
		case c.isRunning() && !k.finishStop(p, c):
			return blocked
		}
		return finished
	}
}

// signal begins the grace period. A second signal does not make the process start its shutdown again.
func (k *Kubelet) signal(p *podState, c *containerState, cause string) {
	c.run.graceBegan = ptr.To(k.now())
	if !c.run.stopping {
		c.cause, c.run.stopping, c.run.stopBegan = cause, true, k.now()
		k.record(p, c, false)
	}
}

func (k *Kubelet) finishStop(p *podState, c *containerState) bool {
	grace := kube.Seconds(ptr.Deref(p.seen.DeletionGracePeriodSeconds, ptr.Deref(p.seen.Spec.TerminationGracePeriodSeconds, 0)))
	end, code, reason := c.run.stopBegan.Add(c.run.image.StopTime), int32(0), "Completed"
	if kill := c.run.graceBegan.Add(grace); kill.Before(end) {
		end, code, reason = kill, 137, "Error"
	}
	if !k.isDue(p, end) {
		return false
	}
	k.exit(c, code, reason)
	return true
}

func (k *Kubelet) exit(c *containerState, code int32, reason string) {
	c.run.exitedAt = k.now()
	c.run.exit = &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, ContainerID: c.run.id, StartedAt: kube.APITime(c.run.startedAt), FinishedAt: kube.APITime(k.now()),
	}
}

func (k *Kubelet) crash(p *podState, c *containerState, code int32, reason string) {
	k.exit(c, code, reason)
	if !c.run.stopping {
		c.cause = CauseCrash
		k.record(p, c, false)
	}
}

func (p *podState) isInitialized() bool {
	for _, c := range p.containers {
		if !c.init && c.run != nil {
			return true
		}
	}
	return !slices.ContainsFunc(p.containers, (*containerState).holdsUpInit)
}

func (c *containerState) holdsUpInit() bool {
	return (c.sidecar && (!c.isRunning() || c.run.startup == starting)) || (c.isPlainInit() && (c.rerun || !c.hasCompleted()))
}
