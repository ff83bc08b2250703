package podview

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
)

// ShortRun is the least that a container has to stay up for a resize to reach it with room to spare.
const ShortRun = 10 * time.Second

// The runtime's reasons for the end of a run.
const (
	oomKilled  = "OOMKilled"
	startError = "StartError"
)

// The exit codes of a process that SIGKILL or SIGTERM has ended.
const (
	killed     = 128 + 9
	terminated = 128 + 15
)

// lastRunFailedFast reports whether the container's last run ended in a failure soon after it began.
func lastRunFailedFast(status *corev1.ContainerStatus) bool {
	return failedFast(status.LastTerminationState.Terminated)
}

func failedFast(exit *corev1.ContainerStateTerminated) bool {
	if exit == nil || exit.ExitCode == 0 {
		return false
	}
	neverStarted := exit.StartedAt.Unix() <= 0
	return neverStarted || exit.FinishedAt.Sub(exit.StartedAt.Time) < ShortRun
}

// CannotStayUp reports whether the container is in a crash loop that leaves no time to resize it.
// planned is how many of its restarts were for updates.
func CannotStayUp(pod *corev1.Pod, status *corev1.ContainerStatus, planned int32) bool {
	exit := lastExit(status)
	if exit == nil || !isHeldBack(status) {
		return false
	}
	if exit.Reason == startError {
		// The runtime also fails a start for passing causes, such as a lost sandbox.
		return ExceedsPodCPU(status) || strings.Contains(exit.Message, "memory limit") || wasLongUnready(pod, exit)
	}
	// Under systemd, a kill for lack of memory can look like any other. But it comes again and again.
	const killsInALoop = 3
	firstBackOff := status.State.Waiting != nil && strings.HasPrefix(status.State.Waiting.Message, "back-off 10s ")
	return exit.Reason == oomKilled || failedByItself(exit) || failedFast(exit) && status.RestartCount-planned >= killsInALoop && !firstBackOff
}

// lastExit is the end of the container's latest run that has one.
func lastExit(status *corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// isHeldBack reports whether the kubelet waits before it starts the container again. It does after two
// failures within ten minutes, but status goes on showing the second until the next sync. The first
// may be that of another image, so the two have to be alike.
func isHeldBack(status *corev1.ContainerStatus) bool {
	const backOffLapses = 10 * time.Minute
	if exit, before := status.State.Terminated, status.LastTerminationState.Terminated; exit != nil && before != nil {
		return ExitedAbruptly(status) && exit.ExitCode == before.ExitCode && exit.FinishedAt.Sub(before.FinishedAt.Time) < backOffLapses
	}
	return WaitingReason(status) == CrashLoop || WaitingReason(status) == "RunContainerError"
}

// wasLongUnready reports whether some container had been unready for a minute by the time of the exit.
// Both times are the node's.
func wasLongUnready(pod *corev1.Pod, exit *corev1.ContainerStateTerminated) bool {
	ready := condition.Get(pod, corev1.ContainersReady)
	return ready != nil && ready.Status == corev1.ConditionFalse && exit.FinishedAt.Sub(ready.LastTransitionTime.Time) >= time.Minute
}

// failedByItself leaves out a container that someone has killed, which says nothing about its next run.
func failedByItself(exit *corev1.ContainerStateTerminated) bool {
	return failedFast(exit) && (exit.ExitCode != killed || exit.Reason == oomKilled)
}

// ExceedsPodCPU reports whether the container is down because its last start had a CPU limit above that
// of the pod's cgroup. Only cgroup v1 refuses that, and only the runtime's message tells.
func ExceedsPodCPU(status *corev1.ContainerStatus) bool {
	exit := lastExit(status)
	return !IsRunning(status) && exit != nil && exit.Reason == startError && strings.Contains(exit.Message, "cpu.cfs_quota_us")
}

// Probation returns how much longer a running container has to last to be out of its crash loop.
// It compares the node's clock with ours, so under skew it says zero rather than a long time.
func Probation(status *corev1.ContainerStatus, now time.Time) time.Duration {
	if !IsRunning(status) || !lastRunFailedFast(status) {
		return 0
	}
	if age := now.Sub(status.State.Running.StartedAt.Time); age.Abs() < ShortRun {
		return ShortRun - age
	}
	return 0
}

// StaysUp reports whether the container runs, and is out of any crash loop.
func StaysUp(status *corev1.ContainerStatus, now time.Time) bool {
	return IsRunning(status) && Probation(status, now) == 0
}

// WasFoundDead reports whether there is a sign that the container's last run ended before the kubelet
// came to stop it. The kubelet stops and starts within one sync, so a restart of its own making shows
// in no condition, except through a probe.
func WasFoundDead(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	exit := status.LastTerminationState.Terminated
	if exit == nil {
		return false
	}
	probed, lasting := false, 0
	for other := range Containers(&pod.Spec) {
		probed = probed || other.ReadinessProbe != nil || other.StartupProbe != nil
		if !other.RunsOnce() {
			lasting++
		}
	}
	// Any container moves ContainersReady, so among several it takes an abrupt exit too.
	shownDown := !probed && movedSinceExit(pod, corev1.ContainersReady, exit) && (lasting == 1 || ExitedAbruptly(status))
	// Times are in whole seconds, so a run within one second leaves only its exit code to go by.
	failedAtOnce := ExitedAbruptly(status) && exit.FinishedAt.Equal(&exit.StartedAt)
	return exit.Reason == oomKilled || failedAtOnce || shownDown || sandboxMovedSinceExit(pod, status)
}

// WasStoppedForSpec reports whether the container's last run ended cleanly, and with no sign of another
// cause than a change of its spec. podIP is the pod's address from before that.
func WasStoppedForSpec(pod *corev1.Pod, c Container, status *corev1.ContainerStatus, podIP string) bool {
	exit := status.LastTerminationState.Terminated
	// A failed probe and a lost sandbox stop a container just as gently. One that was ready until then had passed its startup probe.
	probed := c.LivenessProbe != nil || c.StartupProbe != nil && !movedSinceExit(pod, corev1.ContainersReady, exit)
	return exit != nil && !ExitedAbruptly(status) && !probed && podIP == pod.Status.PodIP && !sandboxMovedSinceExit(pod, status)
}

const sandboxPrefix = "sandbox@"

// SandboxOf names the pod's sandbox by the time at which it became ready. It is empty if there is none.
func SandboxOf(pod *corev1.Pod) string {
	if !condition.IsTrue(pod, corev1.PodReadyToStartContainers) {
		return ""
	}
	return sandboxPrefix + condition.Get(pod, corev1.PodReadyToStartContainers).LastTransitionTime.UTC().Format(time.RFC3339)
}

// IsSandbox tells such a name from a container's ID.
func IsSandbox(name string) bool { return strings.HasPrefix(name, sandboxPrefix) }

// sandboxMovedSinceExit reports whether the pod has lost or got a sandbox since the container's last run.
func sandboxMovedSinceExit(pod *corev1.Pod, status *corev1.ContainerStatus) bool {
	return movedSinceExit(pod, corev1.PodReadyToStartContainers, status.LastTerminationState.Terminated)
}

func movedSinceExit(pod *corev1.Pod, name corev1.PodConditionType, exit *corev1.ContainerStateTerminated) bool {
	moved := condition.Get(pod, name)
	return exit != nil && moved != nil && moved.LastTransitionTime.After(exit.StartedAt.Time) && !moved.LastTransitionTime.Before(&exit.FinishedAt)
}

// ExitedAbruptly reports whether the container's last run ended other than as most do when told to stop.
func ExitedAbruptly(status *corev1.ContainerStatus) bool {
	exit := status.LastTerminationState.Terminated
	return exit != nil && exit.ExitCode != 0 && exit.ExitCode != terminated
}

// WasKilledWithin reports whether the container's last run was killed sooner than the kubelet would have,
// given that it cannot have been told to stop more than elapsed ago. The kubelet kills only at the end of
// the grace period, which it counts in whole seconds.
func WasKilledWithin(pod *corev1.Pod, status *corev1.ContainerStatus, elapsed time.Duration) bool {
	const rounding = 2 * time.Second
	exit := status.LastTerminationState.Terminated
	if exit == nil || exit.ExitCode != killed {
		return false
	}
	// Nor can it have been told before it started, however late the kill is seen.
	ran, early := exit.FinishedAt.Sub(exit.StartedAt.Time), TerminationGrace(pod)-rounding
	return elapsed >= 0 && elapsed < early || ran < early
}

// HasPodLimit reports whether the pod's own cgroup has the limit, which it does if every container has.
func HasPodLimit(pod *corev1.Pod, limit Slot) bool {
	for c := range Containers(&pod.Spec) {
		if q, _ := limit.In(c.Resources); q.IsZero() {
			return false
		}
	}
	return true
}

// TerminationGrace is the longest that a container of the pod can take to stop.
func TerminationGrace(pod *corev1.Pod) time.Duration {
	const longest = int64(365 * 24 * time.Hour / time.Second)
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	return time.Duration(min(seconds, longest)) * time.Second
}
