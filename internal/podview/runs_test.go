package podview

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyAContainerThatFailsByItselfCannotStayUp(t *testing.T) {
	for name, c := range map[string]struct {
		code   int32
		reason string
		ran    time.Duration
		want   bool
	}{
		"fails at once":           {1, "Error", time.Second, true},
		"fails after a while":     {1, "Error", time.Minute, false},
		"runs out of memory":      {137, "OOMKilled", time.Minute, true},
		"is killed from outside":  {137, "Error", time.Second, false},
		"is stopped by a probe":   {143, "Error", time.Second, true},
		"is stopped for a resize": {0, "Completed", time.Second, false},
	} {
		start := time.Now()
		status := corev1.ContainerStatus{
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: CrashLoop}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: c.code, Reason: c.reason, StartedAt: metav1.NewTime(start), FinishedAt: metav1.NewTime(start.Add(c.ran)),
			}},
		}
		assert.Equal(t, c.want, CannotStayUp(&corev1.Pod{}, &status, 0), name)
	}
}

func TestAFailedStartCountsOnlyIfALimitCausedItOrItLasts(t *testing.T) {
	const lostSandbox = "unable to create new parent process: namespace path: lstat /proc/10669/ns/ipc: no such file or directory"
	for _, c := range []struct {
		message string
		unready time.Duration
		want    bool
	}{
		{lostSandbox, 0, false},
		{lostSandbox, 59 * time.Second, false},
		{"fork/exec /usr/bin/runc: cannot allocate memory", 0, false},
		{"write init-p: broken pipe", time.Minute, true},
		{"container init was OOM-killed (memory limit too low?)", 0, true},
		{"unable to set memory limit to 262144 (current usage: 2498560, peak usage: 2772992)", 0, true},
		{"write /sys/fs/cgroup/cpu/kubepods/pod1/2/cpu.cfs_quota_us: invalid argument", 0, true},
	} {
		now := time.Now()
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.ContainersReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now.Add(-c.unready))},
		}}}
		// One failure is enough for the kubelet to show either.
		for _, waiting := range []string{"RunContainerError", CrashLoop} {
			status := corev1.ContainerStatus{
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waiting}},
				LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					ExitCode: 128, Reason: "StartError", Message: c.message, StartedAt: metav1.Unix(0, 0), FinishedAt: metav1.NewTime(now),
				}},
			}
			assert.Equal(t, c.want, CannotStayUp(pod, &status, 0), "%s: %+v", waiting, c)
		}
	}
}

func TestAnExitIsALoopOnlyIfItRepeats(t *testing.T) {
	exit := func(code int32, ago time.Duration) corev1.ContainerState {
		at := metav1.NewTime(time.Now().Add(-ago))
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: at, FinishedAt: at}}
	}
	waits := func(length string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: CrashLoop, Message: "back-off " + length + " restarting"}}
	}
	for name, c := range map[string]struct {
		now, before corev1.ContainerState
		restarts    int32
		want        bool
	}{
		"two failures":               {exit(1, 0), exit(1, time.Minute), 1, true},
		"two failures, far apart":    {exit(1, 0), exit(1, time.Hour), 1, false},
		"a failure after an update":  {exit(1, 0), exit(0, time.Minute), 1, false},
		"two kills":                  {exit(137, 0), exit(137, time.Minute), 1, false},
		"a kill after a failure":     {exit(137, 0), exit(1, time.Minute), 3, false},
		"four kills":                 {exit(137, 0), exit(137, time.Minute), 3, true},
		"four kills, in a back-off":  {waits("40s"), exit(137, 0), 3, true},
		"a kill after three updates": {waits("10s"), exit(137, 0), 3, false},
	} {
		status := corev1.ContainerStatus{State: c.now, LastTerminationState: c.before, RestartCount: c.restarts}
		assert.Equal(t, c.want, CannotStayUp(&corev1.Pod{}, &status, 0), name)
	}
}
