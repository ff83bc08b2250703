package kubelet

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	reasonErrImagePull = "ErrImagePull"
	reasonPullBackOff  = "ImagePullBackOff"
	reasonCrashLoop    = "CrashLoopBackOff"
)

// attempts is what the kubelet remembers of its tries to start a container. It is in memory only.
type attempts struct {
	waiting  *corev1.ContainerStateWaiting // why the last try failed; shown until one succeeds
	failed   startKey                      // what that try was for
	retryAt  time.Time
	pullDone *time.Time // set during a slow pull
	unpulled string     // the image that the last try could not get
	volumes  []string   // the content of the pod's volumes, as far as the try under way has got
	starts   map[startKey]backoff
	pulls    map[string]backoff // by image name
}

func noAttempts() attempts {
	return attempts{starts: map[startKey]backoff{}, pulls: map[string]backoff{}}
}

// startKey is what a back-off is kept for: a container with another image name or size starts at once.
type startKey struct{ image, resources string }

func (k *Kubelet) startKey(p *podState, c *containerState) startKey {
	resources := k.resourcesToStart(p, c)
	return startKey{c.spec.Image, resources.String()}
}

// backoff is a wait that doubles each time that it is armed.
type backoff struct {
	wait    time.Duration
	armedAt time.Time
}

// until returns the end of the wait that follows an event. Ten quiet minutes clear a back-off.
func (b backoff) until(event time.Time) time.Time {
	if event.Sub(b.armedAt) > 10*time.Minute {
		return event
	}
	return event.Add(b.wait)
}

func (k *Kubelet) longestBackoff() time.Duration { return 30 * k.opts.Backoff }

func (k *Kubelet) arm(b backoff, event time.Time) backoff {
	doubled := 2 * b.until(event).Sub(event)
	return backoff{wait: min(max(doubled, k.opts.Backoff), k.longestBackoff()), armedAt: k.now()}
}

func (k *Kubelet) isAttemptDue(p *podState, c *containerState) bool {
	return c.waiting == nil || c.failed != k.startKey(p, c) || c.waiting.Reason == reasonErrImagePull || k.isDue(p, c.retryAt)
}

// hastenRetry is for a change to the pod: any change brings a sync, and every sync tries again.
func (a *attempts) hastenRetry() {
	if a.waiting != nil && a.waiting.Reason != reasonErrImagePull {
		a.retryAt = time.Time{}
	}
}

// tryStart checks the back-off, gets the images and starts the container. It gets the image of every
// image volume again, and not only of those that the container mounts.
func (k *Kubelet) tryStart(p *podState, c *containerState) progress {
	if c.pullDone == nil && (k.showPullBackOff(p, c) || k.holdBack(p, c)) {
		return finished
	}
	for _, volume := range p.seen.newer.Volumes[len(c.volumes):] {
		var got obtained
		if source := volume.Image; source != nil {
			if got = k.obtain(p, c, source.Reference, source.PullPolicy); got.progress != finished {
				return got.progress
			}
		}
		if got.reason != "" && slices.ContainsFunc(c.spec.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			return k.failImage(p, c, volume.Image.Reference, got)
		}
		c.volumes = append(c.volumes, got.image.Content)
	}
	switch got := k.obtain(p, c, c.spec.Image, c.spec.ImagePullPolicy); {
	case got.progress != finished:
		return got.progress
	case got.reason != "":
		return k.failImage(p, c, c.spec.Image, got)
	default:
		return k.start(p, c, got.image)
	}
}

// showPullBackOff is the try that follows a failed pull at once, and only changes the reason.
func (k *Kubelet) showPullBackOff(p *podState, c *containerState) bool {
	justFailed := c.waiting != nil && c.waiting.Reason == reasonErrImagePull && c.failed == k.startKey(p, c) && k.now().Before(c.retryAt)
	if justFailed {
		c.waiting = &corev1.ContainerStateWaiting{Reason: reasonPullBackOff, Message: pullBackOffMessage(c.unpulled)}
	}
	return justFailed
}

// holdBack applies the back-off for restarts. Every try arms it, crash or no crash, if the container
// had an exited run when the sync began. The wait counts from that exit.
func (k *Kubelet) holdBack(p *podState, c *containerState) bool {
	if c.exitAtSync.IsZero() {
		return false
	}
	key := k.startKey(p, c)
	b := c.starts[key]
	if !k.now().Before(b.until(c.exitAtSync)) {
		c.starts[key] = k.arm(b, c.exitAtSync)
		return false
	}
	k.fail(p, c, reasonCrashLoop, fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)",
		b.wait, c.spec.Name, p.seen.Name, p.seen.Namespace, p.seen.UID), b.until(c.lastExit()))
	return true
}

// failImage ends a try that got no image. A kubelet tries again every few seconds, and each try
// doubles the back-off for restarts, so that it outgrows the time since the exit and the reason
// turns to CrashLoopBackOff. The loop makes up for tries that a jump of the clock has skipped.
func (k *Kubelet) failImage(p *podState, c *containerState, name string, got obtained) progress {
	if exit, key := c.lastExit(), k.startKey(p, c); !exit.IsZero() {
		for c.starts[key].wait < k.longestBackoff() && !k.now().Before(c.starts[key].until(exit)) {
			c.starts[key] = k.arm(c.starts[key], exit)
		}
	}
	c.unpulled = name
	k.fail(p, c, got.reason, got.message, k.now().Add(k.opts.Backoff))
	return finished
}

func (k *Kubelet) fail(p *podState, c *containerState, reason, message string, retryAt time.Time) {
	c.waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	c.failed, c.retryAt, c.pullDone, c.volumes = k.startKey(p, c), retryAt, nil, nil
}

func (k *Kubelet) start(p *podState, c *containerState, image Image) progress {
	if k.opts.Runtime == RuntimeCRIO && lacksCommand(c) {
		k.fail(p, c, "CreateContainerError", fmt.Sprintf("container create failed: executable file `%s` not found", c.spec.Command[0]), k.now().Add(k.opts.Backoff))
		return finished
	}
	startup := k.firstStartup(p, c, image)
	if c.run != nil {
		c.previous = c.run.exit
		c.previousExit = c.run.exitedAt
		c.restarts++
	}
	k.serial++
	resources := k.resourcesToStart(p, c)
	c.run = &containerRun{
		id:        k.scheme() + strings.TrimPrefix(digestOf(fmt.Sprint(p.seen.UID, "/", k.serial)), "sha256:"),
		imageName: c.spec.Image, image: image, pod: p.seen,
		resources: resources, firstLimits: resources.Limits, cgroup: p.podLevel.cgroupOf(resources), imageVolumes: p.imageVolumesOf(c),
		env: k.environment(p, c), startedAt: k.now(), startup: startup,
		ready: !image.NeverReady && !c.isPlainInit() && (!c.isProbed() || startup == inherited && c.spec.ReadinessProbe == nil),
	}
	c.rerun, c.waiting, c.volumes = false, nil, nil
	k.record(p, c, true)
	switch problem := k.startProblem(p, c); {
	case problem != "":
		k.crash(p, c, 128, "StartError")
		c.run.exit.StartedAt, c.run.exit.Message = metav1.Unix(0, 0), problem
		if c.shouldRestart(p) {
			k.fail(p, c, "RunContainerError", problem, k.now())
		}
	case image.CrashAfter == 0:
		k.crashIfDue(p, c)
	}
	return finished
}

// lacksCommand knows one command not to exist: no image can hold a file under /dev/null.
func lacksCommand(c *containerState) bool {
	return len(c.spec.Command) > 0 && strings.HasPrefix(c.spec.Command[0], "/dev/null/")
}

// startProblem returns the runtime's message if it cannot start the container's process.
func (k *Kubelet) startProblem(p *podState, c *containerState) string {
	const prefix = "failed to create containerd task: failed to create shim task: OCI runtime create failed: " +
		"runc create failed: unable to start container process: "
	if lacksCommand(c) {
		return prefix + fmt.Sprintf("exec: %q: not a directory", c.spec.Command[0])
	}
	// Only cgroup v1 refuses this, and a pod with limits of its own is taken to run under v2.
	refuses := len(p.podLevel.allocated.Limits) == 0 && !k.opts.NoCPUQuota
	if limit := c.run.resources.Limits.Cpu(); refuses && exceeds(*limit, p.cgroup[corev1.ResourceCPU]) {
		return prefix + fmt.Sprintf("error during container init: error setting cgroup config for procHooks process: "+
			`failed to write "%d": write /sys/fs/cgroup/cpu/kubepods/pod%s/%s/cpu.cfs_quota_us: invalid argument: unknown`,
			limit.MilliValue()*100, p.seen.UID, path.Base(c.run.id))
	}
	return ""
}
