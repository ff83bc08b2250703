package adopting_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// fakeKruiseSite has a node for each pod.
func fakeKruiseSite(t *testing.T) (kruiseSite, *fake.Cluster) {
	c := fake.New(t, fake.Options{})
	site := kruiseSite{clientset: c.Clientset(), client: c.Client(), namespace: "default", nodes: []string{"north", "south", "west"}}
	kubelets := map[string]*fake.Kubelet{}
	for _, node := range site.nodes {
		ctx, stop := context.WithCancel(context.Background())
		kubelet, err := fake.NewKubelet(ctx, c.Config(), fake.KubeletOptions{NodeName: node, Images: map[string]fake.Image{cluster.PullImage("missing"): {Unpullable: true}}})
		ended := make(chan error)
		t.Cleanup(stop)
		require.NoError(t, err)
		go func() { ended <- kubelet.Run(ctx) }()
		t.Cleanup(func() { stop(); assert.NoError(t, <-ended) })
		kubelets[node] = kubelet
	}
	site.content = func(pod *corev1.Pod) string {
		truth, _ := kubelets[pod.Spec.NodeName].Container(client.ObjectKeyFromObject(pod), "app")
		return strings.TrimPrefix(truth.Image, cluster.Image(""))
	}
	return site, c
}

func realKruiseSite(t *testing.T) kruiseSite {
	r := rig.New(t)
	if !r.HasResize(t) {
		t.Skip("the server has no pods/resize")
	}
	return kruiseSite{clientset: r.Clientset, client: r.Client, namespace: r.Namespace, content: func(pod *corev1.Pod) string { return r.Content(pod, "app") }}
}

// eachKruiseLoop runs test for each loop on the fake, and for a CloneSet on a real node if asked to.
func eachKruiseLoop(t *testing.T, alsoReal bool, test func(s *kruiseSet, c *fake.Cluster)) {
	for name, loop := range map[string]kruiseLoop{
		"a CloneSet": cloneSetLoop(1), "a CloneSet with two down": cloneSetLoop(2), "a StatefulSet": statefulSetLoop(false), "a DaemonSet": daemonSetLoop(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site, c := fakeKruiseSite(t)
			test(newKruiseSet(t, site, loop), c)
		})
	}
	if alsoReal {
		t.Run("a CloneSet on a real node", func(t *testing.T) {
			t.Parallel()
			test(newKruiseSet(t, realKruiseSite(t), cloneSetLoop(2)), nil)
		})
	}
}

// stalls waits until as many pods have stalled as the budget allows, and checks what the workload tells of it.
func (s *kruiseSet) stalls(reason string, updated int) {
	s.Helper()
	want := min(s.maxUnavailable, kruiseReplicas-updated)
	s.runUntil(func() bool {
		return len(s.conditions) > 0 && want == s.count(func(pod *corev1.Pod) bool { return condition.IsTrue(pod, "InPlaceUpdateStalled") })
	})
	require.Equal(s, reason, s.conditions[0].Reason)
	require.Equal(s, updated, s.updated)
	require.Equal(s, updated+want, s.count(s.hasLabel), "the rollout has not halted")
	require.Len(s, s.warnings.Events, want)
	require.Regexp(s, "^Warning FailedUpdatePodInPlace pod web-.*"+reason, <-s.warnings.Events)
}

func TestKruisesLoopsFinishEachRollout(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		tag, cpu, want string
		closings       int
	}{
		"an image": {"v2", "10m", "v2×1 10m", 3},
		"a resize": {"v1", "20m", "v1×0 20m", 0},
		"both":     {"v2", "20m", "v2×1 20m", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Starting pods is what takes a small node its time, and one case has the other two in it.
			eachKruiseLoop(t, name == "both", func(s *kruiseSet, _ *fake.Cluster) {
				s.aim(cluster.Image(tt.tag), tt.cpu)
				s.runUntil(s.rolledOut)
				assert.Equal(s, slices.Repeat([]string{tt.want}, kruiseReplicas), s.runs())
				assert.Equal(s, tt.closings, s.closings)
				assert.Empty(s, s.warnings.Events)
			})
		})
	}
}

func TestABadTagHaltsKruisesLoopsUntilTheNextRevision(t *testing.T) {
	t.Parallel()
	t.Run("a rollback", func(t *testing.T) {
		t.Parallel()
		eachKruiseLoop(t, true, func(s *kruiseSet, _ *fake.Cluster) {
			s.aim(cluster.PullImage("missing"), "10m")
			s.stalls("ImagePullFailed", 0)
			s.aim(cluster.Image("v1"), "10m")
			s.runUntil(s.rolledOut)
			want := slices.Concat(slices.Repeat([]string{"v1×1 10m"}, s.maxUnavailable), slices.Repeat([]string{"v1×0 10m"}, kruiseReplicas-s.maxUnavailable))
			assert.ElementsMatch(s, want, s.runs())
			assert.Equal(s, s.maxUnavailable, s.closings)
		})
	})
	t.Run("a fix", func(t *testing.T) {
		t.Parallel()
		eachKruiseLoop(t, false, func(s *kruiseSet, _ *fake.Cluster) {
			s.aim(cluster.PullImage("missing"), "10m")
			s.stalls("ImagePullFailed", 0)
			s.aim(cluster.Image("v2"), "10m")
			s.runUntil(s.rolledOut)
			assert.Equal(s, slices.Repeat([]string{"v2×1 10m"}, kruiseReplicas), s.runs())
		})
	})
}

// The refused pod is Ready and is not the first in its loop's order, so nothing of Kruise's would pick it.
func TestARefusalHaltsKruisesLoopsUntilTheNextRevision(t *testing.T) {
	t.Parallel()
	test := func(s *kruiseSet, c *fake.Cluster) {
		var first atomic.Pointer[string]
		c.Admit(func(a fake.Admission) error {
			if a.Old == nil || a.Pod.Spec.Containers[0].Image != cluster.Image("v2") {
				return nil
			}
			if name := a.Pod.Name; !first.CompareAndSwap(nil, &name) && *first.Load() != name {
				return apierrors.NewForbidden(corev1.Resource("pods"), a.Pod.Name, errors.New("the image is not signed"))
			}
			return nil
		})
		s.aim(cluster.Image("v2"), "10m")
		s.runUntil(func() bool { return s.updated == 1 })
		s.stalls("WriteDenied", 1)
		require.Contains(s, s.conditions[0].Message, "the image is not signed")
		s.runUntil(func() bool { return s.count(rig.IsReady) == kruiseReplicas })
		assert.ElementsMatch(s, []string{"v2×1 10m", "v1×0 10m", "v1×0 10m"}, s.runs())

		s.aim(cluster.Image("v3"), "10m")
		s.runUntil(s.rolledOut)
		assert.ElementsMatch(s, []string{"v3×2 10m", "v3×1 10m", "v3×1 10m"}, s.runs())
	}
	eachKruiseLoop(t, false, test)
	t.Run("an ordered StatefulSet", func(t *testing.T) {
		t.Parallel()
		site, c := fakeKruiseSite(t)
		test(newKruiseSet(t, site, statefulSetLoop(true)), c)
	})
}

func TestANewClaimTemplateNeedsANewPod(t *testing.T) {
	claims := []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web-0"}}
	assert.False(t, NeedsNewVolumes(pod, "web", nil))
	assert.True(t, NeedsNewVolumes(pod, "web", claims))
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-web-0"},
	}}}
	assert.False(t, NeedsNewVolumes(pod, "web", claims))
	assert.False(t, NeedsNewVolumes(pod, "web", nil), "a claim whose template is gone stays")
}
