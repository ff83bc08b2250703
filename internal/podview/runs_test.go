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
		"is stopped for a resize": {0, "Completed", time.Second, false},
	} {
		start := time.Now()
		status := corev1.ContainerStatus{
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: CrashLoop}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: c.code, Reason: c.reason, StartedAt: metav1.NewTime(start), FinishedAt: metav1.NewTime(start.Add(c.ran)),
			}},
		}
		assert.Equal(t, c.want, CannotStayUp(&status), name)
	}
}
