package fake_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

// The server's rules are tested in test/contract, where real servers answer the same tests. These
// tests are about how it works with the kubelet and with clients.

func (p *pod) applyCondition(manager, condition string) error {
	body := p.toJSON(`{apiVersion: v1, kind: Pod, metadata: {name: ` + p.key.Name + `}, status: {conditions: [` + condition + `]}}`)
	_, err := p.Clientset().CoreV1().Pods(p.key.Namespace).Patch(p.ctx, p.key.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager}, "status")
	return err
}

func TestOwnershipAppearsAtTheFirstApplyAndCoversThePast(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	owners := func() (found []string) {
		for _, entry := range p.get().ManagedFields {
			found = append(found, fmt.Sprint(entry.Manager, " ", entry.Operation, " ", entry.Subresource))
		}
		return found
	}
	assert.Empty(t, owners())

	assert.ErrorContains(t, p.applyCondition("mine", `{type: Ready, status: "False"}`), `conflict with "kubelet"`)
	require.NoError(t, p.applyCondition("mine", `{type: a/mine, status: "True"}`))
	p.setImage("app:v2")
	p.settle()

	assert.Len(t, owners(), 3, "the test's client owns the spec")
	assert.Subset(t, owners(), []string{"mine Apply status", "kubelet Update status"})
	assert.Equal(t, "True", p.field("status", "conditions", "a/mine", "status"))

	require.NoError(t, p.Client().Delete(p.ctx, p.get(), client.GracePeriodSeconds(0)))
	p.create("p", plain)
	assert.NoError(t, p.applyCondition("mine", `{type: Ready, status: "False"}`), "a successor inherits no owners")
}

func TestDiscoveryListsAddedKinds(t *testing.T) {
	preferred, err := newWorld(t, withWidgets(t)).Clientset().Discovery().ServerPreferredResources()
	require.NoError(t, err)
	var names []string
	for _, list := range preferred {
		for _, resource := range list.APIResources {
			names = append(names, list.GroupVersion+" "+resource.Name)
		}
	}
	assert.Subset(t, names, []string{"v1 pods", "v1 nodes", "storage.k8s.io/v1 storageclasses", "example.test/v1 widgets"})
}

func TestAMetadataClientWatchesACollectionBeingDeleted(t *testing.T) {
	w := newWorld(t, fake.Options{Listen: true})
	running, pending := w.run("running", plain), w.create("pending", plain)
	partial, err := metadata.NewForConfig(w.Config())
	require.NoError(t, err)
	events, err := partial.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Watch(w.ctx, metav1.ListOptions{
		ResourceVersion: pending.get().ResourceVersion, TimeoutSeconds: ptr.To[int64](600),
	})
	require.NoError(t, err)
	defer events.Stop()

	require.NoError(t, w.Client().DeleteAllOf(w.ctx, &corev1.Pod{}, client.InNamespace("default")))

	for _, want := range []watch.EventType{watch.Deleted, watch.Modified} {
		event := <-events.ResultChan()
		assert.Equal(t, want, event.Type)
		assert.NotNil(t, event.Object.(*metav1.PartialObjectMetadata).DeletionTimestamp)
	}
	w.settle()
	assert.False(t, running.exists())
}

func TestAGatedPodIsNarrowedAndThenStarts(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", `{schedulingGates: [{name: quota}], containers: [{name: app, image: "app:v1"}]}`)
	requireTerm := func(term string) error {
		return p.tryPatch(`spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + term + `]}}}}`)
	}
	const linux = `matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]`
	require.NoError(t, requireTerm(`{`+linux+`}`))
	require.NoError(t, requireTerm(`{`+linux+`, matchFields: [{key: metadata.name, operator: In, values: [fake-node]}]}`))
	assert.ErrorContains(t, requireTerm(`{`+linux+`}`), "only additions are allowed")

	open := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/schedulingGates/0"}]`))
	require.NoError(t, p.Client().Patch(p.ctx, p.get(), open))
	p.settle()
	assert.True(t, p.ready())
	assert.True(t, apierrors.IsInvalid(p.Client().Patch(p.ctx, p.get(), open)), "the gate is gone")
}

func TestAClaimGrowsOnceTheTestHasBoundItAndMadeItsClass(t *testing.T) {
	w := newWorld(t, fake.Options{})
	c := w.Client()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data"}}
	merge := func(text string) client.Patch { return client.RawPatch(types.MergePatchType, w.toJSON(text)) }
	require.NoError(t, json.Unmarshal(w.toJSON(`{storageClassName: fast, resources: {requests: {storage: 1Gi}}}`), &claim.Spec))
	require.NoError(t, c.Create(w.ctx, claim))
	grow := merge(`spec: {resources: {requests: {storage: 2Gi}}}`)

	assert.True(t, apierrors.IsInvalid(c.Patch(w.ctx, claim, grow)))
	require.NoError(t, c.Status().Patch(w.ctx, claim, merge(`status: {phase: Bound, capacity: {storage: 1Gi}}`)))
	assert.True(t, apierrors.IsForbidden(c.Patch(w.ctx, claim, grow)))
	require.NoError(t, c.Create(w.ctx, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, AllowVolumeExpansion: ptr.To(true)}))
	assert.NoError(t, c.Patch(w.ctx, claim, grow))
}

func TestAPodReadsTheSameInProtobufAndInJSON(t *testing.T) {
	w := newWorld(t, fake.Options{})
	p := w.run("p", app(`resources: {limits: {cpu: 0.5, memory: 1e9}}, env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]`))
	core := w.Clientset().CoreV1()
	for _, change := range []func(){
		func() {},
		func() { p.patch(`metadata: {labels: {}, annotations: {a: b}}`) },
		func() { require.NoError(t, p.applyCondition("me", `{type: a/b, status: "True"}`)) },
		func() { require.NoError(t, w.Client().Delete(w.ctx, p.get())) },
	} {
		change()
		fromProtobuf, err := core.Pods(p.key.Namespace).Get(w.ctx, p.key.Name, metav1.GetOptions{})
		require.NoError(t, err)
		body, err := core.RESTClient().Get().Namespace(p.key.Namespace).Resource("pods").Name(p.key.Name).DoRaw(w.ctx)
		require.NoError(t, err)
		fromJSON := &corev1.Pod{}
		require.NoError(t, json.Unmarshal(body, fromJSON))
		fromJSON.TypeMeta = metav1.TypeMeta{}
		assert.Equal(t, fromJSON, fromProtobuf)
	}
}
