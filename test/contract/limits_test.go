package contract

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake"
)

const (
	mebibyte int64 = 1 << 20
	limited        = `resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 500m, memory: 32Mi}}`
)

func conditionOf(pod *actor, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// awaitLimit waits until status shows the limit and no resize is under way.
func (a *actor) awaitLimit(name corev1.ResourceName, want string) *actor {
	a.stage.t.Helper()
	return a.until("the limit "+want, func() bool {
		shown := a.app().Resources
		return shown != nil && shown.Limits[name].Equal(resource.MustParse(want)) && conditionOf(a, "PodResizeInProgress").Status == ""
	})
}

// raiseWhileDown takes the container down with a bad image name, raises limits, and fixes the image.
func raiseWhileDown(s *stage, limits string, others ...string) *actor {
	pod := s.start("", s.image("v1", fake.Image{}), limited, others...).await(`Ready restarts=0`)
	pod.setImage(s.image("missing", fake.Image{Unpullable: true})).prod(cannotPull)
	pod.setLimits(limits).awaitSync()
	pod.stays(`^Running restarts=0`, moment) // No condition tells of this resize.
	return pod.setImage(s.image("v2", fake.Image{}))
}

// afterARaise is the memory limit in force once 32Mi has become 64Mi on a container that did not run.
func (s *stage) afterARaise() int64 {
	if s.server.keepsRaises() {
		return 64 * mebibyte
	}
	return 32 * mebibyte
}

func oomLoop(t *testing.T, s *stage) {
	pod := s.start("", s.image("hungry", fake.Image{MemoryBytes: 64 * mebibyte}), limited).await(`restarts=[12] (OOMKilled|CrashLoopBackOff)`)
	pod.setLimits("memory: 160Mi").awaitLimit(corev1.ResourceMemory, "160Mi")
	if s.server.keepsRaises() {
		assert.Equal(t, 160*mebibyte, s.memoryLimit(pod.await(`Ready`).stays(`Ready`, slow).Pod))
		return
	}
	pod.await(`restarts=[3-9] (OOMKilled|CrashLoopBackOff)`)
	assert.EqualValues(t, 137, pod.lastExit().ExitCode)
}

func memoryRaisedWhileDown(t *testing.T, s *stage) {
	pod := raiseWhileDown(s, "memory: 64Mi").await(`Ready restarts=1`).awaitLimit(corev1.ResourceMemory, "64Mi")
	assert.Equal(t, s.afterARaise(), s.memoryLimit(pod.Pod))
	pod.setLimits("cpu: 600m").awaitLimit(corev1.ResourceCPU, "600m")
	assert.Equal(t, s.afterARaise(), s.memoryLimit(pod.Pod))
	pod.setLimits("memory: 96Mi").awaitLimit(corev1.ResourceMemory, "96Mi")
	assert.Equal(t, 96*mebibyte, s.memoryLimit(pod.Pod))
}

func cpuRaisedWhileDown(t *testing.T, s *stage) {
	pod := raiseWhileDown(s, "cpu: 700m")
	if s.server.keepsRaises() {
		pod.await(`Ready restarts=1`).awaitLimit(corev1.ResourceCPU, "700m")
		return
	}
	pod.await(`RunContainerError`)
	assert.Regexp(t, `failed to write "70000": write /sys/fs/cgroup/cpu.*/cpu.cfs_quota_us: invalid argument`, pod.app().State.Waiting.Message)
	exit := pod.lastExit()
	assert.Equal(t, []any{"StartError", int32(128)}, []any{exit.Reason, exit.ExitCode})
	pod.setLimits("cpu: 500m").await(`Ready`)
}

// A slow stop holds the kubelet, so that it sees the resize and the next image together.
func raisedWithAnImage(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{StopTime: slow}), limited).await(`Ready restarts=0`)
	pod.setImage(s.image("v2", fake.Image{})).awaitSync()
	pod.setLimits("memory: 64Mi").setImage(s.image("v3", fake.Image{})).await(`Ready.* restarts=2`).awaitLimit(corev1.ResourceMemory, "64Mi")
	assert.Equal(t, s.afterARaise(), s.memoryLimit(pod.Pod))
}

func raisedBeforeTheFirstStart(t *testing.T, s *stage) {
	pod := s.start("", s.image("missing", fake.Image{Unpullable: true}), limited).await(cannotPull)
	pod.setLimits("memory: 64Mi").awaitSync().stays("", moment).setImage(s.image("v1", fake.Image{})).await(`Ready`)
	assert.Equal(t, s.afterARaise(), s.memoryLimit(pod.Pod))
}

func raisedBehindAnInitContainer(t *testing.T, s *stage) {
	init := `initContainers: [{name: init, image: "` + s.image("missing", fake.Image{Unpullable: true}) + `", command: [sleep, "0"], ` + limited + `}],`
	v1 := s.image("v1", fake.Image{})
	pod := s.start(init, v1, limited).await(`PodInitializing`).stays("", moment)
	pod.setLimits("memory: 64Mi").awaitSync().stays("", moment).patch(`spec: {initContainers: [{name: init, image: "` + v1 + `"}]}`).await(`Ready`)
	assert.Equal(t, s.afterARaise(), s.memoryLimit(pod.Pod))
}

func loweredAndRaisedWhileDown(t *testing.T, s *stage) {
	if s.server.minor < 34 {
		t.Skip("before 1.34 the server refuses to lower a memory limit")
	}
	pod := s.start("", s.image("v1", fake.Image{}), limited).await(`Ready restarts=0`)
	pod.setImage(s.image("missing", fake.Image{Unpullable: true})).prod(cannotPull)
	pod.setLimits("memory: 24Mi").awaitSync().stays("", moment).setLimits("memory: 32Mi").awaitSync()
	pod.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`).awaitLimit(corev1.ResourceMemory, "32Mi")
	assert.Equal(t, s.server.keepsRaises(), s.memoryLimit(pod.Pod) == 24*mebibyte)
}

// provoke is for a fault that takes a race, which a busy node can win. One pod that meets it shows that it exists.
func provoke(t *testing.T, meetsFault func() bool) {
	t.Helper()
	for range 4 {
		if meetsFault() {
			return
		}
	}
	t.Error("none of four pods met the fault")
}

func raisedWithASandbox(t *testing.T, s *stage) {
	v1, v2 := s.image("v1", fake.Image{StopTime: slow}), s.image("v2", fake.Image{})
	provoke(t, func() bool {
		pod := s.start("", v1, limited).await(`Ready restarts=0`)
		pod.setImage(v2).awaitSync().setLimits("memory: 64Mi")
		s.killSandbox(pod.Pod)
		pod.await(`Ready.* restarts=[1-9]`).awaitLimit(corev1.ResourceMemory, "64Mi").stays(`Ready`, moment)
		return s.memoryLimit(pod.Pod) == 32*mebibyte
	})
}

func raisedByARestart(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{}), limited+`, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]`).await(`Ready`)
	pod.setLimits("memory: 64Mi").await(`Ready restarts=1`).awaitLimit(corev1.ResourceMemory, "64Mi")
	assert.Equal(t, 64*mebibyte, s.memoryLimit(pod.Pod))
}

func noPodLimit(t *testing.T, s *stage) {
	pod := raiseWhileDown(s, "cpu: 700m, memory: 64Mi", `{name: other, image: "`+s.image("other", fake.Image{})+`"}`).await(`Ready restarts=1`)
	assert.Equal(t, 64*mebibyte, s.memoryLimit(pod.Pod))
}

func limitBelowUsage(t *testing.T, s *stage) {
	if s.server.minor < 34 {
		t.Skip("before 1.34 the server refuses to lower a memory limit")
	}
	pod := s.start("", s.image("hungry", fake.Image{MemoryBytes: 64 * mebibyte}), `resources: {requests: {memory: 16Mi}, limits: {memory: 128Mi}}`)
	// The kubelet goes by statistics that it gathers only every so often.
	pod.await(`Ready`).stays(`Ready`, 20*time.Second)
	pod.setLimits("memory: 32Mi").await(`PodResizeInProgress Error`).stays(`PodResizeInProgress Error.* restarts=0`, moment)
	assert.Contains(t, conditionOf(pod, "PodResizeInProgress").Message, `attempting to set container "app" memory limit (33554432) below current usage`)
	assert.Equal(t, 128*mebibyte, s.memoryLimit(pod.Pod))
	pod.setLimits("memory: 96Mi").awaitLimit(corev1.ResourceMemory, "96Mi")
}

// The usage that the kubelet goes by is still that of the container which it has just stopped.
func loweredByARestart(t *testing.T, s *stage) {
	if s.server.minor < 34 {
		t.Skip("before 1.34 the kubelet reads the usage afresh")
	}
	hungry := s.image("hungry", fake.Image{MemoryBytes: 64 * mebibyte})
	// A kubelet that happens to have dropped that usage sets both limits, and the program runs out of memory.
	provoke(t, func() bool {
		pod := s.start("", hungry, `resources: {requests: {cpu: 10m, memory: 16Mi},
			limits: {cpu: 500m, memory: 128Mi}}, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]`)
		pod.await(`Ready`).stays(`Ready`, 20*time.Second)
		pod.setLimits("cpu: 700m, memory: 32Mi").await(`RunContainerError|OOMKilled`)
		return strings.Contains(pod.lastExit().Message, "cpu.cfs_quota_us")
	})
}

func volumes(t *testing.T, s *stage) {
	pod := s.start(`volumes: [{name: scratch, emptyDir: {medium: Memory}},
		{name: info, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: "metadata.labels['a']"}}, {path: all, fieldRef: {fieldPath: metadata.labels}}]}}],`,
		s.image("v1", fake.Image{}), limited+`, volumeMounts: [{name: scratch, mountPath: /scratch}, {name: info, mountPath: /info},
		{name: info, mountPath: /pinned, subPath: a}]`).await(`Ready`)
	pod.patch(`metadata: {labels: {a: new, b: c}}`).until("the file to follow", func() bool { return s.file(pod.Pod, "/info/a") == "new" })
	assert.Equal(t, "a=\"new\"\nb=\"c\"", s.file(pod.Pod, "/info/all"))
	assert.Empty(t, s.file(pod.Pod, "/pinned"))

	pod.setLimits("memory: 64Mi").awaitLimit(corev1.ResourceMemory, "64Mi")
	pod.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`)
	assert.Equal(t, "new", s.file(pod.Pod, "/pinned"))
	assert.Equal(t, []int64{64 * mebibyte, 32 * mebibyte}, []int64{s.memoryLimit(pod.Pod), s.volumeSize(pod.Pod, "/scratch")})
}

func TestEarlyKubeletsLoseTheirWayBehindAnInfeasibleResize(t *testing.T) {
	const frozen = `^Running Infeasible Ready restarts=0`
	playOnEachNode(t, release.resizesThroughPod, map[string]func(*testing.T, *stage){
		"the status stands still": func(t *testing.T, s *stage) {
			pod := s.start(gated, s.image("v1", fake.Image{}), `resources: {requests: {cpu: 10m}}`).setGate("True").await(`Ready`)
			pod.patch(toApp(`resources: {requests: {cpu: 100}}`)).await(frozen)
			pod.setImage(s.image("v2", fake.Image{})).setGate("False").stays(frozen, slow)
			assert.Equal(t, "v2", s.content(pod.Pod))
		},
		"a new container gets the impossible limit": func(t *testing.T, s *stage) {
			pod := s.start("", s.image("v1", fake.Image{}), limited).await(`Ready`)
			pod.patch(toApp(`resources: {requests: {cpu: 100}, limits: {cpu: 200}}`)).await(frozen)
			pod.setImage(s.image("v2", fake.Image{})).stays(frozen, slow)
			pod.patch(toApp(limited)).await(`^Running Ready restarts=[2-9]`)
			assert.Equal(t, "StartError", pod.lastExit().Reason)
			assert.Equal(t, "v2", s.content(pod.Pod))
		},
	})
}

func TestAnAdmissionHookStandsInForTheDefaultsOfALimitRange(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		if !s.hasResizeEndpoint() {
			return
		}
		pod := s.create(t, `{containers: [{name: app, image: app, resources: {requests: {cpu: 100m}}}]}`)
		defaults := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m")}
		if s.fake != nil {
			s.fake.Admit(func(a fake.Admission) error {
				if resources := &a.Pod.Spec.Containers[0].Resources; resources.Limits == nil {
					resources.Limits = defaults
				}
				return nil
			})
		} else {
			require.NoError(t, s.client.Create(s.ctx, &corev1.LimitRange{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "defaults"},
				Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: defaults}}},
			}))
		}
		// The server's cache of limit ranges may lag.
		require.Eventually(t, func() bool {
			probe, err := s.pods().Create(s.ctx, parsePod(t, plainSpec), metav1.CreateOptions{DryRun: dryRun()})
			return err == nil && probe.Spec.Containers[0].Resources.Limits != nil
		}, time.Minute, 50*time.Millisecond)

		_, err := s.patch(t, pod, toApp(`resources: {requests: {cpu: 300m}}`), "resize")
		assert.Equal(t, 422, code(err))
		assert.ErrorContains(t, err, "must be less than or equal to cpu limit of 200m")
		resized := s.mustPatch(t, pod, toApp(`resources: {requests: {cpu: 150m}}`), "resize")
		assert.Equal(t, "200m", resized.Spec.Containers[0].Resources.Limits.Cpu().String())
	})
}
