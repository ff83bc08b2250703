package fake_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

const label = `metadata: {labels: {a: b}}`

func forbidden() error {
	return apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New("exceeded quota"))
}

func TestRequestsAreRecordedWithTheirSenderAndAnswer(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	require.Error(t, p.tryPatch(`spec: {containers: []}`, "nothing"))
	p.patch(label, "status")
	p.step(fake.Observe)

	patch := fake.Request{Verb: "patch", Resource: "pods", Namespace: "default", Name: "p", PatchType: types.StrategicMergePatchType}
	refused, accepted := patch, patch
	refused.Subresource, refused.Body, refused.Code = "nothing", []byte(`{"spec":{"containers":[]}}`), 404
	accepted.Subresource, accepted.Body, accepted.Code = "status", p.toJSON(label), 200
	assert.Equal(t, []fake.Request{
		refused, accepted, {Verb: "get", Resource: "pods", Namespace: "default", Name: "p", Kubelet: true, Code: 200},
	}, p.TakeRequests())
	assert.Empty(t, p.TakeRequests())
}

func TestFaultsStrikeOneWriteEachInOrder(t *testing.T) {
	for _, listen := range []bool{false, true} {
		p := newWorld(t, fake.Options{Listen: listen}).run("p", plain)
		p.setImage("app:v2")
		withdraw := p.FailNextWrite(errors.New("withdrawn"))
		p.FailNextWrite(forbidden())
		p.FailNextWrite(errors.New("etcd is down"))
		p.FailNextWrite(fake.ErrLostReply)
		withdraw()

		// Neither the kubelet, nor a read, nor a dry run uses up a fault.
		p.settle()
		require.NoError(t, p.Client().Delete(p.ctx, p.get(), client.DryRunAll))

		assert.True(t, apierrors.IsForbidden(p.tryPatch(label)))
		assert.True(t, apierrors.IsInternalError(p.tryPatch(label)))
		assert.Empty(t, p.get().Labels)
		err := p.tryPatch(label)
		require.Error(t, err)
		assert.Empty(t, apierrors.ReasonForError(err), "no answer came")
		assert.Equal(t, "b", p.get().Labels["a"])
		assert.NoError(t, p.tryPatch(label))
	}
}

func TestAnInterceptorCanWinARace(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	remove := p.Intercept(func(r fake.Request) error {
		if r.Verb == "update" {
			p.patch(label)
		}
		return nil
	})
	assert.True(t, apierrors.IsConflict(p.Client().Update(p.ctx, p.get())))
	remove()
	assert.NoError(t, p.Client().Update(p.ctx, p.get()))
}

func TestAdmissionInjectsAndRewritesWithoutLosingUnknownFields(t *testing.T) {
	w := newWorld(t, fake.Options{})
	w.Admit(nil)
	w.Admit(func(a fake.Admission) error {
		spec := &a.Pod.Spec
		if a.Old == nil {
			spec.Containers = slices.Insert(spec.Containers, 0, corev1.Container{Name: "mesh", Image: "mesh:v1"})
			a.Pod.Labels = map[string]string{"injected": "yes"}
		}
		for i, c := range spec.Containers {
			spec.Containers[i].Image = "mirror.test/" + strings.TrimPrefix(c.Image, "mirror.test/")
		}
		return nil
	})
	p := w.run("p", app(`future: kept`))
	p.setImage("app:v2")
	p.settle()

	assert.Equal(t, "yes", p.get().Labels["injected"])
	assert.Equal(t, corev1.PullIfNotPresent, p.get().Spec.Containers[0].ImagePullPolicy, "injected containers get defaults")
	assert.Equal(t, "mirror.test/app:v2", p.truth("app").Image)
	assert.Equal(t, []string{"", "kept"}, []string{p.field("spec", "containers", "0", "future"), p.field("spec", "containers", "1", "future")})
}

func TestAdmissionSeesCreationsUpdatesAndResizesOnly(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", app(oneCPU))
	remove := p.Admit(func(fake.Admission) error { return forbidden() })
	assert.True(t, apierrors.IsForbidden(p.tryCreate("other", plain)))
	assert.True(t, apierrors.IsForbidden(p.tryPatch(label)))
	assert.True(t, apierrors.IsForbidden(p.tryPatch(`{}`, "resize")))
	assert.NoError(t, p.tryPatch(label, "status"))
	remove()

	p.Admit(func(a fake.Admission) error {
		c := &a.Pod.Spec.Containers[0]
		c.Image, c.Resources.Limits = "dropped", corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
		return nil
	})
	p.requestCPU("2")
	assert.Equal(t, "app:v1 3", p.field("spec", "containers", "0", "image")+" "+p.field("spec", "containers", "0", "resources", "limits", "cpu"))
}

func TestASnapshotStaysAsItWas(t *testing.T) {
	w := newWorld(t, fake.Options{})
	changed, deleted := w.create("changed", plain), w.create("deleted", plain)
	want := []corev1.Pod{*changed.get(), *deleted.get()}
	stale, err := w.Snapshot()
	require.NoError(t, err)
	changed.patch(label)
	require.NoError(t, w.Client().Delete(w.ctx, deleted.get()))
	added := w.create("added", plain)
	w.TakeRequests()

	list, one := &corev1.PodList{}, &corev1.Pod{}
	require.NoError(t, stale.List(w.ctx, list))
	require.Len(t, list.Items, 2)
	require.NoError(t, stale.Get(w.ctx, changed.key, one))
	assert.Equal(t, want[0], *one)
	assert.Equal(t, want[1].ObjectMeta, list.Items[1].ObjectMeta)
	assert.True(t, apierrors.IsNotFound(stale.Get(w.ctx, added.key, one)))
	assert.Empty(t, w.TakeRequests())
}

func TestConcurrentPatchesAllLand(t *testing.T) {
	p := newWorld(t, fake.Options{RunKubelet: true}).create("p", plain)
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Add(1)
		go func() {
			defer writers.Done()
			for i := range 10 {
				assert.NoError(t, p.tryPatch(fmt.Sprintf(`metadata: {labels: {w%d-%d: a}}`, writer, i)))
			}
		}()
	}
	writers.Wait()
	assert.Len(t, p.get().Labels, 80)
}
