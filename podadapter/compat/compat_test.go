package compat_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/compat"
	"github.com/podupdate/podupdate/podadapter/internal/podserver"
)

const (
	podURL = "/api/v1/namespaces/shop/pods/web"
	answer = `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"shop","name":"web","resourceVersion":"2"}}`
)

func newPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", ResourceVersion: "1"}}
}

type write struct {
	name, method, url string
	send              func(compat.AdapterWithPatch, *corev1.Pod) (*corev1.Pod, error)
}

func eachWrite(t *testing.T, code int, body string, test func(*testing.T, *podserver.Server, compat.AdapterWithPatch, write)) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte("{}"))
	type adapter = compat.AdapterWithPatch
	for _, w := range []write{
		{"UpdatePod", "PUT", podURL, func(a adapter, pod *corev1.Pod) (*corev1.Pod, error) { return a.UpdatePod(pod) }},
		{"UpdatePodStatus", "PUT", podURL + "/status", func(a adapter, pod *corev1.Pod) (*corev1.Pod, error) { return nil, a.UpdatePodStatus(pod) }},
		{"PatchPod", "PATCH", podURL, func(a adapter, pod *corev1.Pod) (*corev1.Pod, error) { return a.PatchPod(pod, patch) }},
		{"PatchPodResource", "PATCH", podURL + "/resize", func(a adapter, pod *corev1.Pod) (*corev1.Pod, error) { return a.PatchPodResource(pod, patch) }},
	} {
		server := podserver.Start(t, code, body)
		t.Run("runtime/"+w.name, func(t *testing.T) { test(t, server, &compat.AdapterRuntimeClient{Client: server.Client}, w) })
		t.Run("typed/"+w.name, func(t *testing.T) { test(t, server, &compat.AdapterTypedClient{Client: server.Clientset}, w) })
	}
}

func TestOnlyTheRuntimeAdapterWritesIntoItsArgument(t *testing.T) {
	eachWrite(t, http.StatusOK, answer, func(t *testing.T, server *podserver.Server, adapter compat.AdapterWithPatch, w write) {
		pod := newPod()
		got, err := w.send(adapter, pod)
		require.NoError(t, err)

		requests := server.Requests()
		require.Len(t, requests, 1)
		assert.Equal(t, w.method+" "+w.url, requests[0].Method+" "+requests[0].URL)
		if w.name != "UpdatePodStatus" {
			assert.Equal(t, "2", got.ResourceVersion)
		}
		if _, runtime := adapter.(*compat.AdapterRuntimeClient); runtime {
			assert.Equal(t, "2", pod.ResourceVersion)
		} else {
			assert.Equal(t, newPod(), pod)
		}
	})
}

func TestFailedWriteKeepsTheArgumentAndTheCause(t *testing.T) {
	const missing = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404,"details":{"kind":"pods","name":"web"}}`
	eachWrite(t, http.StatusNotFound, missing, func(t *testing.T, _ *podserver.Server, adapter compat.AdapterWithPatch, w write) {
		pod := newPod()
		_, err := w.send(adapter, pod)
		assert.True(t, podadapter.IsPodMissing(err), "%v", err)
		assert.Equal(t, newPod(), pod)

		_, err = w.send(adapter, nil)
		assert.ErrorContains(t, err, "is nil")
	})
}

func TestGetPodReadsFromTheServer(t *testing.T) {
	server := podserver.Start(t, http.StatusOK, answer)
	for _, adapter := range []compat.AdapterWithPatch{&compat.AdapterRuntimeClient{Client: server.Client}, &compat.AdapterTypedClient{Client: server.Clientset}} {
		pod, err := adapter.GetPod("shop", "web")
		require.NoError(t, err)
		assert.Equal(t, "2", pod.ResourceVersion)
		assert.Equal(t, []podserver.Request{{Method: "GET", URL: podURL}}, server.Requests())
	}
}

func TestInformerAdapterKeepsCopiesInTheStore(t *testing.T) {
	var adapter compat.Adapter = &compat.AdapterInformer{PodInformer: informers.NewSharedInformerFactory(nil, 0).Core().V1().Pods()}
	_, patches := adapter.(compat.AdapterWithPatch)
	assert.False(t, patches)
	_, err := adapter.GetPod("shop", "web")
	assert.True(t, podadapter.IsPodMissing(err), "%v", err)
	assert.ErrorContains(t, adapter.UpdatePodStatus(nil), "is nil")

	pod := newPod()
	pod.Status.Message = "stored"
	require.NoError(t, adapter.UpdatePodStatus(pod))
	for range 2 {
		pod.Status.Message = "changed by the caller"
		pod, err = adapter.GetPod("shop", "web")
		require.NoError(t, err)
		assert.Equal(t, "stored", pod.Status.Message)
	}
}
