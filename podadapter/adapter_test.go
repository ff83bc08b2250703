package podadapter_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/internal/podserver"
)

const (
	podURL = "/api/v1/namespaces/shop/pods/web"
	answer = `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"shop","name":"web","labels":{"new":"yes"}}}`
)

func podWithLabel(key string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{key: "yes"}}}
}

func emptyPatch() client.Patch { return client.RawPatch(types.MergePatchType, []byte("{}")) }

func eachAdapter(t *testing.T, code int, body string, test func(*testing.T, *podserver.Server, podadapter.AdapterWithPatch)) {
	t.Helper()
	server := podserver.Start(t, code, body)
	t.Run("controller-runtime", func(t *testing.T) { test(t, server, podadapter.NewRuntime(server.Client)) })
	t.Run("client-go", func(t *testing.T) { test(t, server, podadapter.NewTyped(server.Clientset.CoreV1())) })
}

func TestPatchIsOneRequestAndReturnsOnlyTheAnswer(t *testing.T) {
	eachAdapter(t, http.StatusOK, answer, func(t *testing.T, server *podserver.Server, pods podadapter.AdapterWithPatch) {
		for path, send := range map[string]func(context.Context, *corev1.Pod, client.Patch, ...client.PatchOption) (*corev1.Pod, error){
			"": pods.PatchPod, "/resize": pods.PatchPodResource, "/status": pods.PatchPodStatus,
		} {
			pod, raw := podWithLabel("old"), &metav1.PatchOptions{}
			got, err := send(context.Background(), pod, client.StrategicMergeFrom(podWithLabel("older")),
				client.FieldOwner("me"), client.DryRunAll, client.ForceOwnership, &client.PatchOptions{Raw: raw})
			require.NoError(t, err)

			assert.Equal(t, []podserver.Request{{
				Method:      "PATCH",
				URL:         podURL + path + "?dryRun=All&fieldManager=me&force=true",
				ContentType: string(types.StrategicMergePatchType),
				Body:        `{"metadata":{"labels":{"old":"yes","older":null}}}`,
			}}, server.Requests())
			assert.Equal(t, podWithLabel("new"), got)
			assert.Equal(t, podWithLabel("old"), pod)
			assert.Equal(t, &metav1.PatchOptions{}, raw)
		}
	})
}

func TestGetPodReadsOnce(t *testing.T) {
	eachAdapter(t, http.StatusOK, answer, func(t *testing.T, server *podserver.Server, pods podadapter.AdapterWithPatch) {
		got, err := pods.GetPod(context.Background(), "shop", "web")
		require.NoError(t, err)
		assert.Equal(t, podWithLabel("new"), got)
		assert.Equal(t, []podserver.Request{{Method: "GET", URL: podURL}}, server.Requests())
	})
}

func TestReaderServesReadsAndNothingElse(t *testing.T) {
	ctx := context.Background()
	writes, reads := podserver.Start(t, http.StatusOK, answer), podserver.Start(t, http.StatusOK, answer)
	for reader, want := range map[client.Reader][2]int{reads.Client: {1, 1}, nil: {2, 0}} {
		pods := podadapter.NewRuntimeWithReader(writes.Client, reader)
		pod, err := pods.GetPod(ctx, "shop", "web")
		require.NoError(t, err)
		_, err = pods.PatchPod(ctx, pod, emptyPatch())
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{len(writes.Requests()), len(reads.Requests())})
	}
}

type brokenPatch struct{ client.Patch }

func (brokenPatch) Data(client.Object) ([]byte, error) { return nil, errors.New("no data") }

func TestBadInputSendsNothing(t *testing.T) {
	eachAdapter(t, http.StatusOK, answer, func(t *testing.T, server *podserver.Server, pods podadapter.AdapterWithPatch) {
		ctx := context.Background()
		for _, tc := range []struct {
			pod   *corev1.Pod
			patch client.Patch
			want  string
		}{
			{nil, emptyPatch(), "the pod to patch is nil"},
			{&corev1.Pod{}, emptyPatch(), "needs a namespace and a name"},
			{podWithLabel("old"), nil, "the patch for pod shop/web is nil"},
			{podWithLabel("old"), brokenPatch{}, "build the patch for pod shop/web: no data"},
		} {
			_, err := pods.PatchPod(ctx, tc.pod, tc.patch)
			assert.ErrorContains(t, err, tc.want)
		}
		_, err := pods.GetPod(ctx, "", "web")
		assert.ErrorContains(t, err, "needs a namespace and a name")

		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = pods.PatchPod(cancelled, podWithLabel("old"), emptyPatch())
		assert.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, server.Requests())
	})
}
