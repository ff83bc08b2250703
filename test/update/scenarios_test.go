package update

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

func TestScenariosOnTheSimulatedKubelet(t *testing.T) { runScenarios(t, fakeNode) }

func TestScenariosOnARealNode(t *testing.T) {
	cluster.Connect(t)
	runScenarios(t, realNode)
}

func build(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "update")
	out, err := exec.Command("go", "build", "-o", program, "github.com/podupdate/podupdate/examples/update").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func runScenarios(t *testing.T, newNode func(*testing.T) node) {
	program := build(t)
	scenarios := map[string]func(*stage){
		"each change singly and then together": singlyAndTogether,
		"another name for the same content":    sameContent,
		"a pod with no gate":                   noGate,
		"an unpullable image and back":         unpullableThenRollback,
		"a crashing image and a fix":           crashThenFix,
		"there and back at once":               thereAndBack,
		"a container that is slow to stop":     slowToStop,
		"an infeasible resize and back":        infeasibleThenRevert,
		"a deferred resize":                    deferredResize,
		"a resize that restarts":               restartingResize,
		"killed and run again":                 killedAndRunAgain,
		"a pre-pull that fails":                failedPrePull,
		"an annotation that an env var reads":  staleEnv,
		"a workload picked from a bundle":      pickedBySelector,
		"priorities":                           priorities,
	}
	allAtOnce(t, scenarios, func(t *testing.T, scenario func(*stage)) {
		scenario(newStage(t, newNode(t), program))
	})
}

// allAtOnce is for cases that mostly wait. t.Parallel would run only as many as there are cores.
func allAtOnce[Case any](t *testing.T, cases map[string]Case, run func(*testing.T, Case)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Add(1)
		go func() {
			defer running.Done()
			t.Run(name, func(t *testing.T) { run(t, c) })
		}()
	}
	running.Wait()
}

func (s *stage) needsResize() {
	if !s.resizes {
		s.t.Skip("this version cannot resize")
	}
}

func (s *stage) expectSize(cpu, memory string) {
	s.t.Helper()
	shown := status(s.pod(), "app").Resources
	require.Equal(s.t, cpu+" "+memory, shown.Requests.Cpu().String()+" "+shown.Limits.Memory().String())
}

func singlyAndTogether(s *stage) {
	label := func(value string) edit {
		return func(t *corev1.PodTemplateSpec) { t.Labels = map[string]string{"tier": value} }
	}
	tolerate := func(key string) edit {
		return func(t *corev1.PodTemplateSpec) {
			t.Spec.Tolerations = append(t.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
	}
	s.create(func(t *corev1.PodTemplateSpec) {
		t.Spec.InitContainers = []corev1.Container{{Name: "sidecar", Image: cluster.Image("v1"), RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}}
	})
	require.NotContains(s.t, s.update(0, nil, tag("app", "v2")), inplace.ReasonSettling, "the plain case does not wait")
	s.expectContent("app", "v2")
	s.expectRestarts("app")
	s.update(0, nil, label("gold"))
	s.update(0, nil, tolerate("one"))
	require.Equal(s.t, "gold", s.pod().Labels["tier"])
	s.expectRestarts()

	if !s.resizes {
		out := s.update(3, nil, tag("sidecar", "v2"), size("20m", "48Mi"))
		require.Contains(s.t, out, inplace.ReasonResizeUnsupported)
		require.Equal(s.t, s.minor < 32, strings.Contains(out, string(inplace.ReasonKubeletTooOld)))
		s.expectRestarts()
		return
	}
	s.update(0, nil, tag("sidecar", "v2"))
	s.expectContent("sidecar", "v2")
	s.expectRestarts("sidecar")
	s.update(0, nil, size("20m", "48Mi"))
	s.expectSize("20m", "48Mi")
	s.expectRestarts()

	if s.minor >= 33 {
		// The limit is below the least that a cgroup can hold.
		s.update(0, nil, func(t *corev1.PodTemplateSpec) {
			find(&t.Spec, "sidecar").Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m")}
			find(&t.Spec, "other").Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("5m")}
		})
		s.expectRestarts()
	}

	s.update(0, nil, tag("app", "v3"), tag("sidecar", "v3"), size("30m", "64Mi"), label("silver"), tolerate(""))
	s.expectContent("app", "v3")
	s.expectContent("sidecar", "v3")
	s.expectSize("30m", "64Mi")
	require.Equal(s.t, "silver", s.pod().Labels["tier"])
	require.Len(s.t, s.pod().Spec.Tolerations, 4)
	require.Empty(s.t, s.pod().Spec.Tolerations[0].Key, "one for every taint goes ahead of admission's 300 seconds")
	s.expectRestarts("app", "sidecar")
}

func sameContent(s *stage) {
	s.create()
	s.update(0, nil, tag("app", "v1-alias"))
	s.expectContent("app", "v1")
	s.expectRestarts("app")
}

func noGate(s *stage) {
	s.create(func(t *corev1.PodTemplateSpec) { t.Spec.ReadinessGates = nil })
	s.update(0, nil, tag("other", "v2"), tag("app", "v3"))
	s.expectContent("app", "v3")
	s.expectContent("other", "v2")
}

func unpullableThenRollback(s *stage) {
	s.create()
	require.Contains(s.t, s.update(4, nil, image("app", cluster.PullImage("missing"))), inplace.ReasonImagePullFailed)
	require.False(s.t, condition.IsTrue(s.pod(), inplace.DefaultGate))
	s.update(0, nil, tag("app", "v1"))
	s.expectContent("app", "v1")
	s.expectRestarts("app")
}

func crashThenFix(s *stage) {
	s.create()
	require.Contains(s.t, s.update(4, nil, tag("app", "crash")), inplace.ReasonContainerCrashed)
	s.update(0, nil, tag("app", "v2"))
	s.expectContent("app", "v2")
	s.expectRestarts("app")
}

func thereAndBack(s *stage) {
	s.create()
	s.reconcileUntil(s.target(inplace.TargetOptions{}, tag("app", "v2")), func(r inplace.Result) bool { return r.Reason == inplace.ReasonRestarting })
	s.reconcileUntil(s.target(inplace.TargetOptions{}, tag("app", "v1")), func(r inplace.Result) bool { return r.Phase == inplace.Done })
	s.expectContent("app", "v1")
	require.True(s.t, condition.IsTrue(s.pod(), inplace.DefaultGate))
	s.versions()
}

func slowToStop(s *stage) {
	s.create(func(t *corev1.PodTemplateSpec) { find(&t.Spec, "app").Command = s.slowToStop() })
	s.update(0, nil, tag("app", "v2"))
	s.expectContent("app", "v2")
	s.expectRestarts("app")
}

func infeasibleThenRevert(s *stage) {
	s.needsResize()
	s.create()
	require.Contains(s.t, s.update(3, nil, size("1000", "32Mi"), tag("app", "v2")), inplace.ReasonResizeInfeasible)
	s.update(0, nil, size("10m", "32Mi"), tag("app", "v1"))
	s.expectSize("10m", "32Mi")
	s.expectRestarts()
}

func deferredResize(s *stage) {
	s.needsResize()
	s.create()
	host, err := s.clients.CoreV1().Nodes().Get(s.ctx, s.pod().Spec.NodeName, metav1.GetOptions{})
	require.NoError(s.t, err)
	overHalf := fmt.Sprintf("%dm", host.Status.Allocatable.Cpu().MilliValue()/2+1)
	filler := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "filler"}, Spec: newTemplate(size(overHalf, "32Mi")).Spec}
	filler.Spec.NodeName = host.Name
	_, err = s.pods.Create(s.ctx, filler, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.await("the filler", func(*corev1.Pod) bool {
		filler, err := s.pods.Get(s.ctx, "filler", metav1.GetOptions{})
		return err == nil && filler.Status.Phase == corev1.PodRunning
	})

	target := s.target(inplace.TargetOptions{}, size(overHalf, "32Mi"), tag("app", "v2"))
	s.reconcileUntil(target, func(r inplace.Result) bool { return r.Reason == inplace.ReasonResizeDeferred })
	require.Contains(s.t, s.update(4, []string{"--timeout", "3s"}), inplace.ReasonResizeDeferred)
	s.expectRestarts()

	require.NoError(s.t, s.pods.Delete(s.ctx, "filler", metav1.DeleteOptions{}))
	s.update(0, nil)
	s.expectSize(overHalf, "32Mi")
	s.expectContent("app", "v2")
}

func restartingResize(s *stage) {
	s.needsResize()
	s.create(func(t *corev1.PodTemplateSpec) {
		find(&t.Spec, "app").ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer}}
	})
	s.update(0, nil, size("10m", "48Mi"))
	s.expectSize("10m", "48Mi")
	s.expectRestarts("app")
	s.update(0, nil, size("10m", "40Mi"), tag("app", "v2"))
	s.expectSize("10m", "40Mi")
	s.expectContent("app", "v2")
	s.expectRestarts("app")
}

func killedAndRunAgain(s *stage) {
	s.create()
	for phase, version := range map[inplace.Reason]string{inplace.ReasonDraining: "v2", inplace.ReasonRestarting: "v3"} {
		cmd := s.command(nil, tag("app", version))
		out, err := cmd.StdoutPipe()
		require.NoError(s.t, err)
		require.NoError(s.t, cmd.Start())
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.Contains(lines.Text(), string(phase)) {
				require.NoError(s.t, cmd.Process.Kill())
			}
		}
		_ = cmd.Wait()
		s.run(exec.CommandContext(s.ctx, s.program, cmd.Args[1:]...), 0)
		s.expectContent("app", version)
		s.expectRestarts("app")
	}
	require.EqualValues(s.t, 2, status(s.pod(), "app").RestartCount)
}

func failedPrePull(s *stage) {
	s.create()
	onlyOurPod := func() {
		s.await("the pulling pod to go", func(*corev1.Pod) bool {
			all, err := s.pods.List(s.ctx, metav1.ListOptions{})
			return err == nil && len(all.Items) == 1
		})
	}
	require.Contains(s.t, s.update(4, []string{"--pre-pull"}, image("app", cluster.PullImage("missing"))), inplace.ReasonImagePullFailed)
	s.expectRestarts()
	onlyOurPod()
	s.update(0, []string{"--pre-pull"}, image("app", cluster.PullImage("v2")))
	s.expectContent("app", "v2")
	onlyOurPod()
}

func staleEnv(s *stage) {
	annotate := func(value string) edit {
		return func(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{"config": value} }
	}
	s.create(annotate("0"), image("app", cluster.PullImage("v1")), func(t *corev1.PodTemplateSpec) {
		find(&t.Spec, "app").Env = []corev1.EnvVar{{Name: "CONFIG", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['config']"},
		}}}
	})
	for i, value := range []string{"1", "2", "3"} {
		s.update(0, []string{"--stale-env", "restart"}, annotate(value))
		require.Equal(s.t, value, s.env(s.pod(), "app", "CONFIG"))
		require.EqualValues(s.t, i+1, status(s.pod(), "app").RestartCount)
		s.expectRestarts("app")
	}
	require.Contains(s.t, s.update(3, nil, annotate("4")), inplace.ReasonStaleEnv)
	s.expectContent("app", "v1")
}

func priorities(s *stage) {
	s.create()
	target := s.target(inplace.TargetOptions{Priorities: map[string]int{"other": 1}}, tag("app", "v2"), tag("other", "v2"))
	s.reconcileUntil(target, func(r inplace.Result) bool { return r.Phase == inplace.Done })
	versions := s.expectRestarts("app", "other")

	second := versions[slices.IndexFunc(versions, func(pod *corev1.Pod) bool { return find(&pod.Spec, "app").Image == cluster.Image("v2") })]
	require.True(s.t, status(second, "other").Ready && status(second, "other").RestartCount == 1, "the first batch was not ready")
	var gate []bool
	for _, pod := range versions {
		gate = append(gate, condition.IsTrue(pod, inplace.DefaultGate))
	}
	require.Equal(s.t, []bool{true, false, true}, slices.Compact(gate))
}
