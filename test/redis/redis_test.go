//go:build linux

package redis

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/operator"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const (
	replicas = 3
	source   = "../../examples/workload"
	// With these keys a server takes 25 seconds to start.
	fill   = `EVAL "for i = 1, 2500 do redis.call('SET', i, i) end return 0" 0`
	change = `{"spec":{"template":{"spec":{"containers":[{"name":"redis","image":"example.test/redis:8.8.0",
		"resources":{"requests":{"cpu":"20m"},"limits":{"memory":"192Mi"}}}]}}}}`
)

func TestRedisTakesAnImageAndAResizeWithNoFailedWrite(t *testing.T) {
	r := rig.New(t)
	node.Local(t)
	if !r.HasResize(t) {
		t.Skip("this version has no pods/resize")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	for _, object := range operator.Manifest(t, source+"/deploy/controller/rbac.yaml") {
		require.NoError(t, client.IgnoreAlreadyExists(r.Client.Create(ctx, object)))
	}
	token := operator.Token(t, r.Cluster, "podupdate-system", "podupdate-workload")
	operator.Start(t, r.Cluster, operator.Build(t, source), token, "--namespace", r.Namespace)
	for _, object := range operator.Manifest(t, "set.yaml") {
		object.SetNamespace(r.Namespace)
		require.NoError(t, r.Client.Create(ctx, object))
		t.Cleanup(func() { assert.NoError(t, r.Client.Delete(context.Background(), object)) })
	}
	endpoints := r.Clientset.DiscoveryV1().EndpointSlices(r.Namespace)
	awaitAllOn := func(image string) (pods []corev1.Pod) {
		require.NoError(t, wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			list, err := r.Pods.List(ctx, metav1.ListOptions{})
			if err != nil {
				return false, err
			}
			slices, err := endpoints.List(ctx, metav1.ListOptions{})
			ready := 0
			for _, slice := range slices.Items {
				for _, endpoint := range slice.Endpoints {
					if ptr.Deref(endpoint.Conditions.Ready, true) {
						ready++
					}
				}
			}
			pods = list.Items
			for _, pod := range pods {
				if pod.Spec.Containers[0].Image != image || inplace.Unavailable(&pod) {
					return false, err
				}
			}
			return ready == replicas, err
		}), "waiting for %s", image)
		return pods
	}

	before := awaitAllOn("example.test/redis:8.6.2")
	for _, pod := range before {
		require.Equal(t, ":0", ask(pod.Status.PodIP, fill))
	}
	writing, stop := context.WithCancel(ctx)
	defer stop()
	reports := make(chan report, 1)
	go func() { reports <- write(writing, endpoints) }()
	began := time.Now()
	_, err := r.Clientset.AppsV1().StatefulSets(r.Namespace).Patch(ctx, "redis", types.StrategicMergePatchType, []byte(change), metav1.PatchOptions{})
	require.NoError(t, err)
	after := awaitAllOn("example.test/redis:8.8.0")
	took := time.Since(began)
	// The last server has to take writes too.
	time.Sleep(2 * time.Second)
	stop()

	seen := <-reports
	t.Logf("the rollout took %.0f s; writes by server: %v", took.Seconds(), seen.writes)
	assert.Empty(t, seen.failures[:min(len(seen.failures), 5)], "%d writes failed", len(seen.failures))
	assert.Equal(t, 1, seen.mostDown)
	assert.Positive(t, seen.loading, "no server was slow to start")
	for i, pod := range after {
		assert.Equal(t, before[i].UID, pod.UID)
		assert.EqualValues(t, 1, pod.Status.ContainerStatuses[0].RestartCount)
		assert.Contains(t, r.Exec(t, &pod, "redis", "redis-cli", "info", "server"), "redis_version:8.8.0")
		assert.Equal(t, "201326592", r.Exec(t, &pod, "redis", "busybox", "sed", "-n", "s/^hierarchical_memory_limit //p", "/sys/fs/cgroup/memory/memory.stat"))
	}
}
