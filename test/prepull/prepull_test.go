package prepull_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// This one runs alone, because a kubelet pulls one image at a time.
func TestASlowPullIsDowntimeOnlyWithoutPrePull(t *testing.T) {
	for name, prePull := range map[string]bool{"with": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			pod := b.start("web")
			var pulls, pullsWhileReady atomic.Int32
			image := b.slowImage(func() {
				time.Sleep(5 * time.Second)
				pulls.Add(1)
				if live, err := b.pods.Get(b.ctx, pod.Name, metav1.GetOptions{}); err == nil && isReady(live) {
					pullsWhileReady.Add(1)
				}
			})
			history := b.watch(pod)
			b.finish(pod, b.target(image, prePull))
			b.WaitForPod(t, pod, "Ready", isReady)

			assert.EqualValues(t, 1, pulls.Load())
			assert.Equal(t, prePull, pullsWhileReady.Load() == 1, "Ready at the end of the pull")
			assert.Empty(t, b.pulling())
			seen := history()
			down := slices.IndexFunc(seen, func(s sighting) bool { return !isReady(s.Pod) })
			require.GreaterOrEqual(t, down, 0, "it was never drained")
			up := down + slices.IndexFunc(seen[down:], func(s sighting) bool { return isReady(s.Pod) })
			t.Logf("unready for %.1f s %s pre-pull", seen[up].at.Sub(seen[down].at).Seconds(), name)
		})
	}
}

func TestAnUnpullableImageLeavesThePodServing(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	pod := b.start("web")
	b.stalls(pod, b.target(cluster.PullImage("typo"), true), inplace.ReasonImagePullFailed, "not found")
	b.finish(pod, b.target(cluster.PullImage("v2"), true))
	assert.Empty(t, b.pulling())
}

func TestNoneOfTheImageRunsInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	require.NoError(t, b.Client.Patch(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: b.namespace}},
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`))))
	b.eventually("enforcement", func() bool {
		lax := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "lax"}, Spec: b.template.Spec}
		_, err := b.pods.Create(b.ctx, lax, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	b.template.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: ptr.To(true), RunAsUser: ptr.To[int64](1000), AllowPrivilegeEscalation: ptr.To(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod, target := b.start("web"), b.target(cluster.PullImage("v2"), true)
	puller := b.WaitForPod(t, b.startPull(pod, target), "its end", func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodFailed })
	exit := puller.Status.ContainerStatuses[0].State.Terminated
	assert.Equal(t, "StartError", exit.Reason)
	assert.Contains(t, exit.Message, "/dev/null/")
	assert.Empty(t, puller.Spec.Volumes, "a token is mounted")
	b.finish(pod, target)
	assert.Empty(t, b.pulling())
}

func TestAFullQuotaStallsThePullUntilItHasRoom(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	size := corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("32Mi")}
	b.template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: size}
	pod, target := b.start("web"), b.target(cluster.PullImage("v2"), true)

	// A quota on all four makes admission refuse a pod that leaves one out.
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: "small"}}
	require.NoError(t, b.Client.Create(b.ctx, quota))
	allow := func(cpu, memory string) {
		before, c, m := quota.DeepCopy(), resource.MustParse(cpu), resource.MustParse(memory)
		quota.Spec.Hard = corev1.ResourceList{"requests.cpu": c, "limits.cpu": c, "requests.memory": m, "limits.memory": m}
		require.NoError(t, b.Client.Patch(b.ctx, quota, client.MergeFrom(before)))
		b.eventually("the quota", func() bool {
			require.NoError(t, b.Client.Get(b.ctx, client.ObjectKeyFromObject(quota), quota))
			return c.Equal(quota.Status.Hard["limits.cpu"]) && size.Cpu().Equal(quota.Status.Used["limits.cpu"])
		})
	}
	allow("100m", "32Mi")
	b.stalls(pod, target, inplace.ReasonNoRoomToPull, "exceeded quota: small")
	allow("200m", "64Mi")
	b.finish(pod, target)
	assert.Empty(t, b.pulling())
}

func TestAFullNodeStallsThePullUntilItHasRoom(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	pod, target := b.start("web"), b.target(cluster.PullImage("v2"), true)
	// Asking for more than the node has meets the same refusal, and starves no other test.
	b.use(prepull.Options{Resources: &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("10000")}}})
	b.stalls(pod, target, inplace.ReasonNoRoomToPull, "OutOfcpu")
	b.use(prepull.Options{})
	b.finish(pod, target)
	assert.Empty(t, b.pulling())
}

func TestTwoPodsShareAPullUntilTheLastLeaves(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	joined := make(chan struct{})
	finishPull := sync.OnceFunc(func() { close(joined) })
	defer finishPull()
	image, first := b.slowImage(func() { <-joined }), b.start("first")
	b.template.Spec.NodeName = first.Spec.NodeName
	second, secondTarget := b.start("second"), b.target(image, true)
	b.template.Spec.NodeName = ""
	b.startPull(first, b.target(image, true))
	shared := b.startPull(second, secondTarget)
	require.Len(t, shared.OwnerReferences, 2)
	finishPull()

	require.Equal(t, inplace.Done, b.update(first, b.target(cluster.Image("v1"), true)).Phase)
	left := b.pulling()
	require.Len(t, left, 1)
	assert.Equal(t, shared.UID, left[0].UID)
	assert.Equal(t, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "second", UID: second.UID}}, left[0].OwnerReferences)
	b.finish(second, secondTarget)
	assert.Empty(t, b.pulling())
}

func TestThePullingPodGoesWithItsOwnerWhenNoControllerRuns(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	pod := b.start("web")
	b.startPull(pod, b.target(cluster.PullImage("typo"), true))
	require.NoError(t, b.pods.Delete(b.ctx, pod.Name, metav1.DeleteOptions{}))
	b.eventually("the garbage collector", func() bool { return len(b.pulling()) == 0 })
}

// startPull reconciles until the pod owns the namespace's one pulling pod, and returns that.
func (b *bench) startPull(pod *corev1.Pod, target *inplace.Target) *corev1.Pod {
	b.eventually("the pull to start", func() bool { return b.reconcile(pod, target).Reason == inplace.ReasonPulling })
	pods := b.pulling()
	require.Len(b, pods, 1)
	return &pods[0]
}
