package workload_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/internal/stepped"
)

// A cache writes to the server, and reads from the last snapshot.
type cache struct {
	client.Client
	snapshot client.Reader
}

func (c *cache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return c.snapshot.Get(ctx, key, object, options...)
}

func (c *cache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.snapshot.List(ctx, list, options...)
}

// A rig is one set on a fake cluster. Each of its rounds takes a second.
type rig struct {
	*stepped.Cluster
	t        *testing.T
	cache    *cache
	roller   *workload.Roller
	set      client.Object
	template *corev1.PodTemplateSpec
	options  workload.Options
	result   workload.Result
	// stops has "pod" for each container that stopped for an update, with a mark if it was ready or deleted.
	stops []string
	// fewest is the lowest number of pods that were available at once.
	fewest int
}

type edit = func(*corev1.PodTemplateSpec)

func image(name string) edit {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = name }
}

func cpu(amount string) edit {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func checksum(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{"checksum/config": "2"} }

// newRig returns a StatefulSet of three pods that all serve.
func newRig(t *testing.T, edits ...edit) *rig {
	set := newStatefulSet(3)
	r := emptyRig(t)
	r.start(set, &set.Spec.Template, edits...)
	return r
}

func emptyRig(t *testing.T) *rig {
	r := &rig{t: t, Cluster: stepped.New(t, fake.Options{Kinds: workloadtest.Kinds(), Kubelet: fake.KubeletOptions{
		ResizeTime: 2 * time.Second,
		Images:     map[string]fake.Image{"db:typo": {Unpullable: true}, "db:crash": {Crashes: true, NeverReady: true}, "db:deaf": {NeverReady: true}},
	}})}
	r.cache = &cache{Client: r.Client()}
	r.restart()
	return r
}

func (r *rig) start(set client.Object, template *corev1.PodTemplateSpec, edits ...edit) {
	r.set, r.template = set, template
	for _, e := range append([]edit{cpu("10m")}, edits...) {
		e(template)
	}
	require.NoError(r.t, r.Client().Create(r.Ctx, set))
	r.until(inplace.Done, "")
	r.stops, r.fewest = nil, r.result.Available
}

func (r *rig) restart() {
	r.roller = workload.NewRoller(r.cache, r.Client(), inplace.Options{Cluster: r.Capabilities(), Clock: r.Clock})
}

func (r *rig) stateful() *appsv1.StatefulSet { return r.set.(*appsv1.StatefulSet) }

// edit also stores what the test has changed in the set itself.
func (r *rig) edit(edits ...edit) {
	for _, e := range edits {
		e(r.template)
	}
	r.set.SetResourceVersion("")
	live := r.set.DeepCopyObject().(client.Object)
	require.NoError(r.t, r.Client().Get(r.Ctx, client.ObjectKeyFromObject(live), live))
	r.set.SetResourceVersion(live.GetResourceVersion())
	require.NoError(r.t, r.Client().Update(r.Ctx, r.set))
}

func (r *rig) sync() {
	require.NoError(r.t, workloadtest.Sync(r.Ctx, r.Client(), r.set))
	var err error
	r.cache.snapshot, err = r.Snapshot()
	require.NoError(r.t, err)
}

// reconcile leaves the cache as it is.
func (r *rig) reconcile() {
	var err error
	r.result, err = r.roller.Reconcile(r.Ctx, r.set, r.options)
	require.NoError(r.t, err)
	available := 0
	for _, pod := range r.Pods() {
		if !inplace.Unavailable(pod) {
			available++
		}
	}
	r.fewest = min(r.fewest, available)
	r.Pass(time.Second)
	for _, e := range r.Kubelet().TakeEvents() {
		switch {
		case e.Started || e.Cause == fake.CauseCrash || e.Cause == fake.CauseCompletion:
		case e.Cause == fake.CauseTermination:
			r.stops = append(r.stops, e.Pod.Name+" deleted")
		case e.PodReady:
			r.stops = append(r.stops, e.Pod.Name+" ready")
		default:
			r.stops = append(r.stops, e.Pod.Name)
		}
	}
}

func (r *rig) rounds(n int) {
	for range n {
		r.sync()
		r.reconcile()
	}
}

func (r *rig) until(phase inplace.Phase, reason inplace.Reason) {
	r.t.Helper()
	for range 120 {
		if r.rounds(1); r.result.Phase == phase && r.result.Reason == reason {
			return
		}
	}
	require.FailNow(r.t, fmt.Sprintf("waiting for %s (%s): %v", phase, reason, r.result))
}

func (r *rig) pod(name string) *corev1.Pod {
	return r.Pod(client.ObjectKey{Namespace: "default", Name: name})
}

// images has what each pod's spec asks for, by name.
func (r *rig) images() (images []string) {
	for _, pod := range r.Pods() {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}
