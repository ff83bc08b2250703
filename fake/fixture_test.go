package fake_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
)

// world is a cluster on a clock that only the test moves.
type world struct {
	*fake.Cluster
	t     testing.TB
	ctx   context.Context
	clock *clocktesting.FakeClock
}

func newWorld(t testing.TB, opts fake.Options) *world {
	t.Helper()
	w := &world{t: t, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	opts.Clock = w.clock
	w.Cluster = fake.New(t, opts)
	return w
}

func withImages(images map[string]fake.Image) fake.Options {
	return fake.Options{Kubelet: fake.KubeletOptions{Images: images}}
}

func (w *world) toJSON(text string) []byte {
	w.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	require.NoError(w.t, err)
	return data
}

const plain = `{containers: [{name: app, image: "app:v1"}]}`

func app(fields string) string { return `{containers: [{name: app, image: "app:v1", ` + fields + `}]}` }

// pod is a handle on one pod of a world.
type pod struct {
	*world
	key types.NamespacedName
}

func (w *world) pod(name string) *pod {
	return &pod{w, types.NamespacedName{Namespace: "default", Name: name}}
}

func (w *world) tryCreate(name, spec string) error {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(w.t, object.UnmarshalJSON(w.toJSON(`{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: `+name+`}, spec: `+spec+`}`)))
	return w.Client().Create(w.ctx, object)
}

func (w *world) create(name, spec string) *pod {
	w.t.Helper()
	require.NoError(w.t, w.tryCreate(name, spec))
	return w.pod(name)
}

// run creates a pod, lets it start, and forgets the events and requests on the way.
func (w *world) run(name, spec string) *pod {
	w.t.Helper()
	p := w.create(name, spec)
	w.settle()
	w.Kubelet().TakeEvents()
	w.TakeRequests()
	return p
}

func (w *world) settle() {
	w.t.Helper()
	require.NoError(w.t, w.Kubelet().Settle(w.ctx))
}

func (w *world) pass(d time.Duration) {
	w.t.Helper()
	w.clock.Step(d)
	w.settle()
}

func (w *world) events() []string {
	var lines []string
	for _, e := range w.Kubelet().TakeEvents() {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", map[bool]string{true: "start", false: "stop"}[e.Started], e.Container, e.Image, e.Cause))
	}
	return lines
}

func (p *pod) get() *corev1.Pod {
	p.t.Helper()
	live := &corev1.Pod{}
	require.NoError(p.t, p.Client().Get(p.ctx, p.key, live))
	return live
}

func (p *pod) exists() bool {
	p.t.Helper()
	err := p.Client().Get(p.ctx, p.key, &corev1.Pod{})
	require.NoError(p.t, client.IgnoreNotFound(err))
	return err == nil
}

// raw reads the pod with the fields that the Go types lack.
func (p *pod) raw() *unstructured.Unstructured {
	p.t.Helper()
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	require.NoError(p.t, p.Client().Get(p.ctx, p.key, live))
	return live
}

// field prints the value at a path of names, with indexes or condition types for lists.
func (p *pod) field(path ...string) string {
	p.t.Helper()
	var value any = p.raw().Object
	for _, name := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[name]
		case []any:
			value = nil
			for i, item := range parent {
				if fmt.Sprint(i) == name || item.(map[string]any)["type"] == name {
					value = item
				}
			}
		}
	}
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

func (p *pod) tryPatch(body string, subresource ...string) error {
	p.t.Helper()
	_, err := p.Clientset().CoreV1().Pods(p.key.Namespace).
		Patch(p.ctx, p.key.Name, types.StrategicMergePatchType, p.toJSON(body), metav1.PatchOptions{}, subresource...)
	return err
}

func (p *pod) patch(body string, subresource ...string) {
	p.t.Helper()
	require.NoError(p.t, p.tryPatch(body, subresource...))
}

func (p *pod) setImage(image string) {
	p.t.Helper()
	p.patch(`spec: {containers: [{name: app, image: "` + image + `"}]}`)
}

func (p *pod) step(moves ...fake.Move) bool {
	p.t.Helper()
	moved, err := p.Kubelet().Step(p.ctx, p.key, moves...)
	require.NoError(p.t, err)
	return moved
}

// trace steps until nothing is left to do, and returns each new thing that look showed.
func (p *pod) trace(look func() string) []string {
	p.t.Helper()
	seen := []string{look()}
	for p.step() {
		seen = append(seen, look())
	}
	return slices.Compact(seen)
}

func (p *pod) truth(name string) fake.Container {
	p.t.Helper()
	c, ok := p.Kubelet().Container(p.key, name)
	require.True(p.t, ok, "container %s has never started", name)
	return c
}

func (p *pod) status() corev1.ContainerStatus { return p.get().Status.ContainerStatuses[0] }

func (p *pod) ready() bool { return p.field("status", "conditions", "Ready", "status") == "True" }

// state is the first container's, as kubectl would show it.
func (p *pod) state() string {
	statuses := p.get().Status.ContainerStatuses
	if len(statuses) == 0 {
		return "none"
	}
	switch state := statuses[0].State; {
	case state.Waiting != nil:
		return state.Waiting.Reason
	case state.Terminated != nil:
		return state.Terminated.Reason
	}
	return "Running"
}
