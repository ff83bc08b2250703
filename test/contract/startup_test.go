package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

const (
	startupProbe = `startupProbe: {exec: {command: [test, -e, /started]}, periodSeconds: 10, timeoutSeconds: 9, failureThreshold: 30}`
	slowToStart  = 22 * time.Second
)

// Each scenario changes the image just after the probe has had a turn, so that its next is far off.

func inheritedStart(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{}), startupProbe).await(`Ready`)
	pod.setImage(s.image("v2", fake.Image{StartTime: slowToStart})).await(`restarts=1`)
	assert.Equal(t, []bool{s.server.minor >= 35, s.server.minor >= 35}, []bool{*pod.app().Started, pod.app().Ready})
	assert.False(t, s.hasStarted(pod.await(`^Running restarts=1`).Pod))
	assert.True(t, s.hasStarted(pod.await(`Ready restarts=1`).Pod))
}

func inheritedStartOfASidecar(t *testing.T, s *stage) {
	v1 := s.image("v1", fake.Image{})
	pod := s.start(`initContainers: [{name: side, image: "`+v1+`", restartPolicy: Always, `+startupProbe+`}],`, v1, "").await(`Ready`)
	side := func() corev1.ContainerStatus { return pod.Status.InitContainerStatuses[0] }
	pod.patch(`spec: {initContainers: [{name: side, image: "`+s.image("v2", fake.Image{StartTime: slowToStart})+`"}]}`).
		until("the new sidecar", func() bool { return side().RestartCount == 1 })
	assert.Equal(t, s.server.minor >= 35, *side().Started)
	pod.await(`^Running restarts=0`)
	assert.False(t, *side().Started)
	pod.await(`Ready restarts=0`)
}

func inheritedStartInANewSandbox(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{StartTime: slow}), startupProbe).await(`Ready`)
	s.killSandbox(pod.Pod)
	assert.Equal(t, s.server.minor >= 35, *pod.await(`restarts=1`).app().Started)
}

// A restart disturbs every pod on the node, so this cannot play beside the other scenarios.
func TestARestartedKubeletCallsAStartingContainerStartedFrom135(t *testing.T) {
	playOnEachNode(t, since(35), map[string]func(*testing.T, *stage){"with no update": func(t *testing.T, s *stage) {
		pod := s.start("", s.image("v1", fake.Image{StartTime: time.Hour}), startupProbe).await(`^Running restarts=0`).stays(`^Running restarts=0`, slow+moment)
		s.restartKubelet()
		assert.False(t, s.hasStarted(pod.await(`Ready`).stays(`Ready`, slow+moment).Pod))
	}})
}
