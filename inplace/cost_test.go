package inplace_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/inplace"
)

func TestAnUpdateCostsNoReadAndFewBytes(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(*corev1.PodTemplateSpec)
		requests []string
		bytes    int
	}{
		"image": {func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "example.test/app:v2" }, list("patch/status", "patch/", "patch/status"), 4000},
		"label": {func(t *corev1.PodTemplateSpec) { t.Labels["app.kubernetes.io/version"] = "16.5" }, list("patch/"), 2000},
		"resize": {func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers[0].Resources.Limits["cpu"] = resource.MustParse("400m")
		},
			list("patch/", "patch/resize", "patch/"), 3000},
		"nothing": {func(*corev1.PodTemplateSpec) {}, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			template := database(t)
			_, updater, cluster := updatedPod(t, template)
			cluster.TakeRequests()
			c.edit(template)
			driveTo(t, cluster, updater, typedTarget(t, template))
			requests, bytes := (&rig{Cluster: cluster}).sent()
			t.Logf("%d writes, %d bytes", len(requests), bytes)
			require.Equal(t, c.requests, requests)
			require.LessOrEqual(t, bytes, c.bytes)
		})
	}
}

func TestASettledPodCostsNoAllocation(t *testing.T) {
	pod, updater, _ := updatedPod(t, database(t))
	target := typedTarget(t, database(t))
	var result inplace.Result
	require.Zero(t, testing.AllocsPerRun(100, func() { result, _ = updater.Reconcile(context.Background(), pod, target) }))
	require.Equal(t, inplace.Done, result.Phase)
}

func TestTheAnnotationsDoNotGrowWithTheNumberOfUpdates(t *testing.T) {
	r := running(t)
	size := func() int { return len(r.pod().Annotations[stampKey]) + len(r.pod().Annotations[progressKey]) }
	var sizes []int
	for _, finish := range []bool{false, true} {
		for i := range 26 {
			r.aim(a(image(string(rune('a' + i))))).reconcile()
			r.settle()
			if r.reconcile(); finish {
				r.finish()
			}
			sizes = append(sizes, size())
		}
	}
	// Only a count of restarts may gain a digit.
	require.InDelta(t, sizes[11], sizes[25], 1, "with each superseded before it is done")
	require.InDelta(t, sizes[30], sizes[51], 1)
}
