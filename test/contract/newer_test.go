package contract

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

const (
	podLevelFeature = "InPlacePodLevelResourcesVerticalScaling"
	initFeature     = "InPlacePodVerticalScalingInitContainers"
)

// amounts prints the requests and limits at a path of the pod's JSON, as "cpu=1/2 memory=1Gi/".
func amounts(pod *unstructured.Unstructured, path ...string) string {
	requests, _, _ := unstructured.NestedStringMap(pod.Object, append(slices.Clone(path), "requests")...)
	limits, _, _ := unstructured.NestedStringMap(pod.Object, append(slices.Clone(path), "limits")...)
	names := slices.AppendSeq(slices.Collect(maps.Keys(requests)), maps.Keys(limits))
	slices.Sort(names)
	var words []string
	for _, name := range slices.Compact(names) {
		words = append(words, name+"="+requests[name]+"/"+limits[name])
	}
	return strings.Join(words, " ")
}

func shared(podLevel, containerFields string) string {
	return `resources: {` + podLevel + `}, containers: [{name: app, image: "app:1", ` + containerFields + `}]`
}

func TestTheServerFillsInPodLevelResources(t *testing.T) {
	inits := `initContainers: [{name: side, image: a, restartPolicy: Always, resources: {requests: {cpu: 30m}}},
		{name: init, image: a, resources: {requests: {cpu: 400m, memory: 1Mi}}}], `
	tests := []struct{ name, spec, upTo136, from137 string }{
		{"from the pod's limits", shared(`limits: {cpu: 1, memory: 1Gi}`, ``), "cpu=1/1 memory=1Gi/1Gi Guaranteed", ""},
		{"from the containers first", shared(`limits: {cpu: 1, memory: 1Gi}`, sized), "cpu=100m/1 memory=64Mi/1Gi Burstable", ""},
		{"from the peak of the init containers", inits + shared(`limits: {cpu: 1}`, sized), "cpu=430m/1 memory=64Mi/ Burstable", ""},
		{"for a resource that only containers name", shared(`limits: {cpu: 1}`, sized), "cpu=100m/1 memory=64Mi/ Burstable", "cpu=100m/1 memory=64Mi/128Mi Burstable"},
		{"with no pod limit", shared(`requests: {cpu: 300m}`, sized), "cpu=300m/ Burstable", "cpu=300m/300m memory=64Mi/128Mi Burstable"},
		{"rounded", shared(`requests: {cpu: 100001u}`, ``), "cpu=101m/ Burstable", ""},
		{"empty", shared(``, sized), " BestEffort", " Burstable"},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		for _, test := range tests {
			pod, want := s.createRaw(t, podOf(test.spec)), test.upTo136
			got := amounts(s.getRaw(t, pod), "spec", "resources")
			if s.minor < 34 {
				assert.Empty(t, got, test.name)
				continue
			}
			if s.minor >= 37 && test.from137 != "" {
				want = test.from137
			}
			assert.Equal(t, want, got+" "+string(pod.Status.QOSClass), test.name)
		}
	})
}

func TestBadPodLevelResourcesAreRefusedByField(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		if s.minor < 34 {
			return
		}
		for spec, want := range map[string]string{
			shared(`requests: {cpu: 50m}`, sized):                      "spec.resources.requests[cpu]",
			shared(`limits: {memory: 100Mi}`, sized):                   "spec.resources.containers[0][memory].limits",
			shared(`requests: {cpu: 2}, limits: {cpu: 1}`, ``):         "spec.resources.requests",
			shared(`requests: {cpu: -1}`, ``):                          "spec.resources.requests[cpu]",
			shared(`requests: {ephemeral-storage: 1Gi}`, ``):           "spec.resources.requests[ephemeral-storage]",
			`os: {name: windows}, ` + shared(`requests: {cpu: 1}`, ``): "spec.resources",
		} {
			_, err := s.tryCreateRaw(t, podOf(spec))
			assert.Equal(t, []string{want}, causes(err), spec)
		}
	})
}

func TestPodLevelResourcesAreResizedFrom136(t *testing.T) {
	const roomy = `requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: 1, memory: 1Gi}`
	toPod := func(fields string) string { return `spec: {resources: {` + fields + `}}` }
	tests := []struct{ name, podLevel, patch, want string }{ // the result, or the fields of the refusal
		{"a limit", roomy, toPod(`limits: {cpu: 2}`), "cpu=200m/2 memory=128Mi/1Gi"},
		{"a container", roomy, toApp(moreCPU), "cpu=200m/1 memory=128Mi/1Gi"},
		{"a filled-in request stays behind", `limits: {cpu: 1, memory: 1Gi}`, toApp(moreCPU), "spec.resources.requests[cpu]"},
		{"both at once", `limits: {cpu: 1, memory: 1Gi}`, `spec: {resources: {requests: {cpu: 150m}}, containers: [{name: app, ` + moreCPU + `}]}`, "cpu=150m/1 memory=64Mi/1Gi"},
		{"below a container's limit", roomy, toPod(`requests: {cpu: 100m}, limits: {cpu: 150m}`), "spec.resources.containers[0][cpu].limits"},
		{"a request removed under a limit", roomy, toPod(`requests: {cpu: null}`), "cpu=100m/1 memory=128Mi/1Gi"},
		{"the QoS class", roomy, toPod(`requests: {cpu: 1, memory: 1Gi}`), "spec"},
		{"huge pages", roomy, toPod(`limits: {hugepages-2Mi: 2Mi}`), "spec"},
	}
	onEachServer(t, func(t *testing.T, s *server) {
		if s.minor < 34 {
			return
		}
		outcome := func(spec, patch string, subresource ...string) string {
			pod := s.createRaw(t, podOf(spec))
			if _, err := s.patch(t, pod, patch, subresource...); err != nil {
				return strings.Join(causes(err), " ")
			}
			return amounts(s.getRaw(t, pod), "spec", "resources")
		}
		since136 := func(before, after string) string { return map[bool]string{false: before, true: after}[s.minor >= 36] }
		for _, test := range tests {
			// 1.35 gives other causes beside the one for the whole pod, which has no field.
			assert.Regexp(t, since136(`^\[\]`, "^"+regexp.QuoteMeta(test.want)+"$"), outcome(shared(test.podLevel, sized), test.patch, "resize"), test.name)
		}
		assert.Equal(t, map[int]string{34: "[]", 35: "[]", 36: "spec.resources", 37: "cpu=200m/1 memory=128Mi/1Gi"}[s.minor],
			outcome(shared(roomy, sized), `spec: {resources: null}`, "resize"), "the block removed")
		assert.Equal(t, since136("[]", "spec.resources.limits"), outcome(shared(roomy, ``), toPod(`limits: {cpu: null}`), "resize"), "a limit removed")
		assert.Equal(t, since136("", "cpu=200m/1 memory=128Mi/1Gi"), outcome(`containers: [{name: app, image: a, `+sized+`}]`, toPod(roomy), "resize"), "the block added")
		assert.Empty(t, outcome(shared(``, sized), toApp(moreCPU), "resize"), "an empty block is no obstacle")
		assert.Equal(t, "spec", outcome(shared(roomy, sized), toPod(`limits: {cpu: 2}`)), "not through the pod")
	})
}

func TestWhichInitContainersMayAskForRestarts(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		early := s.gate && s.minor <= 32
		for fields, refused := range map[string]bool{restarting: early || s.minor >= 36, restarting + ", restartPolicy: Always": early} {
			_, err := s.tryCreateRaw(t, podOf(`initContainers: [{name: init, image: a, `+fields+`}], containers: [{name: app, image: a}]`))
			assert.Equal(t, refused, strings.Contains(fmt.Sprint(causes(err)), "spec.initContainers[0].resizePolicy"), "%s: %v", fields, err)
		}
	})
}

// addNode registers a node that has no kubelet, 2 CPUs and 2Gi.
func (s *server) addNode(t *testing.T, suffix, os string, features ...string) string {
	t.Helper()
	name := s.namespace + "-" + suffix
	body := toJSON(t, fmt.Sprintf(`{metadata: {name: %s, labels: {kubernetes.io/os: %s}},
		status: {capacity: {cpu: 2, memory: 2Gi}, allocatable: {cpu: 2, memory: 2Gi}, declaredFeatures: [%s]}}`, name, os, strings.Join(features, ",")))
	require.NoError(t, s.clientset.CoreV1().RESTClient().Post().Resource("nodes").SetHeader("Content-Type", "application/json").Body(body).Do(s.ctx).Error())
	t.Cleanup(func() { assert.NoError(t, s.clientset.CoreV1().Nodes().Delete(s.ctx, name, metav1.DeleteOptions{})) })

	// Admission reads nodes from a cache, which may lag.
	probe := s.createRaw(t, podOf(`nodeName: `+name+`, containers: [{name: app, image: a, `+sized+`}]`))
	require.Eventually(t, func() bool {
		_, err := s.pods().Patch(s.ctx, probe.Name, types.StrategicMergePatchType, toJSON(t, toApp(moreCPU)), metav1.PatchOptions{DryRun: dryRun()}, "resize")
		return !strings.Contains(statusOf(err).Message, "not found")
	}, time.Minute, 50*time.Millisecond)
	return name
}

func TestAResizeIsCheckedAgainstTheNodeFrom136(t *testing.T) {
	const requests = `resources: {requests: {cpu: 100m, memory: 64Mi}}`
	toPod, toInit := `spec: {resources: {requests: {cpu: 1}}}`, `spec: {initContainers: [{name: init, `+moreCPU+`}]}`
	onEachServer(t, func(t *testing.T, s *server) {
		if s.minor < 34 {
			return
		}
		able, old, windows := s.addNode(t, "able", "linux", podLevelFeature, initFeature), s.addNode(t, "old", "linux"), s.addNode(t, "windows", "windows")
		for _, test := range []struct {
			name, node, patch, words string
			cause                    metav1.CauseType
		}{
			{"more CPU than the node has", able, toApp(`resources: {requests: {cpu: 3}}`), "cpu, requested: 3000", "NodeCapacity"},
			{"more memory than the node has", old, toApp(`resources: {requests: {memory: 3Gi}}`), "memory, requested", "NodeCapacity"},
			{"a pod request beyond the node", able, `spec: {resources: {requests: {cpu: 3}}}`, "cpu, requested: 3000", "NodeCapacity"},
			{"an init container beyond the node", able, `spec: {initContainers: [{name: init, resources: {requests: {cpu: 3}}}]}`, "cpu, requested: 3000", "NodeCapacity"},
			{"all of the node", able, toApp(`resources: {requests: {cpu: 2}}`), "", ""},
			{"no node yet", "", toApp(`resources: {requests: {cpu: 3}}`), "", ""},
			{"a Windows node", windows, toApp(moreCPU), "only supported on linux", "UnsupportedPlatform"},
			{"no change on a Windows node", windows, toApp(requests), "", ""},
			{"an unknown node", "unknown", toApp(moreCPU), "not found", ""},
			{"the pod on an old node", old, toPod, "requires features " + podLevelFeature, ""},
			{"an init container on an old node", old, toInit, "requires features " + initFeature, ""},
			{"a container on an old node", old, toApp(moreCPU), "", ""},
			{"the pod", able, toPod, "", ""},
			{"an init container", able, toInit, "", ""},
		} {
			pod := s.createRaw(t, podOf(`nodeName: "`+test.node+`", initContainers: [{name: init, image: a, `+requests+`}], containers: [{name: app, image: a, `+requests+`}]`))
			_, err := s.patch(t, pod, test.patch, "resize")
			switch {
			case s.minor < 36:
				assert.NotEqual(t, 403, code(err), test.name)
			case test.words == "":
				assert.NoError(t, err, test.name)
			default:
				assert.Equal(t, 403, code(err), test.name)
				assert.ErrorContains(t, err, test.words, test.name)
				assert.Equal(t, test.cause, append(causesOf(err), metav1.StatusCause{})[0].Type, test.name)
			}
		}
	})
}

func TestNewerFieldsAreDroppedUntilTheirGatesAreOn(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.createRaw(t, podOf(`volumes: [{name: a, emptyDir: {mode: 511}}], hostnameOverride: other, containers: [{name: app, image: a,
			livenessProbe: {httpGet: {port: 80, protocol: HTTP1}}, readinessProbe: {grpc: {port: 80, mode: Plaintext}}}]`))
		spec := toYAML(t, s.getRaw(t, pod).Object["spec"])
		assert.NotRegexp(t, `511|HTTP1|Plaintext`, spec)
		assert.Equal(t, s.minor >= 35, strings.Contains(spec, "hostnameOverride"))
	})
}

func TestAnImageVolumeGetsAPullPolicyAndCannotChange(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		if s.minor < 35 {
			return
		}
		pod := s.createRaw(t, podOf(`volumes: [{name: a, image: {reference: model}}, {name: b, image: {reference: "model:1"}}], containers: [{name: app, image: a}]`))
		assert.Regexp(t, `pullPolicy: Always\s+reference: model\s[\s\S]*pullPolicy: IfNotPresent\s+reference: model:1`, toYAML(t, s.getRaw(t, pod).Object["spec"]))
		_, err := s.patch(t, pod, `spec: {volumes: [{name: b, image: {reference: "model:2"}}]}`)
		assert.Equal(t, []string{"spec"}, causes(err))
	})
}

func TestTheVersionTellsWhatIsEmulatedFrom133(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		assert.Equal(t, s.minor >= 33, s.emulatedMinor(t) == s.minor)
	})
}

func TestEveryCauseOfARefusalIsGiven(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		_, err := s.patch(t, s.create(t, threeContainers), `spec: {activeDeadlineSeconds: null, hostname: other}`)
		assert.Equal(t, []string{"spec", "spec.activeDeadlineSeconds"}, causes(err))
		if s.hasResizeEndpoint() {
			pod := s.create(t, `{containers: [{name: app, image: a, resources: {requests: {ephemeral-storage: 1Gi}}}]}`)
			_, err = s.patch(t, pod, toApp(`resources: {requests: null}`), "resize")
			assert.Contains(t, causes(err), "spec.containers[0].resources.requests")
		}
	})
}
