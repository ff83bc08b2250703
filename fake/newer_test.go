package fake_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
)

// These cover what test/contract cannot arrange on a real cluster: versions apart, gates and runtimes.

func (w *world) getRaw(path string) string {
	w.t.Helper()
	body, err := w.Clientset().CoreV1().RESTClient().Get().AbsPath(path).DoRaw(w.ctx)
	require.NoError(w.t, err)
	return string(body)
}

func TestAnEmulatingServerFollowsTheEmulatedVersion(t *testing.T) {
	w := newWorld(t, fake.Options{Version: "1.35", BinaryVersion: "1.37.2"})
	assert.JSONEq(t, `{"major":"1","minor":"37","emulationMajor":"1","emulationMinor":"35","gitVersion":"v1.37.2"}`, w.getRaw("/version"))
	assert.ErrorContains(t, w.create("p", podWith(`resources: {limits: {cpu: 4}}`)).tryPatch(`{}`, "resize"), "pod-level resources is forbidden")

	_, err := fake.NewKubelet(w.ctx, w.Config(), fake.KubeletOptions{NodeName: "other"})
	require.NoError(t, err)
	assert.Contains(t, w.getRaw("/api/v1/nodes/other"), `"kubeletVersion":"v1.35.0"`)
}

func TestANodeDeclaresTheFeaturesOfItsKubelet(t *testing.T) {
	for name, test := range map[string]struct {
		kubelet fake.KubeletOptions
		refused bool
	}{
		"the server's version": {fake.KubeletOptions{}, false},
		"an older version":     {fake.KubeletOptions{Version: "1.35"}, true},
		"gates off":            {fake.KubeletOptions{DeclaredFeatures: []string{}}, true},
		"a gate on early":      {fake.KubeletOptions{Version: "1.35", DeclaredFeatures: []string{"InPlacePodLevelResourcesVerticalScaling"}}, false},
	} {
		p := newWorld(t, fake.Options{Version: "1.36", Kubelet: test.kubelet}).run("p", podWith(`resources: {limits: {cpu: 2}}`))
		err := p.tryPatch(`spec: {resources: {limits: {cpu: 3}}}`, "resize")
		assert.Equal(t, test.refused, apierrors.IsForbidden(err), name)
		p.settle()
		limits := p.truth("app").PodLimits
		assert.Equal(t, map[bool]string{true: "2", false: "3"}[test.refused], limits.Cpu().String(), name)
	}
}

func TestAlphaGatesKeepTheirFields(t *testing.T) {
	opts := fake.Options{Version: "1.37", AlphaGates: []string{"H2CContainerProbe", "GRPCContainerProbeTLS", "EmptyDirVolumeMode"}}
	p := newWorld(t, opts).create("p", `{volumes: [{name: a, emptyDir: {mode: 511}}], `+
		app(`livenessProbe: {httpGet: {port: 80}}, lifecycle: {preStop: {httpGet: {port: 80}}}, readinessProbe: {grpc: {port: 80, mode: Plaintext}}`)[1:])
	p.setImage("app:v2")
	for path, want := range map[string]string{
		"containers.0.livenessProbe.httpGet.protocol": "HTTP1", "containers.0.lifecycle.preStop.httpGet.protocol": "HTTP1",
		"containers.0.readinessProbe.grpc.mode": "Plaintext", "volumes.0.emptyDir.mode": "511",
	} {
		assert.Equal(t, want, p.field(strings.Split("spec."+path, ".")...), path)
	}
}

func TestInjectedContainersCountTowardsThePodsRequestFrom137(t *testing.T) {
	for version, want := range map[string]string{"1.36": "aggregate container requests of 2", "1.37": "<nil>"} {
		w := newWorld(t, fake.Options{Version: version})
		w.Admit(func(a fake.Admission) error {
			injected := *a.Pod.Spec.Containers[0].DeepCopy()
			injected.Name = "injected"
			a.Pod.Spec.Containers = append(a.Pod.Spec.Containers, injected)
			return nil
		})
		assert.Contains(t, fmt.Sprint(w.tryCreate("p", `{resources: {limits: {cpu: 4}}, `+app(oneCPU)[1:])), want, version)
	}
}

func TestAPodLevelResizeWaitsForRoomAndTakesTime(t *testing.T) {
	for _, version := range []string{"1.36", "1.37"} {
		opts := fourCPUs(version)
		opts.Kubelet.ResizeTime = time.Second
		w := newWorld(t, opts)
		crowd, p := w.run("crowd", podWith(`resources: {requests: {cpu: 3}}`)), w.run("p", podWith(`resources: {requests: {cpu: 1}, limits: {cpu: 2}}`))
		state := func() string {
			limits := p.truth("app").PodLimits
			return p.field("status", "allocatedResources", "cpu") + " " + p.field("status", "resources", "limits", "cpu") + " " + limits.Cpu().String()
		}
		p.patch(`spec: {resources: {requests: {cpu: 2}, limits: {cpu: 3}}}`, "resize")
		w.settle()
		assert.Equal(t, []string{"0 Pending:Deferred", "1 2 2"}, []string{p.resizeState(), state()})
		require.NoError(t, w.Client().Delete(w.ctx, crowd.get()))
		w.settle()
		assert.Equal(t, []string{"0 InProgress:", "2 2 2"}, []string{p.resizeState(), state()})
		w.pass(time.Second)
		assert.Equal(t, []string{"0", "2 3 3", "1999m"}, []string{p.resizeState(), state(), p.field("status", "resources", "requests", "cpu")})
	}
}

func TestAMemoryLimitBelowTheUsage(t *testing.T) {
	const (
		limited = `{name: app, image: hungry, resources: {requests: {memory: 1Mi}, limits: {memory: 1Gi}}}`
		lower   = `spec: {containers: [{name: app, resources: {limits: {memory: 32Mi}}}]}`
		two     = `{containers: [` + limited + `, {name: b, image: b, resources: {limits: {memory: 1Gi}}}]}`
	)
	for _, test := range []struct{ name, kubelet, spec, patch, want string }{
		{"is refused for a container", "1.34", two, lower, `container "app" memory limit`},
		{"kills it under 1.33", "1.33", two, lower, "OOMKilled"},
		{"is refused for the total under 1.33", "1.33", `{containers: [` + limited + `]}`, lower, "pod memory limit"},
		{"is refused for the pod", "1.36", `{resources: {requests: {memory: 1Mi}, limits: {memory: 1Gi}}, containers: [{name: app, image: hungry}, {name: b, image: hungry}]}`,
			`spec: {resources: {limits: {memory: 100Mi}}}`, "pod memory limit (104857600)"},
	} {
		p := newWorld(t, fake.Options{Version: "1.36", Kubelet: fake.KubeletOptions{
			Version: test.kubelet, Images: map[string]fake.Image{"hungry": {MemoryBytes: 64 << 20}},
		}}).run("p", test.spec)
		p.patch(test.patch, "resize")
		p.settle()
		assert.Contains(t, p.field("status"), test.want, test.name)
		assert.Equal(t, test.want == "OOMKilled", len(p.events()) > 0, test.name)
	}
}

func TestImageVolumesAreResolvedAtEachStart(t *testing.T) {
	p := newWorld(t, fake.Options{Version: "1.35"}).run("p", `{volumes: [{name: a}, {name: model, image: {reference: model}}],
		containers: [{name: app, image: "app:v1", volumeMounts: [{name: model, mountPath: /model}]}, {name: other, image: "app:v1"}]}`)
	require.NoError(t, p.Kubelet().SetImage("model", fake.Image{Content: "newer", PullTime: time.Minute}))
	p.setImage("app:v2")
	p.settle()
	assert.False(t, p.truth("app").Running)
	assert.Equal(t, map[string]string{"/model": "model"}, p.Kubelet().ImageVolumes(p.key, "app"))
	p.pass(time.Minute)
	assert.Equal(t, map[string]string{"/model": "newer"}, p.Kubelet().ImageVolumes(p.key, "app"))

	require.NoError(t, p.Kubelet().SetImage("model", fake.Image{Unpullable: true}))
	p.patch(`spec: {containers: [{name: app, image: "app:v3"}, {name: other, image: "app:v3"}]}`)
	p.settle()
	assert.Contains(t, p.status().State.Waiting.Message, `Back-off pulling image "model"`)
	assert.Equal(t, []any{true, "app:v3"}, []any{p.truth("other").Running, p.truth("other").Image})
}

func TestEachRuntimeReportsImagesInItsOwnWay(t *testing.T) {
	low, high := "@sha256:"+strings.Repeat("0", 64), "@sha256:"+strings.Repeat("f", 64)
	config := fmt.Sprintf("%x", sha256.Sum256([]byte("config of local")))
	same := fake.Image{Content: "same"}
	images := map[string]fake.Image{
		"b.test/app:1": same, "b.test/app:2": same, "b.test/app" + low: same, "a.test/app" + high: same, "local": {SideLoaded: true},
	}
	for runtime, want := range map[fake.Runtime]struct {
		image, id, local, scheme, byID string
		moves                          bool
	}{
		fake.RuntimeContainerd2: {"b.test/app:1", "a.test/app" + high, "sha256:" + config, "containerd", "Running", true},
		fake.RuntimeCRIO:        {"b.test/app:2", "a.test/app" + low, config, "cri-o", "ImagePullBackOff", false},
	} {
		w := newWorld(t, fake.Options{Kubelet: fake.KubeletOptions{Runtime: runtime, Images: images}})
		run := func(name, image, policy string) *pod {
			return w.run(name, `{containers: [{name: app, image: "`+image+`", imagePullPolicy: `+policy+`}, {name: other, image: other}]}`)
		}
		early := run("early", "b.test/app:1", "IfNotPresent")
		before := early.status().ImageID
		run("low", "b.test/app"+low, "IfNotPresent")
		run("high", "a.test/app"+high, "IfNotPresent")
		late := run("late", "b.test/app:2", "IfNotPresent").status()
		assert.Equal(t, []string{want.image, want.id}, []string{late.Image, late.ImageID}, runtime)
		assert.Regexp(t, "^"+want.scheme+"://", late.ContainerID)
		assert.Equal(t, want.local, run("local", "local", "Never").status().ImageID, runtime)

		require.NoError(t, w.Kubelet().Crash(early.key, "other"))
		w.settle()
		assert.Equal(t, want.moves, early.status().ImageID != before, runtime)
		assert.Equal(t, "same", run("cached", late.ImageID, "IfNotPresent").truth("app").Content, runtime)
		assert.Equal(t, want.byID, run("pulled", late.ImageID, "Always").state(), runtime)
	}
}

func TestCRIOFailsAMissingCommandAtCreation(t *testing.T) {
	p := newWorld(t, fake.Options{Kubelet: fake.KubeletOptions{Runtime: fake.RuntimeCRIO}}).run("p", app(`command: [/dev/null/none]`))
	assert.Equal(t, []any{corev1.PodPending, "CreateContainerError"}, []any{p.get().Status.Phase, p.state()})
}

func TestARunningKubeletSeesPodLevelResources(t *testing.T) {
	p := newWorld(t, fake.Options{Version: "1.37", RunKubelet: true}).create("p", podWith(`resources: {limits: {cpu: 2}}`))
	shows := func(want string) func() bool {
		return func() bool { return p.field("status", "resources", "limits", "cpu") == want }
	}
	require.Eventually(t, shows("2"), time.Minute, time.Millisecond)
	p.patch(`spec: {resources: {limits: {cpu: 3}}}`, "resize")
	require.Eventually(t, shows("3"), time.Minute, time.Millisecond)
}
