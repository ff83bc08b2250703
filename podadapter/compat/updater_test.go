package compat_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimefake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/compat"
)

// twoPatches is an adapter as a fork of Kruise would write it.
type twoPatches struct{ compat.Adapter }

func (twoPatches) PatchPod(pod *corev1.Pod, _ client.Patch) (*corev1.Pod, error) { return pod, nil }

func (twoPatches) PatchPodResource(pod *corev1.Pod, _ client.Patch) (*corev1.Pod, error) {
	return pod, nil
}

func TestAnAdapterWithKruisesTwoPatchMethodsIsRecognised(t *testing.T) {
	require.Implements(t, (*compat.AdapterWithPatch)(nil), twoPatches{})
}

func TestAnEmptyNamespaceIsLeftToTheClient(t *testing.T) {
	pod := newPod()
	pod.Namespace = ""
	adapter := &compat.AdapterRuntimeClient{Client: runtimefake.NewClientBuilder().WithObjects(pod).Build()}
	_, err := adapter.PatchPod(pod, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`)))
	require.NoError(t, err)
	pod, err = adapter.GetPod("", "web")
	require.NoError(t, err)
	require.Equal(t, "b", pod.Labels["a"])
}

func TestAnUpdaterWritesThroughTheClientOfAnAdapter(t *testing.T) {
	ctx, cluster := context.Background(), fake.New(t, fake.Options{})
	spec := func(image string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}}
	}
	target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: spec("app:2")}, inplace.TargetOptions{})
	require.NoError(t, err)
	for name, pods := range map[string]podadapter.AdapterWithPatch{
		"runtime": (&compat.AdapterRuntimeClient{Client: cluster.Client()}).ForUpdater(),
		"typed":   (&compat.AdapterTypedClient{Client: cluster.Clientset()}).ForUpdater(),
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: spec("app:1")}
		require.NoError(t, cluster.Client().Create(ctx, pod))
		_, err = inplace.NewUpdater(pods, inplace.Options{}).Reconcile(ctx, pod, target.Vouched())
		require.NoError(t, err, name)
		require.NoError(t, cluster.Client().Get(ctx, client.ObjectKeyFromObject(pod), pod))
		require.Equal(t, "app:2", pod.Spec.Containers[0].Image, name)
	}
}

func TestAnUpdaterWritesToAnInformersStore(t *testing.T) {
	store := &compat.AdapterInformer{PodInformer: informers.NewSharedInformerFactory(nil, 0).Core().V1().Pods()}
	ctx, pods, pod := context.Background(), store.ForUpdater(), newPod()
	pod.Spec.Containers = []corev1.Container{{Name: "app", Image: "app:1"}}
	require.NoError(t, store.UpdatePodStatus(pod))
	label := client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata":{"resourceVersion":"1","labels":{"a":"b"}}}`))
	answer, err := pods.PatchPod(ctx, pod, label, client.DryRunAll)
	require.NoError(t, err)
	require.Equal(t, "b", answer.Labels["a"])

	target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:2"}}}}, inplace.TargetOptions{})
	require.NoError(t, err)
	_, err = inplace.NewUpdater(pods, inplace.Options{}).Reconcile(ctx, pod, target.Vouched())
	require.NoError(t, err)
	stored, err := store.GetPod("shop", "web")
	require.NoError(t, err)
	require.Equal(t, "app:2", stored.Spec.Containers[0].Image)
	require.Empty(t, stored.Labels, "the dry run was stored")

	_, err = pods.PatchPodStatus(ctx, pod, label)
	require.True(t, apierrors.IsConflict(err), "%v", err)
	_, err = pods.PatchPodResource(ctx, pod, client.RawPatch(types.JSONPatchType, []byte("[]")))
	require.ErrorContains(t, err, "only strategic merge patches")
}
