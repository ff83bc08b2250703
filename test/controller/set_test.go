package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A set is a PodSet named web.
type set struct {
	c        *cluster.Cluster
	object   *unstructured.Unstructured
	replicas int
}

func newSet(t testing.TB, c *cluster.Cluster, namespace string, replicas, maxUnavailable int) *set {
	s := &set{c: c, object: &unstructured.Unstructured{}, replicas: replicas}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: example.podupdate.io/v1alpha1
kind: PodSet
metadata: {namespace: %s, name: web}
spec:
  replicas: %d
  maxUnavailable: %d
  template:
    spec:
      containers:
        - name: app
          image: %s
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 100m, memory: 64Mi}}
`, namespace, replicas, maxUnavailable, cluster.Image("v1")), s.object))
	create(t, c, s.object)
	return s
}

// edit sets a path under spec to a value in YAML.
func (s *set) edit(t testing.TB, path, value string) {
	raw, err := yaml.YAMLToJSON([]byte(value))
	require.NoError(t, err)
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/spec/" + path, "value": json.RawMessage(raw)}})
	require.NoError(t, err)
	require.NoError(t, s.c.Client.Patch(cluster.Context(t), s.object, client.RawPatch(types.JSONPatchType, patch)))
}

func (s *set) setImage(t testing.TB, image string) {
	s.edit(t, "template/spec/containers/0/image", image)
}

// waitFor returns the status once its condition has the reason, for the present spec.
func (s *set) waitFor(t testing.TB, reason string) api.Status {
	t.Helper()
	var typed api.PodSet
	limit := patience + time.Duration(s.replicas)*time.Second
	err := wait.PollUntilContextTimeout(context.Background(), tick, limit, true, func(ctx context.Context) (bool, error) {
		if err := s.c.Client.Get(ctx, client.ObjectKeyFromObject(s.object), s.object); err != nil {
			return false, err
		}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(s.object.Object, &typed)
		c := meta.FindStatusCondition(typed.Status.Conditions, api.Updated)
		return c != nil && c.ObservedGeneration == typed.Generation && c.Reason == reason, err
	})
	require.NoError(t, err, "waiting for %s: %+v", reason, typed.Status)
	return typed.Status
}

func (s *set) list(t testing.TB) *corev1.PodList {
	list, err := s.c.Clientset.CoreV1().Pods(s.object.GetNamespace()).List(cluster.Context(t), metav1.ListOptions{LabelSelector: api.SetLabel})
	require.NoError(t, err)
	return list
}

func (s *set) uids(t testing.TB) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, pod := range s.list(t).Items {
		uids.Insert(pod.UID)
	}
	return uids
}

// A witness sees every version of a set's pods.
type witness struct {
	mu       sync.Mutex
	serving  sets.Set[string]
	versions map[string]string
	mostDown int
}

// serves shares no code with the budget. It is stricter than Ready alone, which lags the gate.
func serves(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && condition.IsTrue(pod, corev1.PodReady) && condition.IsTrue(pod, "InPlaceUpdateReady")
}

func (s *set) watch(t testing.TB) *witness {
	list, pods := s.list(t), s.c.Clientset.CoreV1().Pods(s.object.GetNamespace())
	w := &witness{serving: sets.New[string](), versions: map[string]string{}}
	for i := range list.Items {
		w.see(&list.Items[i], true)
	}
	watcher, err := pods.Watch(context.Background(), metav1.ListOptions{LabelSelector: api.SetLabel, ResourceVersion: list.ResourceVersion})
	require.NoError(t, err)
	t.Cleanup(watcher.Stop)
	go func() {
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				w.mu.Lock()
				w.see(pod, event.Type != watch.Deleted)
				w.mostDown = max(w.mostDown, s.replicas-w.serving.Len())
				w.mu.Unlock()
			}
		}
	}()
	return w
}

func (w *witness) see(pod *corev1.Pod, exists bool) {
	w.versions[pod.Name] = pod.ResourceVersion
	if w.serving.Delete(pod.Name); exists && serves(pod) {
		w.serving.Insert(pod.Name)
	}
}

// mostDown returns the most pods that were out of service at once, when the watch has caught up.
func (s *set) mostDown(t testing.TB, w *witness) (most int) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		pods := s.list(t).Items
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, pod := range pods {
			assert.Equal(collect, pod.ResourceVersion, w.versions[pod.Name], "the watch is behind or has ended")
		}
		most = w.mostDown
	}, patience, tick)
	return most
}

// waitUntilDown returns as soon as the pod is out of service.
func (w *witness) waitUntilDown(t testing.TB, pod string) {
	t.Helper()
	require.Eventually(t, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !w.serving.Has(pod)
	}, patience, tick/20)
}
