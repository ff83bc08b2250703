package contract

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

// machine is what a scenario does behind the API's back, on a real node or on the fake one.
type machine interface {
	clock.PassiveClock
	nodeName() string
	// tick lets a moment pass.
	tick(pod *corev1.Pod)
	// push puts an image under a tag, in a repository of the scenario's own, and returns its name.
	push(tag string, image fake.Image) string
	// pushTwice returns two names by digest for one image, in the order in which they sort.
	pushTwice(image fake.Image) (string, string)
	killSandbox(pod *corev1.Pod)
	restartKubelet()

	// These tell the truth about the running container "app".
	content(pod *corev1.Pod) string
	hasStarted(pod *corev1.Pod) bool
	memoryLimit(pod *corev1.Pod) int64
	env(pod *corev1.Pod, name string) string
	file(pod *corev1.Pod, path string) string
	volumeSize(pod *corev1.Pod, path string) int64
}

// stage is where one scenario plays.
type stage struct {
	machine
	server *server
	t      *testing.T
}

// playOnEachNode plays the scenarios on the releases that they apply to. They mostly wait, so
// all play at once, whatever the -parallel flag says.
func playOnEachNode(t *testing.T, applies func(release) bool, scenarios map[string]func(*testing.T, *stage)) {
	onEachServer(t, func(t *testing.T, s *server) {
		if !applies(s.release) {
			return
		}
		node := s.realNode(t)
		var group sync.WaitGroup
		defer group.Wait()
		for i, name := range slices.Sorted(maps.Keys(scenarios)) {
			group.Add(1)
			go func() {
				defer group.Done()
				t.Run(name, func(t *testing.T) {
					if node != "" {
						scenarios[name](t, &stage{newRealMachine(t, s, node), s, t})
					} else {
						scenarios[name](t, &stage{newFakeMachine(t, s, fmt.Sprint(s.namespace, "-", i)), s, t})
					}
				})
			}()
		}
	})
}

// image pushes an image whose content is named after its tag.
func (s *stage) image(tag string, image fake.Image) string {
	image.Content = tag
	return s.push(tag, image)
}

// actor is a pod as it was last read.
type actor struct {
	*corev1.Pod
	stage    *stage
	raw      *unstructured.Unstructured
	observed int64 // status.observedGeneration, which the oldest Go types lack
}

// start creates a pod whose first container is "app".
func (s *stage) start(podFields, image, containerFields string, others ...string) *actor {
	s.t.Helper()
	containers := `{name: app, image: "` + image + `", ` + containerFields + `}`
	for _, other := range others {
		containers += ", " + other
	}
	return &actor{stage: s, Pod: s.server.createRaw(s.t, podOf(`nodeName: `+s.nodeName()+`, automountServiceAccountToken: false, `+podFields+` containers: [`+containers+`]`))}
}

func (a *actor) app() corev1.ContainerStatus { return a.Status.ContainerStatuses[0] }

func (a *actor) lastExit() *corev1.ContainerStateTerminated {
	a.stage.t.Helper()
	exit := cmp.Or(a.app().State.Terminated, a.app().LastTerminationState.Terminated)
	require.NotNil(a.stage.t, exit)
	return exit
}

func (a *actor) patch(body string, subresource ...string) *actor {
	a.stage.t.Helper()
	a.Pod = a.stage.server.mustPatch(a.stage.t, a.Pod, body, subresource...)
	return a
}

func (a *actor) setImage(name string) *actor { return a.patch(toApp(`image: "` + name + `"`)) }

func (a *actor) setLimits(limits string) *actor {
	return a.patch(toApp(`resources: {limits: {`+limits+`}}`), "resize")
}

func (a *actor) setGate(status string) *actor {
	return a.patch(`status: {conditions: [{type: a/gate, status: "`+status+`"}]}`, "status")
}

// look lets a moment pass and reads the pod.
func (a *actor) look() {
	t, before := a.stage.t, summary(a.Pod)
	a.stage.tick(a.Pod)
	raw := a.stage.server.getRaw(t, a.Pod)
	a.Pod, a.raw = &corev1.Pod{}, raw
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, a.Pod))
	a.observed, _, _ = unstructured.NestedInt64(raw.Object, "status", "observedGeneration")
	if now := summary(a.Pod); now != before {
		t.Logf("%s %s: %s, generation %d of %d", a.stage.Now().Format("04:05.0"), a.Name, now, a.observed, a.Generation)
	}
}

func (a *actor) until(what string, done func() bool) *actor {
	a.stage.t.Helper()
	began := a.stage.Now()
	for a.look(); !done(); a.look() {
		require.Less(a.stage.t, a.stage.Since(began), 2*time.Minute, "waiting for %s, last saw %q", what, summary(a.Pod))
	}
	return a
}

// await waits until the pod's summary matches the pattern.
func (a *actor) await(pattern string) *actor {
	a.stage.t.Helper()
	want := regexp.MustCompile(pattern)
	return a.until(pattern, func() bool { return want.MatchString(summary(a.Pod)) })
}

// prod is like await, but brings on a sync every moment by changing a label.
func (a *actor) prod(pattern string) *actor {
	a.stage.t.Helper()
	want, last := regexp.MustCompile(pattern), a.stage.Now()
	return a.until(pattern, func() bool {
		matched := want.MatchString(summary(a.Pod))
		if !matched && a.stage.Since(last) >= moment {
			last = a.stage.Now()
			a.patch(fmt.Sprintf(`metadata: {labels: {prod: "%d"}}`, last.Unix()))
		}
		return matched
	})
}

// stays requires the pod's summary to match the pattern for a while.
func (a *actor) stays(pattern string, d time.Duration) *actor {
	a.stage.t.Helper()
	for began := a.stage.Now(); a.stage.Since(began) < d; {
		a.look()
		require.Regexp(a.stage.t, pattern, summary(a.Pod))
	}
	return a
}

// awaitSync waits until the kubelet has begun on the latest spec. Before 1.34 nothing tells.
func (a *actor) awaitSync() *actor {
	a.stage.t.Helper()
	if a.stage.server.minor < 34 {
		return a.stays("", 3*time.Second)
	}
	return a.until("the generation to be observed", func() bool { return a.observed == a.Generation })
}

// assertBehind asserts by how many generations the status lags, where the status tells.
func (a *actor) assertBehind(generations int64) {
	a.stage.t.Helper()
	if a.stage.server.minor >= 34 {
		assert.Equal(a.stage.t, a.Generation-generations, a.observed, "observedGeneration")
	}
}

// fakeMachine is a simulated kubelet with a clock of its own.
type fakeMachine struct {
	*clocktesting.FakeClock
	t       *testing.T
	server  *server
	kubelet *fake.Kubelet
}

func newFakeMachine(t *testing.T, s *server, name string) *fakeMachine {
	m := &fakeMachine{FakeClock: clocktesting.NewFakeClock(time.Now()), t: t, server: s}
	var err error
	m.kubelet, err = fake.NewKubelet(s.ctx, s.config, fake.KubeletOptions{NodeName: name, Namespace: s.namespace, Clock: m.FakeClock, ResizeGate: &s.gate})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.clientset.CoreV1().Nodes().Delete(s.ctx, name, metav1.DeleteOptions{})) })
	return m
}

func (m *fakeMachine) nodeName() string { return m.kubelet.NodeName() }

func (m *fakeMachine) tick(pod *corev1.Pod) {
	moved, err := m.kubelet.Step(m.server.ctx, client.ObjectKeyFromObject(pod))
	require.NoError(m.t, err)
	if !moved {
		m.Step(time.Second)
	}
}

func (m *fakeMachine) push(tag string, image fake.Image) string {
	require.NoError(m.t, m.kubelet.SetImage("app:"+tag, image))
	return "app:" + tag
}

func (m *fakeMachine) pushTwice(image fake.Image) (string, string) {
	names := []string{"app@" + digestOf([]byte("a")), "app@" + digestOf([]byte("b"))}
	for _, name := range names {
		require.NoError(m.t, m.kubelet.SetImage(name, image))
	}
	return slices.Min(names), slices.Max(names)
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func (m *fakeMachine) killSandbox(pod *corev1.Pod) {
	require.NoError(m.t, m.kubelet.KillSandbox(client.ObjectKeyFromObject(pod)))
}

func (m *fakeMachine) restartKubelet() { m.kubelet.Restart() }

func (m *fakeMachine) running(pod *corev1.Pod) fake.Container {
	c, _ := m.kubelet.Container(client.ObjectKeyFromObject(pod), "app")
	require.True(m.t, c.Running)
	return c
}

func (m *fakeMachine) content(pod *corev1.Pod) string { return m.running(pod).Content }

func (m *fakeMachine) hasStarted(pod *corev1.Pod) bool { return m.running(pod).Started }

func (m *fakeMachine) memoryLimit(pod *corev1.Pod) int64 {
	limits := m.running(pod).LimitsInForce
	return limits.Memory().Value()
}

func (m *fakeMachine) env(pod *corev1.Pod, name string) string { return m.running(pod).Env[name] }

func (m *fakeMachine) file(pod *corev1.Pod, path string) string { return m.running(pod).Files[path] }

func (m *fakeMachine) volumeSize(pod *corev1.Pod, path string) int64 {
	return m.running(pod).MemoryVolumes[path]
}
