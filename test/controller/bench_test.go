package controller

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

// BenchmarkRollout rolls an image across a set, and reports what the controller's process spent.
// Both sizes have the same maxUnavailable: a percentage would hide the cost of a pass.
func BenchmarkRollout(b *testing.B) {
	c := cluster.Connect(b)
	nodes, err := c.Clientset.CoreV1().Nodes().List(cluster.Context(b), metav1.ListOptions{})
	require.NoError(b, err)
	if len(nodes.Items) > 0 {
		b.Skip("the fake kubelet would take other pods of this cluster; run under hack/real-apiserver")
	}
	binary := operator.Build(b, source)
	install(b, c)
	runKubelet(b, c)
	for _, maxUnavailable := range []int{1, 10} {
		for _, pods := range []int{100, 1000} {
			b.Run(fmt.Sprintf("maxUnavailable=%d/pods=%d", maxUnavailable, pods), func(b *testing.B) {
				measureRollout(b, c, binary, pods, maxUnavailable)
			})
		}
	}
}

func measureRollout(b *testing.B, c *cluster.Cluster, binary string, pods, maxUnavailable int) {
	namespace, address := c.Namespace(b), operator.FreeAddress(b)
	s := newSet(b, c, namespace, pods, maxUnavailable)
	o := operator.Start(b, c, binary, operator.Token(b, c, "podset-system", account), "--namespace", namespace, "--lease-namespace=", "--metrics-address", address)
	s.waitFor(b, "Done")
	uids, w := s.uids(b), s.watch(b)
	o.TakeRequests()
	before := operator.Scrape(b, address)
	b.ResetTimer()
	for i := range b.N {
		s.setImage(b, cluster.Image(fmt.Sprint("v", i+2)))
		s.waitFor(b, "Done")
	}
	b.StopTimer()
	after, updates := operator.Scrape(b, address), float64(b.N*pods)
	spent := func(name string) float64 { return (after(name) - before(name)) / updates }
	b.ReportMetric(float64(len(o.TakeRequests()))/updates, "requests/pod")
	b.ReportMetric(spent("process_cpu_seconds_total")*1000, "cpu-ms/pod")
	b.ReportMetric(spent("go_memstats_alloc_bytes_total")/1024, "allocated-KiB/pod")
	b.ReportMetric(after("process_resident_memory_bytes")/1024/float64(pods), "resident-KiB/pod")
	assert.LessOrEqual(b, s.mostDown(b, w), maxUnavailable)
	assert.Equal(b, uids, s.uids(b))
}

func runKubelet(b *testing.B, c *cluster.Cluster) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	kubelet, err := fake.NewKubelet(ctx, c.Config, fake.KubeletOptions{})
	b.Cleanup(stop)
	require.NoError(b, err)
	go func() { done <- kubelet.Run(ctx) }()
	b.Cleanup(func() {
		stop()
		assert.NoError(b, <-done)
		assert.NoError(b, c.Clientset.CoreV1().Nodes().Delete(context.Background(), kubelet.NodeName(), metav1.DeleteOptions{}))
	})
}
