package observe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// stoppedAfterARaise returns a pod whose container has exited gently since a restarting raise was asked.
func stoppedAfterARaise(asked time.Time) (*corev1.Pod, *record.Record) {
	before := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}}
	after := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}}
	after.Requests = after.Limits
	running := &corev1.ContainerStatus{Name: "a", ContainerID: "aimed", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	var draft record.Draft
	draft.AskResize(running, podview.AmountsOf(before), podview.AmountsOf(after), true, true)
	draft.AskIncrease(running, "10.0.0.1", podview.MemoryLimit, "1Gi")
	draft.BeginWait(asked, time.Minute, time.Second)
	draft.DateIncreases("a")

	return &corev1.Pod{
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "a", Resources: after}}},
		Status: corev1.PodStatus{PodIP: "10.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{
			Name: "a", ContainerID: "aimed",
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: podview.CrashLoop}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ContainerID: "aimed", StartedAt: metav1.NewTime(asked.Add(-time.Hour)), FinishedAt: metav1.NewTime(asked),
			}},
		}}},
	}, &draft.Record
}

func exitOf(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	return pod.Status.ContainerStatuses[0].LastTerminationState.Terminated
}

// startupProbeUnreadyAt gives the container a startup probe, and the time since which the pod's containers are not all ready.
func startupProbeUnreadyAt(unready time.Time) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].StartupProbe = &corev1.Probe{}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(unready)}}
	}
}

func TestABackOffProvesARaiseOnlyIfNothingElseCanHaveStoppedTheContainer(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		edit   func(*corev1.Pod)
		proven bool
	}{
		"a gentle stop":           {func(*corev1.Pod) {}, true},
		"a crash":                 {edit: func(pod *corev1.Pod) { exitOf(pod).ExitCode = 1 }},
		"a later container":       {edit: func(pod *corev1.Pod) { exitOf(pod).ContainerID = "later" }},
		"a liveness probe":        {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{} }},
		"a startup probe":         {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].StartupProbe = &corev1.Probe{} }},
		"another pod address":     {edit: func(pod *corev1.Pod) { pod.Status.PodIP = "10.0.0.2" }},
		"unready before the exit": {edit: startupProbeUnreadyAt(now.Add(-time.Minute))},
		"ready until the exit":    {startupProbeUnreadyAt(now), true},
		"a lost sandbox": {edit: func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, LastTransitionTime: metav1.NewTime(now)}}
		}},
	} {
		pod, stored := stoppedAfterARaise(now)
		c.edit(pod)

		facts := Pod(pod, stored, now, Options{})
		assert.Equal(t, c.proven, facts.Record.Container("a").MemoryIncrease == nil, name)
	}
}

func TestAKillIsTheKubeletsOnlyAtTheEndOfTheGracePeriod(t *testing.T) {
	asked := time.Now()
	for name, c := range map[string]struct {
		code      int32
		ran, seen time.Duration
		proven    bool
	}{
		"a kill that is seen early":     {137, time.Hour, 7 * time.Second, false},
		"a kill after the grace period": {137, 29 * time.Second, 29 * time.Second, true},
		"an error in answer to a stop":  {1, 8 * time.Second, 7 * time.Second, true},
		"a clock that was ahead":        {137, time.Hour, -time.Hour, true},
		"a short run that is seen late": {137, 8 * time.Second, time.Minute, false},
	} {
		pod, stored := stoppedAfterARaise(asked)
		status := &pod.Status.ContainerStatuses[0]
		status.ContainerID, status.State = "next", corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		status.Resources, exitOf(pod).ExitCode = &pod.Spec.Containers[0].Resources, c.code
		exitOf(pod).StartedAt = metav1.NewTime(asked.Add(-c.ran))

		facts := Pod(pod, stored, asked.Add(c.seen), Options{})
		assert.Nil(t, facts.Record.Container("a").Resize, name)
		assert.Equal(t, c.proven, facts.LimitDoubt.Phase == "", name)
	}
}
