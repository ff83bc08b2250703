package resize_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/podadapter"
)

// A fixture is a running pod with the containers app and other, on a node that moves only when it is
// settled. test/resize has what is also run on a real node.
type fixture struct {
	*fake.Cluster
	t        *testing.T
	ctx      context.Context
	clock    *clocktesting.FakeClock
	options  inplace.Options
	key      client.ObjectKey
	template *corev1.PodTemplateSpec
}

// values reads such as "requests.cpu=1 limits.memory=1Gi".
func values(text string) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, pair := range strings.Fields(text) {
		path, amount, _ := strings.Cut(pair, "=")
		list, name, _ := strings.Cut(path, ".")
		map[string]corev1.ResourceList{"requests": r.Requests, "limits": r.Limits}[list][corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return r
}

func ask(container, text string) resize.Request {
	return resize.Request{Containers: map[string]corev1.ResourceRequirements{container: values(text)}}
}

func restarting(request resize.Request) resize.Request {
	request.AllowRestart = true
	return request
}

type edit func(*corev1.PodSpec)

func restartsForMemory(spec *corev1.PodSpec) {
	spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer}}
}

func readsCPULimit(spec *corev1.PodSpec) {
	spec.Containers[0].Env = []corev1.EnvVar{{
		Name: "GOMAXPROCS", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.cpu"}},
	}}
}

func newFixture(t *testing.T, options fake.Options, edits ...edit) *fixture {
	t.Helper()
	f := &fixture{t: t, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Unix(1_700_000_000, 0)), key: client.ObjectKey{Namespace: "default", Name: "web"}}
	options.Clock, options.Kubelet.Capacity = f.clock, values("limits.cpu=8").Limits
	f.Cluster, f.template = fake.New(t, options), &corev1.PodTemplateSpec{}
	cluster, err := inplace.Discover(context.Background(), f.Clientset().Discovery())
	require.NoError(t, err)
	f.options = inplace.Options{Cluster: cluster, Clock: f.clock}
	for _, name := range []string{"app", "other"} {
		f.template.Spec.Containers = append(f.template.Spec.Containers, corev1.Container{
			Name: name, Image: name + ":v1", Resources: values("requests.cpu=1 limits.cpu=2 requests.memory=1Gi limits.memory=1Gi"),
		})
	}
	pod, err := f.target(inplace.TargetOptions{}, edits...).Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: f.key.Name}, Spec: f.template.Spec})
	require.NoError(t, err)
	require.NoError(t, f.Client().Create(f.ctx, pod))
	f.update(f.target(inplace.TargetOptions{}))
	f.settle(time.Minute)
	return f
}

func (f *fixture) target(options inplace.TargetOptions, edits ...edit) *inplace.Target {
	for _, change := range edits {
		change(&f.template.Spec)
	}
	target, err := inplace.NewTarget(f.template, options)
	require.NoError(f.t, err)
	return target
}

func (f *fixture) update(target *inplace.Target) inplace.Result {
	result, err := inplace.NewUpdater(podadapter.NewRuntime(f.Client()), f.options).Reconcile(f.ctx, f.pod(), target)
	require.NoError(f.t, err)
	return result
}

// settle lets the kubelet work, and then time pass.
func (f *fixture) settle(pass time.Duration) {
	require.NoError(f.t, f.Kubelet().Settle(f.ctx))
	f.clock.Step(pass)
}

func (f *fixture) pod() *corev1.Pod {
	pod := &corev1.Pod{}
	require.NoError(f.t, f.Client().Get(f.ctx, f.key, pod))
	return pod
}

// try also returns the requests that the call made.
func (f *fixture) try(pod *corev1.Pod, request resize.Request) (resize.Result, []fake.Request, error) {
	f.TakeRequests()
	before := pod.DeepCopy()
	result, err := resize.New(podadapter.NewRuntime(f.Client()), f.options).Resize(f.ctx, pod, request)
	require.Equal(f.t, before, pod, "the argument was changed")
	return result, f.TakeRequests(), err
}

// expect resizes the present pod. want is the start of the result as text.
func (f *fixture) expect(request resize.Request, want string, requests int) resize.Result {
	f.t.Helper()
	result, sent, err := f.try(f.pod(), request)
	require.NoError(f.t, err)
	require.True(f.t, strings.HasPrefix(result.String(), want), "want %s, got %s", want, result)
	require.Len(f.t, sent, requests)
	return result
}

func (f *fixture) truth(container string) fake.Container {
	truth, _ := f.Kubelet().Container(f.key, container)
	return truth
}
