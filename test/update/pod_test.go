package update

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A stage is one scenario's pod, with the template that was last asked for.
type stage struct {
	node
	t        *testing.T
	ctx      context.Context
	program  string
	name     string
	pods     corev1client.PodInterface
	template *corev1.PodTemplateSpec

	mu sync.Mutex
	// history has every version of the pod since it was first Ready.
	history []*corev1.Pod
}

func newStage(t *testing.T, n node, program string) *stage {
	return &stage{node: n, t: t, ctx: cluster.Context(t), program: program, name: "pod", pods: n.clients.CoreV1().Pods(n.namespace)}
}

type edit func(*corev1.PodTemplateSpec)

func find(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func image(container, name string) edit {
	return func(t *corev1.PodTemplateSpec) { find(&t.Spec, container).Image = name }
}

func tag(container, tag string) edit { return image(container, cluster.Image(tag)) }

func size(cpu, memory string) edit {
	return func(t *corev1.PodTemplateSpec) {
		find(&t.Spec, "app").Resources = corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)},
		}
	}
}

func newTemplate(edits ...edit) *corev1.PodTemplateSpec {
	v1 := cluster.Image("v1")
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ReadinessGates: []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}, TerminationGracePeriodSeconds: ptr.To[int64](6),
		Containers: []corev1.Container{{Name: "app", Image: v1}, {Name: "other", Image: v1}},
	}}
	for _, change := range append([]edit{size("10m", "32Mi")}, edits...) {
		change(template)
	}
	return template
}

// create starts the pod as one that predates the library, and has the program open its gate.
func (s *stage) create(edits ...edit) {
	s.template = newTemplate(edits...)
	s.template.Name = "pod"
	_, err := s.pods.Create(s.ctx, &corev1.Pod{ObjectMeta: s.template.ObjectMeta, Spec: s.template.Spec}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.await("its containers", func(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.ContainersReady) })
	s.update(0, nil)

	s.history = []*corev1.Pod{s.pod()}
	changes, err := s.pods.Watch(s.ctx, metav1.SingleObject(s.history[0].ObjectMeta))
	require.NoError(s.t, err)
	s.t.Cleanup(changes.Stop)
	go func() {
		for event := range changes.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				s.mu.Lock()
				s.history = append(s.history, pod)
				s.mu.Unlock()
			}
		}
	}()
}

func (s *stage) pod() *corev1.Pod {
	pod, err := s.pods.Get(s.ctx, s.name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return pod
}

func (s *stage) await(what string, done func(*corev1.Pod) bool) {
	s.t.Helper()
	require.NoError(s.t, wait.PollUntilContextTimeout(s.ctx, 50*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(s.pod()), nil }), "waiting for %s", what)
}

// command returns the program's run from the last template to the edited one.
func (s *stage) command(flags []string, edits ...edit) *exec.Cmd {
	save := func(name string) string {
		data, err := json.Marshal(s.template)
		require.NoError(s.t, err)
		path := filepath.Join(s.t.TempDir(), name)
		require.NoError(s.t, os.WriteFile(path, data, 0o600))
		return path
	}
	from := save("old.json")
	for _, change := range edits {
		change(s.template)
	}
	args := []string{"--from", from, "--to", save("new.json"), "--pod", "pod", "-n", s.namespace, "--kubeconfig", s.kubeconfig}
	return exec.CommandContext(s.ctx, s.program, append(args, flags...)...)
}

func (s *stage) run(cmd *exec.Cmd, code int) string {
	s.t.Helper()
	out, err := cmd.CombinedOutput()
	if exit := (&exec.ExitError{}); !errors.As(err, &exit) {
		require.NoError(s.t, err)
	}
	s.t.Logf("%s", out)
	require.Equal(s.t, code, cmd.ProcessState.ExitCode())
	if code == 0 {
		require.True(s.t, condition.IsTrue(s.pod(), corev1.PodReady), "done, but not Ready")
	}
	return string(out)
}

func (s *stage) update(code int, flags []string, edits ...edit) string {
	s.t.Helper()
	return s.run(s.command(flags, edits...), code)
}

// updater and target are for the scenarios that need more than the program offers.
func (s *stage) updater() *inplace.Updater {
	capabilities, err := inplace.Discover(context.Background(), s.clients.Discovery())
	require.NoError(s.t, err)
	return inplace.NewUpdater(podadapter.NewTyped(s.clients.CoreV1()), inplace.Options{Cluster: capabilities})
}

func (s *stage) target(options inplace.TargetOptions, edits ...edit) *inplace.Target {
	old, err := inplace.NewTarget(s.template, inplace.TargetOptions{})
	require.NoError(s.t, err)
	for _, change := range edits {
		change(s.template)
	}
	target, err := inplace.NewTarget(s.template, options)
	require.NoError(s.t, err)
	return target.From(old)
}

func (s *stage) reconcileUntil(target *inplace.Target, done func(inplace.Result) bool) {
	s.t.Helper()
	updater := s.updater()
	s.await("the update", func(pod *corev1.Pod) bool {
		result, err := updater.Reconcile(s.ctx, pod, target)
		require.NoError(s.t, err)
		return done(result)
	})
}

// versions returns the pod's versions since the last call, and checks what holds for all of them.
func (s *stage) versions() []*corev1.Pod {
	s.t.Helper()
	latest := s.pod().ResourceVersion
	var versions []*corev1.Pod
	s.await("the watch", func(*corev1.Pod) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		last := slices.IndexFunc(s.history, func(pod *corev1.Pod) bool { return pod.ResourceVersion == latest })
		if last >= 0 {
			versions, s.history = s.history[:last+1], s.history[last:]
		}
		return last >= 0
	})
	for i, pod := range versions[1:] {
		before := versions[i]
		require.Equal(s.t, before.UID, pod.UID)
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if find(&before.Spec, c.Name).Image != c.Image && len(pod.Spec.ReadinessGates) > 0 {
				require.False(s.t, condition.IsTrue(before, corev1.PodReady), "the image of %s changed while the pod was Ready", c.Name)
			}
		}
	}
	return versions
}

// expectRestarts checks which containers are new since the last call, and that a pod with none
// was Ready throughout.
func (s *stage) expectRestarts(names ...string) []*corev1.Pod {
	s.t.Helper()
	versions := s.versions()
	var restarted []string
	for _, after := range statuses(versions[len(versions)-1]) {
		if status(versions[0], after.Name).ContainerID != after.ContainerID {
			restarted = append(restarted, after.Name)
		}
	}
	require.ElementsMatch(s.t, names, restarted)
	for _, pod := range versions {
		require.True(s.t, len(names) > 0 || condition.IsTrue(pod, corev1.PodReady), "the pod was unready")
	}
	return versions
}

func (s *stage) expectContent(container, want string) {
	s.t.Helper()
	require.Equal(s.t, want, s.content(s.pod(), container))
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func status(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, s := range statuses(pod) {
		if s.Name == name {
			return s
		}
	}
	return corev1.ContainerStatus{}
}
