//go:build linux

package resize

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
)

// A truth is what a container runs with, whatever its status says. CPU is in millicores.
type truth struct {
	id, content    string
	request, limit int64
}

// A stage is one scenario's pod, on either kind of node.
type stage struct {
	t                              *testing.T
	ctx                            context.Context
	clients                        kubernetes.Interface
	kubeconfig, namespace, program string
	// config is the resizer's.
	config *rest.Config
	truth  func(container string) truth

	template *corev1.PodTemplateSpec
	updater  *inplace.Updater
	resizer  *resize.Resizer
	// requests has the method and the last part of the path of each that the resizer has made.
	requests []string
}

func (s *stage) onRealNode() {
	c, local := cluster.Connect(s.t), node.Local(s.t)
	if !c.HasResize(s.t) {
		s.t.Skip("this version has no pods/resize")
	}
	s.clients, s.kubeconfig, s.namespace, s.config = c.Clientset, c.Kubeconfig, c.Namespace(s.t), rest.CopyConfig(c.Config)

	// The resizer may do nothing but this.
	name := metav1.ObjectMeta{Namespace: s.namespace, Name: "resizer"}
	require.NoError(s.t, c.Client.Create(s.ctx, &rbacv1.Role{
		ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods/resize"}, Verbs: []string{"patch"}}},
	}))
	require.NoError(s.t, c.Client.Create(s.ctx, &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name.Name}},
	}))
	s.config.Impersonate.UserName = name.Name
	_, err := kubernetes.NewForConfigOrDie(s.config).CoreV1().Pods(s.namespace).Get(s.ctx, "pod", metav1.GetOptions{})
	require.True(s.t, apierrors.IsForbidden(err), "the cluster does not enforce RBAC: %v", err)

	s.truth = func(container string) truth {
		pod := s.pod()
		onNode := local.Truth(pod.UID)
		i := slices.IndexFunc(onNode.Processes, func(p node.Process) bool { return p.Env["NAME"] == container })
		require.GreaterOrEqual(s.t, i, 0, "container %s is not running", container)
		p := onNode.Processes[i]
		text, err := os.ReadFile(filepath.Join("/sys/fs/cgroup/cpu", os.Getenv("REAL_NODE_CGROUP"), "kubepods/burstable", "pod"+string(pod.UID), p.ID, "cpu.shares"))
		require.NoError(s.t, err)
		shares, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		require.NoError(s.t, err)
		// A core is 1024 shares, rounded down.
		return truth{id: p.ID, content: p.Content, request: (shares*1000 + 1023) / 1024, limit: min(p.Limits.CPU, onNode.Limits.CPU)}
	}
}

func (s *stage) onFake() {
	images := map[string]fake.Image{}
	for _, tag := range []string{"v1", "v2", "crash"} {
		images[cluster.Image(tag)] = fake.Image{Content: tag, SideLoaded: true, Crashes: tag == "crash"}
	}
	c := fake.New(s.t, fake.Options{Listen: true, RunKubelet: true, Kubelet: fake.KubeletOptions{Images: images}})
	s.clients, s.kubeconfig, s.namespace, s.config = c.Clientset(), filepath.Join(s.t.TempDir(), "kubeconfig"), "default", c.Config()
	require.NoError(s.t, os.WriteFile(s.kubeconfig, []byte(`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c"}}],
		"clusters":[{"name":"c","cluster":{"server":"`+s.config.Host+`"}}]}`), 0o600))
	s.truth = func(container string) truth {
		run, _ := c.Kubelet().Container(client.ObjectKeyFromObject(s.pod()), container)
		require.True(s.t, run.Running, "container %s is not running", container)
		return truth{id: run.ID, content: run.Content, request: run.Resources.Requests.Cpu().MilliValue(), limit: run.LimitsInForce.Cpu().MilliValue()}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// cpu leaves out an empty amount.
func cpu(request, limit string) (r corev1.ResourceRequirements) {
	if request != "" {
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(request)}
	}
	if limit != "" {
		r.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}
	}
	return r
}

func ask(container string, values corev1.ResourceRequirements) resize.Request {
	return resize.Request{Containers: map[string]corev1.ResourceRequirements{container: values}}
}

// create makes a workload's pod with the containers app and other. Each asks for 20m, and may use 400m.
func (s *stage) create(editApp func(*corev1.Container)) {
	capabilities, err := inplace.Discover(context.Background(), s.clients.Discovery())
	require.NoError(s.t, err)
	s.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			// The kubelet may change the pod just ahead of any write.
			if err != nil || resp.StatusCode != http.StatusConflict {
				s.requests = append(s.requests, req.Method+" "+path.Base(req.URL.Path))
			}
			return resp, err
		})
	})
	s.updater = inplace.NewUpdater(podadapter.NewTyped(s.clients.CoreV1()), inplace.Options{Cluster: capabilities})
	s.resizer = resize.New(podadapter.NewTyped(kubernetes.NewForConfigOrDie(s.config).CoreV1()), inplace.Options{Cluster: capabilities})

	s.template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{TerminationGracePeriodSeconds: ptr.To[int64](1)}}
	for _, name := range []string{"app", "other"} {
		s.template.Spec.Containers = append(s.template.Spec.Containers, corev1.Container{
			Name: name, Image: cluster.Image("v1"), Resources: cpu("20m", "400m"), Env: []corev1.EnvVar{{Name: "NAME", Value: name}},
		})
	}
	pod, err := s.target(editApp).Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}, Spec: s.template.Spec})
	require.NoError(s.t, err)
	_, err = s.clients.CoreV1().Pods(s.namespace).Create(s.ctx, pod, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

// start is create, and waits until the pod is Ready.
func (s *stage) start(editApp func(*corev1.Container)) {
	s.create(editApp)
	s.updateUntil(s.target(nil), isDone)
	s.await("Ready", func(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) })
}

func (s *stage) target(editApp func(*corev1.Container)) *inplace.Target {
	if editApp != nil {
		editApp(&s.template.Spec.Containers[0])
	}
	target, err := inplace.NewTarget(s.template, inplace.TargetOptions{})
	require.NoError(s.t, err)
	return target
}

func (s *stage) pod() *corev1.Pod {
	pod, err := s.clients.CoreV1().Pods(s.namespace).Get(s.ctx, "pod", metav1.GetOptions{})
	require.NoError(s.t, err)
	return pod
}

func (s *stage) await(what string, done func(*corev1.Pod) bool) {
	s.t.Helper()
	require.NoError(s.t, wait.PollUntilContextTimeout(s.ctx, 200*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(s.pod()), nil }), "waiting for %s", what)
}

func isDone(result inplace.Result) bool { return result.Phase == inplace.Done }

func (s *stage) updateUntil(target *inplace.Target, reached func(inplace.Result) bool) {
	s.t.Helper()
	s.await("the update", func(pod *corev1.Pod) bool {
		result, err := s.updater.Reconcile(s.ctx, pod, target)
		require.NoError(s.t, err)
		require.True(s.t, reached(result) || result.Phase == inplace.Waiting, "%s", result.Status)
		return reached(result)
	})
}

// resizeUntil calls the resizer until it says want. On the way, it may only be under way.
func (s *stage) resizeUntil(want resize.State, request resize.Request) (result resize.Result) {
	s.t.Helper()
	s.await(string(want), func(pod *corev1.Pod) bool {
		var err error
		result, err = s.resizer.Resize(s.ctx, pod, request)
		require.NoError(s.t, err)
		require.Contains(s.t, []resize.State{want, resize.Waiting, resize.InProgress}, result.State, "%s", result)
		return result.State == want && (want != resize.Waiting || result.Reason != inplace.ReasonPending)
	})
	return result
}

// expectPatches checks all that the resizer has asked of the server since the last call.
func (s *stage) expectPatches(n int) {
	s.t.Helper()
	require.ElementsMatch(s.t, slices.Repeat([]string{"PATCH resize"}, n), s.requests)
	s.requests = nil
}

// expectCPU is for the container app.
func (s *stage) expectCPU(request, limit int64) {
	s.t.Helper()
	got := s.truth("app")
	require.Equal(s.t, [2]int64{request, limit}, [2]int64{got.request, got.limit}, "the CPU request and limit")
}

// run runs the command on the pod, and returns what it printed.
func (s *stage) run(code int, flags string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.ctx, s.program, append(strings.Fields(flags), "--pod", "pod", "-n", s.namespace, "--kubeconfig", s.kubeconfig)...)
	out, err := cmd.CombinedOutput()
	if exit := (&exec.ExitError{}); !errors.As(err, &exit) {
		require.NoError(s.t, err)
	}
	s.t.Logf("resize %s\n%s", flags, out)
	require.Equal(s.t, code, cmd.ProcessState.ExitCode())
	return string(out)
}
