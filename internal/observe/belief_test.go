package observe

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/record"
)

func TestNoTimeMakesAFrozenStatusBelievable(t *testing.T) {
	status := corev1.ContainerStatus{Name: "a", ContainerID: "old", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	rolledBack := &corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "a", Image: "app:1"}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}},
	}
	now := time.Now()
	var draft record.Draft
	draft.AskImage(&corev1.Pod{}, &status, record.ImageChange{From: "app:1", To: "app:2"})
	draft.AskImage(&corev1.Pod{}, &status, record.ImageChange{From: "app:2", To: "app:1"})
	draft.BeginWait(now, time.Minute, time.Second)

	for _, frozen := range []bool{false, true} {
		first := Pod(rolledBack, &draft.Record, now, Options{Frozen: frozen})
		later := Pod(rolledBack, &first.Record, now.Add(time.Hour), Options{Frozen: frozen})
		assert.Equal(t, frozen, later.Record.Container("a").Restart != nil, "frozen: %t", frozen)
	}
}
