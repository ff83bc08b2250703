package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// containerState is one container of a pod, across its restarts.
type containerState struct {
	spec          *corev1.Container // in the pod as last observed
	init, sidecar bool
	allocated     corev1.ResourceRequirements

	run      *containerRun // the latest, running or not
	previous *corev1.ContainerStateTerminated
	restarts int32
	cause    string
	waiting  *corev1.ContainerStateWaiting

	replacing bool       // from a planned stop until the next start succeeds or fails
	pullDone  *time.Time // set during a slow pull
	failures  int
	retryAt   time.Time
}

// containerRun is one process.
type containerRun struct {
	id, imageName string
	image         Image
	reported      reportedImage
	resources     corev1.ResourceRequirements
	env           map[string]string
	startedAt     time.Time
	ready         bool
	stopping      bool
	stopBegan     time.Time
	exit          *corev1.ContainerStateTerminated
}

const (
	reasonErrImagePull = "ErrImagePull"
	reasonCrashLoop    = "CrashLoopBackOff"
	// A container that has run for this long has its crashes forgiven.
	stableAfter = 10 * time.Minute
)

func (c *containerState) isRunning() bool   { return c.run != nil && c.run.exit == nil }
func (c *containerState) hasExited() bool   { return c.run != nil && c.run.exit != nil }
func (c *containerState) isPlainInit() bool { return c.init && !c.sidecar }

func (c *containerState) hasCompleted() bool { return c.hasExited() && c.run.exit.ExitCode == 0 }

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

// advanceContainers makes one transition. Like a kubelet's sync, it stops all that must stop, waits
// for them, and only then pulls and starts.
func (k *Kubelet) advanceContainers(p *podState) bool {
	first := func(transition func(*podState, *containerState) bool) bool {
		return slices.ContainsFunc(p.containers, func(c *containerState) bool { return c.isRunning() && transition(p, c) })
	}
	if first(k.runProcess) || (!p.isRestarting() && k.allocateResize(p)) || first(k.stopIfOutdated) || first(k.finishStop) {
		return true
	}
	if slices.ContainsFunc(p.containers, func(c *containerState) bool { return c.isRunning() && c.run.stopping }) {
		return false
	}
	return k.startNext(p) || (!p.isRestarting() && k.actuateResize(p))
}

// runProcess is what a container does of its own accord.
func (k *Kubelet) runProcess(p *podState, c *containerState) bool {
	switch image := c.run.image; {
	case c.run.stopping:
		return false
	case image.Crashes && k.isDue(p, c.run.startedAt.Add(image.CrashAfter)):
		k.crash(p, c)
	case c.isPlainInit() && !image.Crashes:
		c.cause = CauseCompletion
		k.record(p, c, false)
		k.exit(c, 0, "Completed")
	case !c.run.ready && !image.NeverReady && !c.isPlainInit():
		c.run.ready = true
	default:
		return false
	}
	return true
}

func (k *Kubelet) stopIfOutdated(p *podState, c *containerState) bool {
	switch {
	case c.run.stopping, c.isPlainInit():
		return false
	case c.run.imageName != c.spec.Image && (!c.sidecar || k.release.Minor >= 32):
		k.beginStop(p, c, CauseSpecChange)
	case c.mustRestartToResize(k.release.Minor >= 33):
		k.beginStop(p, c, CauseResize)
	default:
		return false
	}
	c.replacing = true
	return true
}

func (k *Kubelet) beginStop(p *podState, c *containerState, cause string) {
	c.cause, c.run.stopping, c.run.stopBegan = cause, true, k.now()
	k.record(p, c, false)
}

func (k *Kubelet) finishStop(p *podState, c *containerState) bool {
	if !c.run.stopping {
		return false
	}
	grace := kube.Seconds(ptr.Deref(p.seen.DeletionGracePeriodSeconds, ptr.Deref(p.seen.Spec.TerminationGracePeriodSeconds, 0)))
	if !k.isDue(p, c.run.stopBegan.Add(min(c.run.image.StopTime, grace))) {
		return false
	}
	if c.run.image.StopTime > grace {
		k.exit(c, 137, "Error")
	} else {
		k.exit(c, 0, "Completed")
	}
	return true
}

func (k *Kubelet) exit(c *containerState, code int32, reason string) {
	c.run.exit = &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, ContainerID: c.run.id, StartedAt: kube.APITime(c.run.startedAt), FinishedAt: kube.APITime(k.now()),
	}
}

// crash lets the first restart happen at once, and backs off from the second.
func (k *Kubelet) crash(p *podState, c *containerState) {
	k.exit(c, 1, "Error")
	if c.run.stopping {
		return
	}
	c.cause = CauseCrash
	k.record(p, c, false)
	if k.now().Sub(c.run.startedAt) >= stableAfter {
		c.failures = 0
	}
	if c.failures > 0 {
		c.retryAt = k.now().Add(k.backoff(c.failures))
	}
	c.failures++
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
	return (c.sidecar && !c.isRunning()) || (c.isPlainInit() && !c.hasCompleted())
}

func (k *Kubelet) startNext(p *podState) bool {
	initialized := p.isInitialized()
	for _, c := range p.containers {
		if c.run == nil || (c.hasExited() && (c.replacing || c.shouldRestart(p))) {
			if k.tryStart(p, c) {
				return true
			}
			if c.pullDone != nil {
				return false
			}
		}
		if !initialized && c.holdsUpInit() {
			return false
		}
	}
	return false
}

func (k *Kubelet) tryStart(p *podState, c *containerState) bool {
	if !c.replacing && !k.isDue(p, c.retryAt) {
		return c.showBackoff(p)
	}
	ref, valid := kube.ParseImageName(c.spec.Image)
	if !valid {
		return k.failStart(c, "InvalidImageName", fmt.Sprintf("Failed to apply default image tag %q: invalid reference format", c.spec.Image))
	}
	image, present := k.images.local(ref, c.spec.ImagePullPolicy)
	if !present {
		if c.spec.ImagePullPolicy == corev1.PullNever {
			return k.failStart(c, "ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", c.spec.Image))
		}
		if wait := k.images.lookUp(ref).PullTime; c.pullDone == nil && wait > 0 {
			c.pullDone = ptr.To(k.now().Add(wait))
			return true
		}
		if c.pullDone != nil && !k.isDue(p, *c.pullDone) {
			return false
		}
		if image, present = k.images.pull(ref); !present {
			return k.failStart(c, reasonErrImagePull, fmt.Sprintf("failed to pull and unpack image %q: not found", ref))
		}
	}
	k.start(p, c, image)
	return true
}

func (k *Kubelet) failStart(c *containerState, reason, message string) bool {
	c.replacing, c.pullDone = false, nil
	c.waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	c.failures++
	c.retryAt = k.now().Add(k.backoff(c.failures))
	return true
}

func (c *containerState) showBackoff(p *podState) bool {
	switch {
	case c.waiting == nil:
		c.waiting = &corev1.ContainerStateWaiting{Reason: reasonCrashLoop, Message: fmt.Sprintf(
			"back-off %s restarting failed container=%s pod=%s_%s(%s)",
			c.retryAt.Sub(c.run.exit.FinishedAt.Time).Truncate(time.Second), c.spec.Name, p.seen.Name, p.seen.Namespace, p.seen.UID)}
	case c.waiting.Reason == reasonErrImagePull:
		c.waiting = &corev1.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", c.spec.Image, c.waiting.Message),
		}
	default:
		return false
	}
	return true
}

func (k *Kubelet) start(p *podState, c *containerState, image Image) {
	if c.run != nil {
		c.previous = c.run.exit
		c.restarts++
	}
	if c.waiting != nil && c.waiting.Reason != reasonCrashLoop {
		c.failures = 0 // Failed pulls do not count against the process.
	}
	k.serial++
	c.replacing, c.pullDone, c.waiting, c.retryAt = false, nil, nil, time.Time{}
	c.run = &containerRun{
		id:        "containerd://" + strings.TrimPrefix(digestOf(fmt.Sprint(p.seen.UID, "/", k.serial)), "sha256:"),
		imageName: c.spec.Image, image: image, reported: k.images.reported[image.Content],
		resources: c.allocated, env: k.environment(p, c), startedAt: k.now(),
		ready: !image.NeverReady && !c.isPlainInit() && c.spec.ReadinessProbe == nil && c.spec.StartupProbe == nil,
	}
	k.record(p, c, true)
	switch {
	case len(c.spec.Command) > 0 && strings.HasPrefix(c.spec.Command[0], "/dev/null/"):
		// No image can hold a file there, so this is the one command known not to exist.
		k.crash(p, c)
		c.run.exit.ExitCode, c.run.exit.Reason, c.run.exit.StartedAt = 128, "StartError", metav1.Unix(0, 0)
		c.run.exit.Message = fmt.Sprintf("unable to start container process: exec: %q: not a directory", c.spec.Command[0])
	case image.Crashes && image.CrashAfter == 0:
		k.crash(p, c)
	}
}
