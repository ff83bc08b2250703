package conditions

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
)

func eachAdapter(t *testing.T, test func(*testing.T, *fixture, podadapter.AdapterWithPatch)) {
	t.Helper()
	f := newFixture(t)
	t.Run("controller-runtime", func(t *testing.T) { test(t, f, podadapter.NewRuntime(f.Client)) })
	t.Run("client-go", func(t *testing.T) { test(t, f, podadapter.NewTyped(f.Clientset.CoreV1())) })
}

// strategic returns a patch for the pod with its UID and the given top-level JSON member.
func strategic(pod *corev1.Pod, member string) client.Patch {
	return client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q},%s}`, pod.UID, member))
}

const (
	newImage   = `"spec":{"containers":[{"name":"app","image":"app:new"}]}`
	newEnv     = `"spec":{"containers":[{"name":"app","env":[{"name":"A"}]}]}`
	moreCPU    = `"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"200m"}}}]}`
	newQoS     = `"spec":{"containers":[{"name":"app","resources":{"limits":{"cpu":"100m","memory":"1Gi"},"requests":{"memory":"1Gi"}}}]}`
	newMessage = `"status":{"message":"new"}`
)

func TestAdapterReturnsTheServersPodAndLeavesItsArgument(t *testing.T) {
	eachAdapter(t, func(t *testing.T, f *fixture, pods podadapter.AdapterWithPatch) {
		pod := f.createPod(t)
		original := pod.DeepCopy()

		got, err := pods.PatchPod(f.Ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"old":null}}}`)))
		require.NoError(t, err)
		assert.Empty(t, got.Labels)

		got, err = pods.PatchPodStatus(f.Ctx, pod, strategic(pod, newMessage), client.FieldOwner("tester"))
		require.NoError(t, err)
		assert.Equal(t, "new", got.Status.Message)
		assert.True(t, slices.ContainsFunc(got.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "tester" }))

		if f.HasResize(t) {
			got, err = pods.PatchPodResource(f.Ctx, pod, strategic(pod, moreCPU))
			require.NoError(t, err)
			assert.Equal(t, "200m", got.Spec.Containers[0].Resources.Requests.Cpu().String())
		}

		read, err := pods.GetPod(f.Ctx, pod.Namespace, pod.Name)
		require.NoError(t, err)
		assert.Equal(t, got, read)
		assert.Equal(t, original, pod)
	})
}

func TestAdapterDryRunStoresNothing(t *testing.T) {
	eachAdapter(t, func(t *testing.T, f *fixture, pods podadapter.AdapterWithPatch) {
		pod := f.createPod(t)
		got, err := pods.PatchPod(f.Ctx, pod, strategic(pod, newImage), client.DryRunAll)
		require.NoError(t, err)
		assert.Equal(t, "app:new", got.Spec.Containers[0].Image)
		got, err = pods.PatchPodStatus(f.Ctx, pod, strategic(pod, newMessage), client.DryRunAll)
		require.NoError(t, err)
		assert.Equal(t, "new", got.Status.Message)
		assert.Equal(t, pod.ResourceVersion, f.Read(pod).ResourceVersion)
	})
}

// matching names the helpers that are true of err.
func matching(err error) []string {
	var names []string
	for name, is := range map[string]func(error) bool{
		"replaced": podadapter.IsPodReplaced, "missing": podadapter.IsPodMissing,
		"no resize": podadapter.IsResizeUnsupported, "refused": podadapter.IsRefused,
		"conflict": apierrors.IsConflict, "forbidden": apierrors.IsForbidden,
	} {
		if is(err) {
			names = append(names, name)
		}
	}
	return names
}

func TestExactlyOneHelperMatchesEachRefusal(t *testing.T) {
	eachAdapter(t, func(t *testing.T, f *fixture, pods podadapter.AdapterWithPatch) {
		onResize := func(want string) string {
			if !f.HasResize(t) {
				return "no resize"
			}
			return want
		}
		nobody := rest.CopyConfig(f.Config)
		nobody.Impersonate.UserName = "nobody"
		nothing := func(*testing.T, *corev1.Pod) {}
		get := func(ctx context.Context, pod *corev1.Pod, _ client.Patch, _ ...client.PatchOption) (*corev1.Pod, error) {
			return pods.GetPod(ctx, pod.Namespace, pod.Name)
		}
		locked := func(ctx context.Context, pod *corev1.Pod, _ client.Patch, _ ...client.PatchOption) (*corev1.Pod, error) {
			body := fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q}}`, pod.UID, pod.ResourceVersion)
			return pods.PatchPod(ctx, pod, client.RawPatch(types.MergePatchType, body))
		}
		for _, tc := range []struct {
			name      string
			meanwhile func(*testing.T, *corev1.Pod)
			send      func(context.Context, *corev1.Pod, client.Patch, ...client.PatchOption) (*corev1.Pod, error)
			member    string
			want      string
		}{
			{"read of a deleted pod", f.delete, get, newImage, "missing"},
			{"patch of a deleted pod", f.delete, pods.PatchPod, newImage, "missing"},
			{"status of a deleted pod", f.delete, pods.PatchPodStatus, newMessage, "missing"},
			{"resize of a deleted pod", f.delete, pods.PatchPodResource, moreCPU, onResize("missing")},
			{"patch of a replaced pod", f.replace, pods.PatchPod, newImage, "replaced"},
			{"invalid patch of a replaced pod", f.replace, pods.PatchPod, newEnv, "replaced"},
			{"status of a replaced pod", f.replace, pods.PatchPodStatus, newMessage, "replaced"},
			{"resize of a replaced pod", f.replace, pods.PatchPodResource, moreCPU, onResize("replaced")},
			{"locked patch of a replaced pod", f.replace, locked, newImage, "conflict"},
			{"immutable field", nothing, pods.PatchPod, newEnv, "refused"},
			{"new QoS class", nothing, pods.PatchPodResource, newQoS, onResize("refused")},
			{"no permission", nothing, podadapter.NewTyped(kubernetes.NewForConfigOrDie(nobody).CoreV1()).PatchPod, newImage, "forbidden"},
		} {
			t.Run(tc.name, func(t *testing.T) {
				pod := f.createPod(t)
				tc.meanwhile(t, pod)
				got, err := tc.send(f.Ctx, pod, strategic(pod, tc.member))
				assert.Nil(t, got)
				assert.Equal(t, []string{tc.want}, matching(err), "%#v", err)
			})
		}
	})
}
