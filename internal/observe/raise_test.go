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

func TestABackOffProvesARaiseOnlyIfNothingElseCanHaveStoppedTheContainer(t *testing.T) {
	now := time.Now()
	exitOf := func(pod *corev1.Pod) *corev1.ContainerStateTerminated {
		return pod.Status.ContainerStatuses[0].LastTerminationState.Terminated
	}
	for name, c := range map[string]struct {
		edit   func(*corev1.Pod)
		proven bool
	}{
		"a gentle stop":       {func(*corev1.Pod) {}, true},
		"a crash":             {edit: func(pod *corev1.Pod) { exitOf(pod).ExitCode = 1 }},
		"a later container":   {edit: func(pod *corev1.Pod) { exitOf(pod).ContainerID = "later" }},
		"a liveness probe":    {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].LivenessProbe = &corev1.Probe{} }},
		"a startup probe":     {edit: func(pod *corev1.Pod) { pod.Spec.Containers[0].StartupProbe = &corev1.Probe{} }},
		"another pod address": {edit: func(pod *corev1.Pod) { pod.Status.PodIP = "10.0.0.2" }},
		"a lost sandbox": {edit: func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, LastTransitionTime: metav1.NewTime(now)}}
		}},
	} {
		before := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}}
		after := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}}
		running := &corev1.ContainerStatus{Name: "a", ContainerID: "aimed", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		var draft record.Draft
		draft.AskResize(running, podview.AmountsOf(before), podview.AmountsOf(after), true)
		draft.AskRaise(running, "10.0.0.1", podview.MemoryLimit, "1Gi")
		draft.BeginWait(now, time.Minute, time.Second)

		pod := &corev1.Pod{
			Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "a", Resources: after}}},
			Status: corev1.PodStatus{PodIP: "10.0.0.1", ContainerStatuses: []corev1.ContainerStatus{{
				Name: "a", ContainerID: "aimed",
				State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: podview.CrashLoop}},
				LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					ContainerID: "aimed", StartedAt: metav1.NewTime(now.Add(-time.Hour)), FinishedAt: metav1.NewTime(now),
				}},
			}}},
		}
		c.edit(pod)

		facts := Pod(pod, &draft.Record, now, Options{})
		assert.Equal(t, c.proven, facts.Record.Container("a").MemoryRaise == nil, name)
	}
}
