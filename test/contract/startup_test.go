package contract

import (
	"fmt"
	"strings"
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

// assertInherits replaces the container whose status is given, until that shows the new one as started at
// once. It takes a few tries, because the probe's next turn may come ahead of the first look.
func assertInherits(t *testing.T, pod *actor, status func() corev1.ContainerStatus, replace func(try int)) {
	newer, inherited := pod.stage.server.minor >= 35, false
	for try := 0; try == 0 || try < 3 && newer && !inherited; try++ {
		pod.until("the start", func() bool { return strings.Contains(summary(pod.Pod), "Ready") && *status().Started })
		old := status().ContainerID
		replace(try)
		pod.until("a new container", func() bool { return status().State.Running != nil && status().ContainerID != old })
		inherited = *status().Started
		pod.until("the probe's turn", func() bool { return !*status().Started })
	}
	assert.Equal(t, newer, inherited)
}

func (s *stage) slowImage(try int) string {
	return s.image(fmt.Sprint("slow-", try), fake.Image{StartTime: slowToStart})
}

func inheritedStart(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{}), startupProbe)
	assertInherits(t, pod, pod.app, func(try int) { pod.setImage(s.slowImage(try)) })
	assert.False(t, s.hasStarted(pod.await(`^Running restarts`).Pod))
	assert.True(t, s.hasStarted(pod.await(`Ready`).Pod))
}

func inheritedStartOfASidecar(t *testing.T, s *stage) {
	v1 := s.image("v1", fake.Image{})
	pod := s.start(`initContainers: [{name: side, image: "`+v1+`", restartPolicy: Always, `+startupProbe+`}],`, v1, "")
	assertInherits(t, pod, func() corev1.ContainerStatus { return pod.Status.InitContainerStatuses[0] }, func(try int) {
		pod.patch(`spec: {initContainers: [{name: side, image: "` + s.slowImage(try) + `"}]}`)
	})
}

func inheritedStartInANewSandbox(t *testing.T, s *stage) {
	pod := s.start("", s.slowImage(0), startupProbe)
	assertInherits(t, pod, pod.app, func(int) { s.killSandbox(pod.Pod) })
}

// A restart disturbs every pod on the node, so this cannot play beside the other scenarios.
func TestARestartedKubeletCallsAStartingContainerStartedFrom135(t *testing.T) {
	playOnEachNode(t, since(35), map[string]func(*testing.T, *stage){"with no update": func(t *testing.T, s *stage) {
		pod := s.start("", s.image("v1", fake.Image{StartTime: time.Hour}), startupProbe).await(`^Running restarts=0`).stays(`^Running restarts=0`, slow+moment)
		s.restartKubelet()
		assert.False(t, s.hasStarted(pod.await(`Ready`).stays(`Ready`, slow+moment).Pod))
	}})
}
