//go:build linux

package resize

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

func TestResizesOnTheSimulatedKubelet(t *testing.T) { runScenarios(t, (*stage).onFake) }

func TestResizesOnARealNode(t *testing.T) {
	t.Parallel()
	cluster.Connect(t)
	runScenarios(t, (*stage).onRealNode)
}

func runScenarios(t *testing.T, connect func(*stage)) {
	program := filepath.Join(t.TempDir(), "resize")
	out, err := exec.Command("go", "build", "-o", program, "github.com/podupdate/podupdate/examples/resize").CombinedOutput()
	require.NoError(t, err, "%s", out)

	// These mostly wait, and t.Parallel would run only as many as there are cores.
	var running sync.WaitGroup
	for name, scenario := range map[string]func(*stage){
		"one container and then another":            oneAndThenAnother,
		"the same request after someone else's":     askedAgain,
		"a limit alone leaves the request":          limitAlone,
		"another controller's gate stays closed":    closedGate,
		"beside an update in flight":                besideAnUpdate,
		"infeasible and back, with no restart":      infeasibleAndBack,
		"no higher limit for a container that dies": downContainer,
		"the command, and a restart if allowed":     command,
	} {
		running.Add(1)
		go func() {
			defer running.Done()
			t.Run(name, func(t *testing.T) {
				s := &stage{t: t, ctx: cluster.Context(t), program: program}
				connect(s)
				scenario(s)
			})
		}()
	}
	running.Wait()
}

func restartsForCPU(c *corev1.Container) {
	c.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
}

func oneAndThenAnother(s *stage) {
	s.start(nil)
	app, other := s.truth("app"), s.truth("other")
	s.resizeUntil(resize.Done, ask("app", cpu("50m", "500m")))
	s.expectPatches(1)
	s.resizeUntil(resize.Done, ask("other", cpu("30m", "300m")))
	s.expectPatches(1)
	require.Equal(s.t, truth{app.id, "v1", 50, 500}, s.truth("app"))
	require.Equal(s.t, truth{other.id, "v1", 30, 300}, s.truth("other"))
}

func askedAgain(s *stage) {
	s.start(nil)
	s.resizeUntil(resize.Done, ask("app", cpu("100m", "")))
	_, err := s.clients.CoreV1().Pods(s.namespace).Patch(s.ctx, "pod", types.StrategicMergePatchType,
		[]byte(`{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"300m"}}}]}}`), metav1.PatchOptions{}, "resize")
	require.NoError(s.t, err)
	s.await("the other resize", func(pod *corev1.Pod) bool {
		return pod.Status.ContainerStatuses[0].Resources.Requests.Cpu().String() == "300m"
	})
	s.await("its cgroup", func(*corev1.Pod) bool { return s.truth("app").request == 300 })
	s.resizeUntil(resize.Done, ask("app", cpu("100m", "")))
	s.expectCPU(100, 400)
	s.expectPatches(2)
}

func limitAlone(s *stage) {
	s.start(nil)
	result := s.resizeUntil(resize.Done, ask("app", cpu("", "900m")))
	require.Equal(s.t, "20m", result.Pod.Spec.Containers[0].Resources.Requests.Cpu().String())
	s.expectCPU(20, 900)
	s.expectPatches(1)
}

func closedGate(s *stage) {
	s.start(nil)
	writer := condition.NewWriter(podadapter.NewTyped(s.clients.CoreV1()), condition.Options{})
	before, err := writer.Set(s.ctx, s.pod(), corev1.PodCondition{Type: inplace.DefaultGate, Status: corev1.ConditionFalse, Reason: "Backup"})
	require.NoError(s.t, err)
	s.await("the drain", func(pod *corev1.Pod) bool { return !condition.IsTrue(pod, corev1.PodReady) })
	after := s.resizeUntil(resize.Done, ask("app", cpu("50m", ""))).Pod
	s.expectCPU(50, 400)
	require.Equal(s.t, condition.Get(before, inplace.DefaultGate), condition.Get(after, inplace.DefaultGate))
	require.False(s.t, condition.IsTrue(after, corev1.PodReady))
	require.Equal(s.t, before.Annotations, after.Annotations)
	s.expectPatches(1)
}

// The update moves only when it is called, so each resize meets it at a known point.
func besideAnUpdate(s *stage) {
	s.start(nil)
	other := s.truth("other")
	target := s.target(func(c *corev1.Container) { c.Image, c.Resources = cluster.Image("v2"), cpu("40m", "400m") })
	at := func(reason inplace.Reason) func(inplace.Result) bool {
		return func(result inplace.Result) bool { return result.Reason == reason }
	}
	heldBack := func(request resize.Request) {
		s.t.Helper()
		require.Equal(s.t, inplace.ReasonOtherOwner, s.resizeUntil(resize.Waiting, request).Reason)
		s.expectPatches(0)
	}
	sameValue, raise, harmless := ask("app", cpu("60m", "")), ask("other", cpu("", "900m")), ask("other", cpu("30m", ""))

	s.updateUntil(target, at(inplace.ReasonResizing))
	heldBack(sameValue)
	heldBack(harmless)
	s.updateUntil(target, at(inplace.ReasonDraining))
	s.expectCPU(40, 400)
	heldBack(sameValue)
	heldBack(raise)
	s.resizeUntil(resize.Done, harmless)
	s.updateUntil(target, at(inplace.ReasonRestarting))
	s.resizeUntil(resize.InProgress, sameValue)
	s.updateUntil(target, isDone)
	s.resizeUntil(resize.Done, sameValue)
	s.resizeUntil(resize.Done, raise)
	s.expectPatches(3)

	result, err := s.updater.Reconcile(s.ctx, s.pod(), target)
	require.NoError(s.t, err)
	require.Equal(s.t, inplace.UpToDate, result.Plan.Verdict)
	require.Equal(s.t, inplace.Done, result.Phase)
	require.Equal(s.t, "v2", s.truth("app").content)
	s.expectCPU(60, 400)
	require.Equal(s.t, truth{other.id, "v1", 30, 900}, s.truth("other"))
}

func infeasibleAndBack(s *stage) {
	s.start(restartsForCPU)
	before, start, tooMuch := s.truth("app"), time.Now(), ask("app", cpu("999", "999"))
	tooMuch.AllowRestart = true
	result := s.resizeUntil(resize.Infeasible, tooMuch)
	s.t.Log(result, "since", result.Since)
	if result.Pod.Spec.Containers[0].Resources.Requests.Cpu().Value() != 999 {
		s.t.Skip("this server refuses an infeasible resize itself, so there is none to undo")
	}
	if len(result.Pod.ManagedFields) > 0 {
		require.WithinRange(s.t, result.Since, start.Add(-time.Second), time.Now())
		require.NotContains(s.t, result.Message, "does not show")
	}
	s.resizeUntil(resize.Done, ask("app", cpu("20m", "400m")))
	require.Equal(s.t, before, s.truth("app"))
	s.expectPatches(2)
}

func downContainer(s *stage) {
	s.create(func(c *corev1.Container) { c.Image = cluster.Image("crash") })
	s.await("a crash", func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].LastTerminationState.Terminated != nil
	})
	result := s.resizeUntil(resize.Refused, ask("app", cpu("", "900m")))
	require.Equal(s.t, inplace.ReasonDownAtOldSize, result.Reason)
	s.expectPatches(0)
}

func (s *stage) awaitFailedStart() {
	s.await("a failed start", func(pod *corev1.Pod) bool {
		statuses := pod.Status.ContainerStatuses
		if len(statuses) == 0 {
			return false
		}
		exit := statuses[0].LastTerminationState.Terminated
		return statuses[0].State.Waiting != nil && exit != nil && exit.Reason == "StartError"
	})
}

// The fake's runtime needs no memory to start a container.
func TestAContainerTooSmallToStartIsRefusedOnARealNode(t *testing.T) {
	t.Parallel()
	s := &stage{t: t, ctx: cluster.Context(t)}
	s.onRealNode()
	s.create(func(c *corev1.Container) { c.Resources.Limits[corev1.ResourceMemory] = resource.MustParse("256Ki") })
	s.awaitFailedStart()
	result := s.resizeUntil(resize.Refused, ask("app", cpu("", "900m")))
	require.Equal(s.t, inplace.ReasonDownAtOldSize, result.Reason)
}

func TestFailedStartsAreRefusedOnlyOnceTheyLastOnARealNode(t *testing.T) {
	t.Parallel()
	s := &stage{t: t, ctx: cluster.Context(t)}
	s.onRealNode()
	s.create(func(c *corev1.Container) { c.Command = []string{"/dev/null/none"} })
	s.awaitFailedStart()
	result := s.resizeUntil(resize.Waiting, ask("app", cpu("", "900m")))
	require.Equal(s.t, inplace.ReasonContainerCrashed, result.Reason)
	// The cause may be a passing one, until starts have failed for a minute.
	result = s.resizeUntil(resize.Refused, ask("app", cpu("", "900m")))
	require.Equal(s.t, inplace.ReasonDownAtOldSize, result.Reason)
	s.expectPatches(0)
}

func command(s *stage) {
	s.start(restartsForCPU)
	before := s.truth("app")
	require.Contains(s.t, s.run(2, "--container app --requests cpu=50m"), "--allow-restart")
	require.Equal(s.t, before, s.truth("app"))
	require.Contains(s.t, s.run(0, "--container app --requests cpu=50m --limits cpu=600m --allow-restart"), "restarting app")
	require.NotEqual(s.t, before.id, s.truth("app").id)
	s.expectCPU(50, 600)
}
