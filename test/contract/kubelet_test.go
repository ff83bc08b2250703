package contract

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// realNode returns "" if the server has none.
func (s *server) realNode(t testing.TB) string {
	t.Helper()
	nodes, err := s.clientset.CoreV1().Nodes().List(s.ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, node := range nodes.Items {
		if !strings.Contains(node.Status.NodeInfo.ContainerRuntimeVersion, "fake") {
			return node.Name
		}
	}
	return ""
}

// node returns the name of a real node if the server has one. Otherwise it runs a simulated kubelet,
// with the images that hack/real-node provides, until the test ends.
func (s *server) node(t testing.TB) string {
	t.Helper()
	if name := s.realNode(t); name != "" {
		return name
	}
	kubelet, err := fake.NewKubelet(s.ctx, s.config, fake.KubeletOptions{
		NodeName: s.namespace, Namespace: s.namespace, ResizeGate: &s.gate,
		Images: map[string]fake.Image{
			cluster.Image("v1"):          {SideLoaded: true},
			cluster.Image("v1-alias"):    {SideLoaded: true, Content: cluster.Image("v1")},
			cluster.Image("crash"):       {SideLoaded: true, Crashes: true},
			cluster.PullImage("missing"): {Unpullable: true},
		},
	})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan error)
	go func() { done <- kubelet.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, <-done)
		assert.NoError(t, s.clientset.CoreV1().Nodes().Delete(s.ctx, kubelet.NodeName(), metav1.DeleteOptions{}))
	})
	return kubelet.NodeName()
}

// summary is what a controller can read of the first container, in a few words.
func summary(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase), pod.Status.Reason, string(pod.Status.Resize)}
	for _, c := range pod.Status.Conditions {
		if (c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue) || strings.HasPrefix(string(c.Type), "PodResize") {
			words = append(words, string(c.Type), c.Reason)
		}
	}
	for _, c := range pod.Status.ContainerStatuses[:min(1, len(pod.Status.ContainerStatuses))] {
		words = append(words, fmt.Sprint("restarts=", c.RestartCount))
		if c.State.Waiting != nil {
			words = append(words, c.State.Waiting.Reason)
		}
		if c.State.Terminated != nil {
			words = append(words, c.State.Terminated.Reason)
		}
		if c.Resources != nil {
			words = append(words, "cpu="+c.Resources.Requests.Cpu().String())
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// await returns the pod once its summary matches the pattern.
func (s *server) await(t *testing.T, pod *corev1.Pod, pattern string) *corev1.Pod {
	t.Helper()
	want := regexp.MustCompile(pattern)
	err := wait.PollUntilContextTimeout(s.ctx, 10*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		pod = s.get(t, pod)
		return want.MatchString(summary(pod)), nil
	})
	require.NoError(t, err, "want %q, last saw %q", pattern, summary(pod))
	return pod
}

func TestKubeletsEndInTheSameStates(t *testing.T) {
	image := func(name string) string { return toApp(`image: "` + name + `"`) }
	first := func(pod *corev1.Pod) corev1.ContainerStatus { return pod.Status.ContainerStatuses[0] }
	onEachServer(t, func(t *testing.T, s *server) {
		node := s.node(t)
		scenario := func(name, podFields, containerFields, started string, play func(*testing.T, *corev1.Pod)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				play(t, s.await(t, s.create(t, `{nodeName: `+node+`, `+podFields+` containers: [{name: app, image: "`+cluster.Image("v1")+`", `+containerFields+`}]}`), started))
			})
		}
		const small, running = `resources: {requests: {cpu: 10m, memory: 32Mi}}`, `^Running Ready restarts=0`

		scenario("another name for the same content", "", "", running, func(t *testing.T, pod *corev1.Pod) {
			before := first(pod)
			after := first(s.await(t, s.mustPatch(t, pod, image(cluster.Image("v1-alias"))), `Ready restarts=1`))
			assert.Equal(t, []string{before.Image, before.ImageID}, []string{after.Image, after.ImageID})
			assert.NotEqual(t, before.ContainerID, after.ContainerID)
		})
		scenario("an unpullable image and a way out", "", "", running, func(t *testing.T, pod *corev1.Pod) {
			stuck := s.await(t, s.mustPatch(t, pod, image(cluster.PullImage("missing"))), `^Running restarts=0 (ErrImagePull|ImagePullBackOff)`)
			assert.Equal(t, first(pod).ContainerID, first(stuck).ContainerID)
			assert.Contains(t, first(s.await(t, s.mustPatch(t, pod, image(cluster.PullImage("v2"))), `Ready restarts=1`)).ImageID, "/app@sha256:")
		})
		scenario("a crashing image", "", "", running, func(t *testing.T, pod *corev1.Pod) {
			s.await(t, s.mustPatch(t, pod, image(cluster.Image("crash"))), `^Running restarts=[1-9] (Error|CrashLoopBackOff)`)
		})
		scenario("a failed pull under Never", "restartPolicy: Never,", "", running, func(t *testing.T, pod *corev1.Pod) {
			s.await(t, s.mustPatch(t, pod, image(cluster.PullImage("missing"))), `^Succeeded restarts=0`)
		})
		scenario("a readiness gate", "readinessGates: [{conditionType: a/gate}],", "", `^Running restarts=0`, func(t *testing.T, pod *corev1.Pod) {
			s.await(t, s.mustPatch(t, pod, `status: {conditions: [{type: a/gate, status: "True"}]}`, "status"), running)
			s.await(t, s.mustPatch(t, pod, `status: {conditions: [{type: a/gate, status: "False"}]}`, "status"), `^Running restarts=0`)
		})
		scenario("a deadline", "", "", running, func(t *testing.T, pod *corev1.Pod) {
			s.await(t, s.mustPatch(t, pod, `spec: {activeDeadlineSeconds: 1}`), `^Failed DeadlineExceeded`)
		})
		scenario("a command that does not exist", "restartPolicy: Never,", "command: [/dev/null/none]", `^Failed restarts=0 StartError`, func(t *testing.T, pod *corev1.Pod) {
			assert.NotEmpty(t, first(pod).ImageID)
		})
		scenario("no room", "", `resources: {requests: {cpu: 1000}}`, `^Failed`, func(t *testing.T, pod *corev1.Pod) {
			assert.Equal(t, "OutOfcpu", pod.Status.Reason)
		})
		if !s.hasResizeEndpoint() {
			return
		}
		scenario("an infeasible resize and a feasible one", "", small, running, func(t *testing.T, pod *corev1.Pod) {
			want := `^Running Ready PodResizePending Infeasible restarts=0 cpu=10m|^Running PodResizePending Infeasible Ready restarts=0 cpu=10m`
			if s.minor == 32 {
				want = `^Running Infeasible Ready restarts=0 cpu=10m`
			}
			if _, err := s.patch(t, pod, toApp(`resources: {requests: {cpu: 1000}}`), "resize"); s.minor >= 36 {
				require.Equal(t, 403, code(err), err)
			} else {
				require.NoError(t, err)
				s.await(t, pod, want)
			}
			s.await(t, s.mustPatch(t, pod, toApp(`resources: {requests: {cpu: 20m}}`), "resize"), running+` cpu=20m`)
		})
		scenario("a resize that restarts", "", small+`, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]`, running, func(t *testing.T, pod *corev1.Pod) {
			s.await(t, s.mustPatch(t, pod, toApp(`resources: {requests: {cpu: 20m}}`), "resize"), `^Running Ready restarts=1 cpu=20m`)
		})
	})
}

// BenchmarkSimulatedKubeletOnARealServer changes the image of 1,000 pods and waits until all run it.
func BenchmarkSimulatedKubeletOnARealServer(b *testing.B) {
	const count = 1000
	s := realServer(b)
	if s.node(b) != s.namespace {
		b.Skip("the cluster has a real node; use hack/real-apiserver")
	}
	roll := func(write func(name string) error, restarts int) {
		for i := range count {
			require.NoError(b, write(fmt.Sprint("pod-", i)))
		}
		require.NoError(b, wait.PollUntilContextCancel(s.ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			list, err := s.pods().List(ctx, metav1.ListOptions{})
			return err == nil && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
				return !strings.HasPrefix(summary(&pod), fmt.Sprint("Running Ready restarts=", restarts))
			}), err
		}))
	}
	roll(func(name string) error {
		return s.client.Create(s.ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:first"}}},
		})
	}, 0)
	b.ResetTimer()
	for i := range b.N {
		patch := toJSON(b, toApp(fmt.Sprintf(`image: "app:%d"`, i)))
		roll(func(name string) error {
			_, err := s.pods().Patch(s.ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			return err
		}, i+1)
	}
	b.StopTimer()
}
