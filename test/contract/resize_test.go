package contract

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// resize takes whichever way the release has.
func (s *server) resize(t *testing.T, pod *corev1.Pod, patch string) (*corev1.Pod, error) {
	t.Helper()
	if s.hasResizeEndpoint() {
		return s.patch(t, pod, patch, "resize")
	}
	return s.patch(t, pod, patch)
}

const (
	sized      = `resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}}`
	moreCPU    = `resources: {requests: {cpu: 150m}}`
	ignored    = 0 // answered with 200, and nothing changes
	restarting = `resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]`
)

func app(fields string) string   { return `{containers: [{name: app, image: "app:1", ` + fields + `}]}` }
func toApp(fields string) string { return `spec: {containers: [{name: app, ` + fields + `}]}` }

func TestResizeRulesOfEachVersion(t *testing.T) {
	withInit := func(fields string) string {
		return `{initContainers: [{name: init, image: "app:1", ` + fields + `}], containers: [{name: app, image: "app:1"}]}`
	}
	toInit := `spec: {initContainers: [{name: init, ` + moreCPU + `}]}`
	tests := []struct {
		name, spec, patch string
		want              [6]int // up to 1.31, 1.32, 1.33, 1.34, 1.35, from 1.36
	}{
		{"CPU request", app(sized), toApp(moreCPU), [6]int{200, 200, 200, 200, 200, 200}},
		{"request above its limit", app(sized), toApp(`resources: {requests: {cpu: 300m}}`), [6]int{422, 422, 422, 422, 422, 422}},
		{"negative request", app(sized), toApp(`resources: {requests: {cpu: "-1"}}`), [6]int{422, 422, 422, 422, 422, 422}},
		{"QoS class changes", app(sized), toApp(`resources: {requests: {cpu: 200m, memory: 128Mi}}`), [6]int{422, 422, 422, 422, 422, 422}},
		{"limit raised past its implied request", app(`resources: {limits: {cpu: 1, memory: 1Gi}}`), toApp(`resources: {limits: {cpu: 2}}`), [6]int{422, 422, 422, 422, 422, 422}},
		{"limit removed", app(sized), toApp(`resources: {limits: {cpu: null}}`), [6]int{200, 422, 422, 422, 422, 422}},
		{"request removed under a limit", app(sized), toApp(`resources: {requests: {cpu: null}}`), [6]int{200, 200, 200, 200, 200, 200}},
		{"request removed with no limit", app(`resources: {requests: {cpu: 1, memory: 1Gi}}`), toApp(`resources: {requests: {cpu: null}}`), [6]int{200, 422, 422, 422, 422, 422}},
		{"CPU limit added", app(`resources: {requests: {cpu: 1}}`), toApp(`resources: {limits: {cpu: 2}}`), [6]int{200, 200, 200, 200, 200, 200}},
		{"first CPU request", app(`resources: {requests: {memory: 1Gi}}`), toApp(moreCPU), [6]int{422, 200, 200, 200, 200, 200}},
		{"memory limit lowered", app(sized), toApp(`resources: {limits: {memory: 100Mi}}`), [6]int{200, 200, 422, 200, 200, 200}},
		{"memory limit added", app(`resources: {requests: {memory: 1Gi}}`), toApp(`resources: {limits: {memory: 2Gi}}`), [6]int{200, 200, 422, 200, 200, 200}},
		{"memory limit lowered with a restart", app(sized + "," + restarting), toApp(`resources: {limits: {memory: 100Mi}}`), [6]int{200, 200, 200, 200, 200, 200}},
		{"resize policy", app(sized), toApp(restarting), [6]int{422, 200, 422, 422, 422, 422}},
		{"ephemeral storage", app(sized), toApp(`resources: {requests: {ephemeral-storage: 1Gi}}`), [6]int{422, 422, 422, 422, 422, 422}},
		{"ephemeral storage as the first request", plainSpec, toApp(`resources: {requests: {ephemeral-storage: 1Gi}}`), [6]int{200, 200, 200, 200, 422, 422}},
		{"plain init container", withInit(sized), toInit, [6]int{422, ignored, 422, 422, 422, 200}},
		{"sidecar", withInit(sized + ", restartPolicy: Always"), toInit, [6]int{422, ignored, 200, 200, 200, 200}},
		{"Windows pod", `{os: {name: windows}, containers: [{name: app, image: "app:1", ` + sized + `}]}`, toApp(moreCPU), [6]int{200, 422, 422, 422, 422, 422}},
		{"image alone", app(sized), toApp(`image: "app:2"`), [6]int{200, ignored, ignored, ignored, ignored, ignored}},
		{"labels alone", app(sized), `metadata: {labels: {a: b}}`, [6]int{200, ignored, ignored, ignored, ignored, ignored}},
		{"a container that the pod lacks", app(sized), `spec: {containers: [{name: other, image: "app:1", ` + sized + `}]}`, [6]int{dropped, ignored, 422, 422, 422, 422}},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		if !s.gate {
			_, err := s.resize(t, s.create(t, app(sized)), toApp(moreCPU))
			assert.Equal(t, []string{"spec"}, causes(err))
			return
		}
		column, _ := slices.BinarySearch([]int{31, 32, 33, 34, 35}, s.minor)
		for _, test := range tests {
			pod := s.create(t, test.spec)
			resized, err := s.resize(t, pod, test.patch)
			got := code(err)
			if err == nil && toYAML(t, resized.Spec) == toYAML(t, pod.Spec) && len(resized.Labels) == 0 {
				got = ignored
			}
			assert.Equal(t, test.want[column], got, "%s: %v", test.name, err)
		}
	})
}

func TestDiscoveryListsResizeExactlyWhereItWorks(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		core, err := s.clientset.Discovery().ServerResourcesForGroupVersion("v1")
		require.NoError(t, err)
		listed := false
		for _, resource := range core.APIResources {
			listed = listed || resource.Name == "pods/resize"
		}
		assert.Equal(t, s.hasResizeEndpoint(), listed)

		// Only the 404 for a missing pod names it.
		_, err = s.patch(t, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "missing"}}, `{}`, "resize")
		require.Equal(t, 404, code(err))
		assert.Equal(t, listed, statusOf(err).Details.Name == "missing")
	})
}

func TestResizeNeedsANodeThatReportsResources(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, app(sized))
		s.mustPatch(t, pod, `status: {containerStatuses: [{name: app, state: {running: {}}}]}`, "status")
		_, err := s.resize(t, pod, toApp(moreCPU))
		if s.hasResizeEndpoint() {
			assert.ErrorContains(t, err, "Pod running on node without support for resize")
		} else {
			assert.Equal(t, s.gate, err == nil, err)
		}
	})
}

func TestAResizeIsMarkedProposedUpTo132(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, app(sized))
		s.mustPatch(t, pod, `status: {containerStatuses: [{name: app, resources: {}, allocatedResources: {cpu: 100m, memory: 64Mi}}]}`, "status")
		_, err := s.resize(t, pod, toApp(moreCPU))
		assert.Equal(t, s.gate, err == nil, err)
		assert.Equal(t, s.gate && s.minor <= 32, s.get(t, pod).Status.Resize == "Proposed")
	})
}

func TestStaticPodsAndPodLevelResourcesRuleOutAResize(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		static := parsePod(t, app(sized))
		static.Annotations, static.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "a"}, "elsewhere"
		_, err := s.resize(t, s.createPod(t, static), toApp(moreCPU))
		assert.Equal(t, s.gate && s.minor <= 31, err == nil, err)

		shared := s.createRaw(t, `{metadata: {name: shared}, spec: {schedulerName: none, resources: {limits: {cpu: 1, memory: 1Gi}},
			containers: [{name: app, image: "app:1", `+sized+`}]}}`)
		_, err = s.resize(t, shared, toApp(moreCPU))
		switch {
		case s.minor >= 36: // The pod's request was filled in, and is now too small.
			assert.Equal(t, []string{"spec.resources.requests[cpu]"}, causes(err))
		case s.minor == 35:
			assert.ErrorContains(t, err, "pod-level resources is forbidden")
		case s.minor == 34:
			assert.ErrorContains(t, err, "pods with pod-level resources cannot be resized")
		default: // The field's gate is off, so the pod does not have it.
			assert.Equal(t, s.gate, err == nil, err)
		}
	})
}

func TestAContainerWithAResourceClaimCannotBeResizedFrom134To136(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.createRaw(t, `{metadata: {name: claiming}, spec: {schedulerName: none, resourceClaims: [{name: gpu, resourceClaimName: gpu}],
			containers: [{name: app, image: "app:1", resources: {requests: {cpu: 100m}, claims: [{name: gpu}]}}]}}`)
		_, err := s.resize(t, pod, toApp(moreCPU))
		if s.minor >= 34 && s.minor <= 36 {
			assert.ErrorContains(t, err, "only cpu and memory resources are mutable")
		} else { // Before that, the field's gate is off, so the pod does not have it.
			assert.Equal(t, s.gate, err == nil, err)
		}
	})
}
