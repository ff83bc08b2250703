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
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// This one runs alone, because by default a kubelet pulls one image at a time.
func TestASlowPullIsDowntimeOnlyWithoutPrePull(t *testing.T) {
	for name, prePull := range map[string]bool{"with": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			pod := f.start("web")
			var pulls, pullsWhileReady atomic.Int32
			image := node.NewRegistry(t).Slow("slow", "v2", func() {
				time.Sleep(5 * time.Second)
				pulls.Add(1)
				if live, err := f.Pods.Get(f.Ctx, pod.Name, metav1.GetOptions{}); err == nil && rig.IsReady(live) {
					pullsWhileReady.Add(1)
				}
			})
			history := f.watch(pod)
			f.finish(pod, f.target(image, prePull))
			f.WaitForPod(t, pod, "Ready", rig.IsReady)

			assert.EqualValues(t, 1, pulls.Load())
			assert.Equal(t, prePull, pullsWhileReady.Load() == 1, "Ready at the end of the pull")
			assert.Empty(t, f.pulling())
			seen := history()
			down := slices.IndexFunc(seen, func(s sighting) bool { return !rig.IsReady(s.Pod) })
			require.GreaterOrEqual(t, down, 0, "it was never drained")
			up := down + slices.IndexFunc(seen[down:], func(s sighting) bool { return rig.IsReady(s.Pod) })
			t.Logf("unready for %.1f s %s pre-pull", seen[up].at.Sub(seen[down].at).Seconds(), name)
		})
	}
}

func TestAnUnpullableImageLeavesThePodServing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod := f.start("web")
	f.stalls(pod, f.target(cluster.PullImage("typo"), true), inplace.ReasonImagePullFailed, "not found")
	f.finish(pod, f.target(cluster.PullImage("v2"), true))
	assert.Empty(t, f.pulling())
}

func TestNoneOfTheImageRunsInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.Client.Patch(f.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}},
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`))))
	f.Eventually("enforcement", func() bool {
		lax := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "lax"}, Spec: f.template.Spec}
		_, err := f.Pods.Create(f.Ctx, lax, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	f.template.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: ptr.To(true), RunAsUser: ptr.To[int64](1000), AllowPrivilegeEscalation: ptr.To(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod, target := f.start("web"), f.target(cluster.PullImage("v2"), true)
	puller := f.WaitForPod(t, f.startPull(pod, target), "its end", func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodFailed })
	exit := puller.Status.ContainerStatuses[0].State.Terminated
	assert.Equal(t, "StartError", exit.Reason)
	assert.Contains(t, exit.Message, "/dev/null/")
	assert.Empty(t, puller.Spec.Volumes, "a token is mounted")
	f.finish(pod, target)
	assert.Empty(t, f.pulling())
}

func TestAFullQuotaStallsThePullUntilItHasRoom(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	size := corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("32Mi")}
	f.template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Limits: size}
	pod, target := f.start("web"), f.target(cluster.PullImage("v2"), true)

	// A quota on all four makes admission refuse a pod that leaves one out.
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "small"}}
	require.NoError(t, f.Client.Create(f.Ctx, quota))
	allow := func(cpu, memory string) {
		before, c, m := quota.DeepCopy(), resource.MustParse(cpu), resource.MustParse(memory)
		quota.Spec.Hard = corev1.ResourceList{"requests.cpu": c, "limits.cpu": c, "requests.memory": m, "limits.memory": m}
		require.NoError(t, f.Client.Patch(f.Ctx, quota, client.MergeFrom(before)))
		f.Eventually("the quota", func() bool {
			require.NoError(t, f.Client.Get(f.Ctx, client.ObjectKeyFromObject(quota), quota))
			return c.Equal(quota.Status.Hard["limits.cpu"]) && size.Cpu().Equal(quota.Status.Used["limits.cpu"])
		})
	}
	allow("100m", "32Mi")
	f.stalls(pod, target, inplace.ReasonNoRoomToPull, "exceeded quota: small")
	allow("200m", "64Mi")
	f.finish(pod, target)
	assert.Empty(t, f.pulling())
}

func TestAFullNodeStallsThePullUntilItHasRoom(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod, target := f.start("web"), f.target(cluster.PullImage("v2"), true)
	// Asking for more than the node has meets the same refusal, and starves no other test.
	f.use(prepull.Options{Resources: &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("10000")}}})
	f.stalls(pod, target, inplace.ReasonNoRoomToPull, "OutOfcpu")
	f.use(prepull.Options{})
	f.finish(pod, target)
	assert.Empty(t, f.pulling())
}

func TestTwoPodsShareAPullUntilTheLastLeaves(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	joined := make(chan struct{})
	finishPull := sync.OnceFunc(func() { close(joined) })
	defer finishPull()
	image, first := node.NewRegistry(t).Slow("slow", "v2", func() { <-joined }), f.start("first")
	f.template.Spec.NodeName = first.Spec.NodeName
	second, secondTarget := f.start("second"), f.target(image, true)
	f.template.Spec.NodeName = ""
	f.startPull(first, f.target(image, true))
	shared := f.startPull(second, secondTarget)
	require.Len(t, shared.OwnerReferences, 2)
	finishPull()

	require.Equal(t, inplace.Done, f.Update(first, f.target(cluster.Image("v1"), true)).Phase)
	left := f.pulling()
	require.Len(t, left, 1)
	assert.Equal(t, shared.UID, left[0].UID)
	assert.Equal(t, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "second", UID: second.UID}}, left[0].OwnerReferences)
	f.finish(second, secondTarget)
	assert.Empty(t, f.pulling())
}

func TestThePullingPodGoesWithItsOwnerWhenNoControllerRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod := f.start("web")
	f.startPull(pod, f.target(cluster.PullImage("typo"), true))
	require.NoError(t, f.Pods.Delete(f.Ctx, pod.Name, metav1.DeleteOptions{}))
	f.Eventually("the garbage collector", func() bool { return len(f.pulling()) == 0 })
}

// startPull reconciles until the pod owns the namespace's one pulling pod, and returns that.
func (f *fixture) startPull(pod *corev1.Pod, target *inplace.Target) *corev1.Pod {
	f.Eventually("the pull to start", func() bool { return f.Reconcile(pod, target).Reason == inplace.ReasonPulling })
	pods := f.pulling()
	require.Len(f, pods, 1)
	return &pods[0]
}
