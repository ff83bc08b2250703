package contract

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

const (
	podLimited = `resources: {requests: {cpu: 100m, memory: 32Mi}, limits: {memory: 64Mi}},`
	readsLimit = `env: [{name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]`
)

func since(minor int) func(release) bool { return func(r release) bool { return r.minor >= minor } }

func TestKubeletsApplyPodLevelResources(t *testing.T) {
	playOnEachNode(t, since(34), map[string]func(*testing.T, *stage){
		"a container inherits the pod's limit": func(t *testing.T, s *stage) {
			pod := s.start(podLimited, s.image("v1", fake.Image{}), readsLimit).await(`Ready`)
			assert.Equal(t, 64*mebibyte, s.memoryLimit(pod.Pod))
			assert.Equal(t, "64", s.env(pod.Pod, "LIMIT"))
		},
		"the pod's request takes room": func(t *testing.T, s *stage) {
			pod := s.start(`resources: {requests: {cpu: 1000}},`, s.image("v1", fake.Image{}), "").await(`^Failed`)
			assert.Equal(t, "OutOfcpu", pod.Status.Reason)
		},
	})
}

// setPodMemory resizes the pod's own limit.
func (a *actor) setPodMemory(limit string) *actor {
	return a.patch(`spec: {resources: {limits: {memory: `+limit+`}}}`, "resize")
}

// awaitPodMemory waits until the pod's status shows the limit and no resize is under way.
func (a *actor) awaitPodMemory(limit string) *actor {
	a.stage.t.Helper()
	return a.until("the pod limit "+limit, func() bool {
		return strings.HasSuffix(amounts(a.raw, "status", "resources"), "/"+limit) && !strings.Contains(summary(a.Pod), "PodResize")
	})
}

func TestKubeletsResizeWholePods(t *testing.T) {
	playOnEachNode(t, since(36), map[string]func(*testing.T, *stage){
		"an inherited limit follows, and an env var does not": func(t *testing.T, s *stage) {
			pod := s.start(podLimited, s.image("v1", fake.Image{}), readsLimit).await(`Ready`).awaitPodMemory("64Mi")
			pod.setPodMemory("96Mi").awaitPodMemory("96Mi").stays(`Ready restarts=0`, moment)
			assert.Equal(t, 96*mebibyte, s.memoryLimit(pod.Pod))
			assert.Equal(t, "64", s.env(pod.Pod, "LIMIT"))
		},
		"a container restarts for a limit that it inherits": func(t *testing.T, s *stage) {
			pod := s.start(podLimited, s.image("v1", fake.Image{}), readsLimit+","+restarting).await(`Ready`)
			pod.setPodMemory("96Mi").await(`Ready restarts=1`).awaitPodMemory("96Mi")
			assert.Equal(t, 96*mebibyte, s.memoryLimit(pod.Pod))
			assert.Equal(t, "96", s.env(pod.Pod, "LIMIT"))
		},
		"a container with a limit of its own does not": func(t *testing.T, s *stage) {
			pod := s.start(podLimited, s.image("v1", fake.Image{}), limited+","+restarting).await(`Ready`)
			pod.setPodMemory("96Mi").awaitPodMemory("96Mi").stays(`Ready restarts=0`, moment)
			assert.Equal(t, 32*mebibyte, s.memoryLimit(pod.Pod))
		},
		"a finished init container shows its new size": func(t *testing.T, s *stage) {
			image := s.image("v1", fake.Image{})
			pod := s.start(`initContainers: [{name: init, image: "`+image+`", command: [sh, -c, exit 0], `+limited+`}],`, image, limited).await(`Ready`)
			pod.patch(`spec: {initContainers: [{name: init, resources: {requests: {cpu: 20m}}}]}`, "resize").until("the new request", func() bool {
				shown := pod.Status.InitContainerStatuses[0].Resources
				return shown != nil && shown.Requests.Cpu().MilliValue() == 20
			}).await(`^Running Ready restarts=0`)
			assert.Zero(t, pod.Status.InitContainerStatuses[0].RestartCount)
		},
	})
}

func TestKubeletsResolveImageVolumesAtEachStart(t *testing.T) {
	start := func(s *stage, policy corev1.PullPolicy) *actor {
		volume := `volumes: [{name: model, image: {reference: "` + s.image("model", fake.Image{}) + `", pullPolicy: ` + string(policy) + `}}],`
		return s.start(volume, s.image("v1", fake.Image{}), `volumeMounts: [{name: model, mountPath: /model}]`).await(`Ready`)
	}
	playOnEachNode(t, since(35), map[string]func(*testing.T, *stage){
		"a volume that is gone from its registry blocks a restart": func(_ *testing.T, s *stage) {
			pod := start(s, corev1.PullAlways)
			s.image("model", fake.Image{Unpullable: true})
			pod.setImage(s.image("v2", fake.Image{})).await(`^Running restarts=0 (` + cannotPull + `)`)
		},
		"unless the node's copy will do": func(_ *testing.T, s *stage) {
			pod := start(s, corev1.PullIfNotPresent)
			s.image("model", fake.Image{Unpullable: true})
			pod.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`)
		},
	})
}
