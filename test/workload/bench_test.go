//go:build linux

package workload

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

// BenchmarkFivePods rolls an image through five pods on a real node, in place and by RollingUpdate.
func BenchmarkFivePods(b *testing.B) {
	// This gives clients as long to leave as the roller's default grace period does.
	const preStop = `spec: {template: {spec: {containers: [{name: app, lifecycle: {preStop: {sleep: {seconds: 1}}}}]}}}`
	c := cluster.Connect(b)
	operator.Start(b, c, operator.Build(b, source), install(b, c))
	for _, way := range []struct {
		name    string
		inPlace bool
		patches []string
	}{
		{name: "in place", inPlace: true},
		{name: "RollingUpdate with preStop", patches: []string{preStop}},
		{name: "RollingUpdate"},
	} {
		b.Run(way.name, func(b *testing.B) {
			s := newSet(b, c, "StatefulSet", 5, way.inPlace, way.patches...)
			s.settle()
			b.ResetTimer()
			for i := range b.N {
				s.setImage(cluster.Image(fmt.Sprint("v", 2+i%2)))
				s.settle()
			}
			b.StopTimer()
			s.assertRuns(fmt.Sprint("v", 2+(b.N-1)%2))
		})
	}
}

var rolled = flag.Int("rolled", 1000, "how many pods BenchmarkScale updates; a partition keeps the rest")

// BenchmarkScale rolls an image through a set on package fake, and reports what the controller's process
// spent. Both sizes have the same maxUnavailable: a percentage would hide the cost of a pass.
func BenchmarkScale(b *testing.B) {
	log.SetLogger(logr.Discard())
	for _, changed := range []bool{true, false} {
		binary := buildMeasured(b, changed)
		for _, pods := range []int{1000, 10000} {
			b.Run(fmt.Sprintf("Changed=%t/pods=%d", changed, pods), func(b *testing.B) { measureScale(b, binary, pods) })
		}
	}
}

// buildMeasured builds the example so that it collects its garbage on SIGUSR1, with or without its call of Changed.
func buildMeasured(b *testing.B, changed bool) (binary string) {
	const call = "r.roller.Changed(set, pod.GetName())"
	original, err := filepath.Abs(source + "/reconciler.go")
	require.NoError(b, err)
	text, err := os.ReadFile(original)
	require.NoError(b, err)
	require.Contains(b, string(text), call)
	if !changed {
		text = bytes.ReplaceAll(text, []byte(call), nil)
	}
	dir, collector := b.TempDir(), filepath.Join(filepath.Dir(original), "collect.go")
	for name, content := range map[string]string{
		"reconciler.go": string(text),
		"collect.go": `package main; import ("os"; "os/signal"; "runtime"; "syscall")
			func init() { c := make(chan os.Signal, 1); signal.Notify(c, syscall.SIGUSR1); go func() { for range c { runtime.GC() } }() }`,
		"overlay.json": fmt.Sprintf(`{"Replace": {%q: %q, %q: %q}}`, original, dir+"/reconciler.go", collector, dir+"/collect.go"),
	} {
		require.NoError(b, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	out, err := exec.Command("go", "build", "-buildvcs=false", "-overlay", dir+"/overlay.json", "-o", dir+"/controller", source).CombinedOutput()
	require.NoError(b, err, "%s", out)
	return dir + "/controller"
}

// liveHeap returns the bytes that are left after two collections, since a pool outlasts one.
func liveHeap(b *testing.B, pid int, address string) float64 {
	const collections = "go_gc_duration_seconds_count"
	for range 2 {
		before := operator.Scrape(b, address)(collections)
		require.NoError(b, syscall.Kill(pid, syscall.SIGUSR1))
		require.Eventually(b, func() bool { return operator.Scrape(b, address)(collections) > before }, patience, time.Second)
	}
	return operator.Scrape(b, address)("go_memstats_heap_alloc_bytes")
}

func measureScale(b *testing.B, binary string, pods int) {
	ctx := context.Background()
	c := fake.New(b, fake.Options{Listen: true, RunKubelet: true, Kinds: workloadtest.Kinds(), Kubelet: fake.KubeletOptions{
		Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(strconv.Itoa(pods))},
	}})
	set := &appsv1.StatefulSet{}
	text, err := os.ReadFile(source + "/sample.yaml")
	require.NoError(b, err)
	require.NoError(b, yaml.Unmarshal(text, set))
	set.Namespace, set.Spec.Replicas, set.Annotations["podupdate.io/max-unavailable"] = "default", ptr.To(int32(pods)), "100"
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	kept := max(0, pods-*rolled)
	set.Annotations["podupdate.io/partition"] = strconv.Itoa(kept)
	createWithIdlePods(b, c, set, kept)

	address := operator.FreeAddress(b)
	pid := startOn(b, c, binary, "--metrics-address", address)
	// rollOut returns the number of the controller's requests. Only the test lists events.
	rollOut := func(updated int) (requests int) {
		require.Eventually(b, func() bool {
			for _, r := range c.TakeRequests() {
				if !r.Kubelet && (r.Verb != "list" || r.Resource != "events") {
					requests++
				}
			}
			var list eventsv1.EventList
			return c.Client().List(ctx, &list) == nil && slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool {
				return e.Note == fmt.Sprintf("%d of %d pods have revision %s", updated, pods, set.Status.UpdateRevision)
			})
		}, 30*time.Minute, time.Second)
		return requests
	}
	rollOut(pods)
	before, cpu, requests := operator.Scrape(b, address), userCPU(b, pid), 0
	b.ResetTimer()
	for i := range b.N {
		changes := client.MergeFrom(set.DeepCopy())
		set.Spec.Template.Spec.Containers[0].Image = fmt.Sprint("app:v", i)
		require.NoError(b, c.Client().Patch(ctx, set, changes))
		// The example writes its condition to the same status.
		require.NoError(b, retry.RetryOnConflict(retry.DefaultRetry, func() error { return workloadtest.Sync(ctx, c.Client(), set) }))
		requests += rollOut(pods - kept)
	}
	b.StopTimer()
	after, updates := operator.Scrape(b, address), float64(b.N*(pods-kept))
	const allocated = "go_memstats_alloc_bytes_total"
	b.ReportMetric(float64(requests)/updates, "requests/pod")
	b.ReportMetric((userCPU(b, pid)-cpu).Seconds()*1000/updates, "user-cpu-ms/pod")
	b.ReportMetric((after(allocated)-before(allocated))/1024/updates, "allocated-KiB/pod")
	heap := liveHeap(b, pid, address) / 1024 / float64(pods)
	b.ReportMetric(heap, "live-heap-KiB/pod")
	assert.Less(b, heap, 25.0, "KiB of live heap for each pod")
	b.ReportMetric(after("process_resident_memory_bytes")/1024/float64(pods), "resident-KiB/pod")
	restarts := slices.DeleteFunc(c.Kubelet().TakeEvents(), func(e fake.Event) bool { return e.Started || e.Cause != fake.CauseSpecChange || e.PodReady })
	assert.Equal(b, b.N*(pods-kept), len(restarts), "containers that stopped out of service")
}

// createWithIdlePods gives the lowest ordinals a ready status on a node of their own, which spares
// the fake's kubelet the pods that are never updated.
func createWithIdlePods(b *testing.B, c *fake.Cluster, set *appsv1.StatefulSet, idle int) {
	ctx, replicas, api := context.Background(), set.Spec.Replicas, c.Clientset().CoreV1().Pods(set.Namespace)
	set.Spec.Replicas = ptr.To[int32](1)
	require.NoError(b, c.Client().Create(ctx, set))
	require.NoError(b, workloadtest.Sync(ctx, c.Client(), set))
	var first *corev1.Pod
	require.Eventually(b, func() bool {
		var err error
		first, err = api.Get(ctx, "web-0", metav1.GetOptions{})
		return err == nil && first.Status.Phase == corev1.PodRunning
	}, patience, tick)
	first.Spec.NodeName, first.Status.Conditions = "idle", []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue}, {Type: inplace.DefaultGate, Status: corev1.ConditionTrue},
	}
	for i := 1; i < idle; i++ {
		pod, err := api.Create(ctx, &corev1.Pod{Spec: first.Spec, ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("web-", i), Labels: first.Labels, OwnerReferences: first.OwnerReferences,
		}}, metav1.CreateOptions{})
		require.NoError(b, err)
		pod.Status = first.Status
		_, err = api.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		require.NoError(b, err)
	}
	set.Spec.Replicas = replicas
	require.NoError(b, c.Client().Update(ctx, set))
	require.NoError(b, workloadtest.Sync(ctx, c.Client(), set))
}

func startOn(b *testing.B, c *fake.Cluster, binary string, flags ...string) (pid int) {
	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "fake",
		Contexts:       map[string]*clientcmdapi.Context{"fake": {Cluster: "fake"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"fake": {Server: c.Config().Host}},
	}, kubeconfig))
	process := exec.CommandContext(context.Background(), binary, append(flags, "--kubeconfig", kubeconfig)...)
	require.NoError(b, process.Start())
	b.Cleanup(func() {
		require.NoError(b, process.Process.Kill())
		require.EqualError(b, process.Wait(), "signal: killed", "the controller should have been running")
	})
	return process.Process.Pid
}

// userCPU reads utime, which Linux counts in hundredths of a second.
func userCPU(b *testing.B, pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(b, err)
	ticks, err := strconv.Atoi(strings.Fields(string(stat))[13])
	require.NoError(b, err)
	return time.Duration(ticks) * 10 * time.Millisecond
}
