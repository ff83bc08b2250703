package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

func TestOnlyAnAnnotatedSetIsServedAndEventsTellHowItWent(t *testing.T) {
	log.SetLogger(logr.Discard())
	cluster := fake.New(t, fake.Options{RunKubelet: true, Kinds: workloadtest.Kinds(), Kubelet: fake.KubeletOptions{
		Images: map[string]fake.Image{"nginx:typo": {Unpullable: true}},
	}})
	ctx, stop := context.WithCancel(context.Background())
	served, c, registry := make(chan error), cluster.Client(), prometheus.NewRegistry()
	workloadtest.KeepPods(cluster)
	go func() {
		served <- serve(ctx, cluster.Config(), options{name: "test" + rand.String(8), metricsAddress: "0", registry: registry})
	}()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-served)
	})

	text, err := os.ReadFile("sample.yaml")
	require.NoError(t, err)
	set := &appsv1.StatefulSet{}
	require.NoError(t, yaml.UnmarshalStrict(text, set))
	set.Namespace, set.Spec.UpdateStrategy.Type = "default", appsv1.RollingUpdateStatefulSetStrategyType
	other := set.DeepCopy()
	other.Namespace, other.Annotations = "other", nil
	for _, s := range []client.Object{other, set} {
		require.NoError(t, c.Create(ctx, s))
		require.NoError(t, workloadtest.Sync(ctx, c, s))
	}

	const image = `"spec":{"template":{"spec":{"containers":[{"name":"app","image":"nginx:`
	require.NoError(t, c.Patch(ctx, other, client.RawPatch(types.MergePatchType, []byte(`{`+image+`1.28"}]}}}}`))))
	require.NoError(t, workloadtest.Sync(ctx, c, other))
	for _, step := range []struct{ patch, reason, note string }{
		{`{}`, "RolledOut", "3 of 3 pods"},
		{`{"metadata":{"annotations":{"podupdate.io/in-place":" True"}},` + image + `1.28"}]}},"updateStrategy":{"rollingUpdate":{"partition":2}}}}`, "RolledOut", "1 of 3 pods"},
		{`{` + image + `typo"}]}}}}`, "ImagePullFailed", "pod web-2"},
		{`{"metadata":{"annotations":{"podupdate.io/max-unavailable":"some"}}}`, "Invalid", "maxUnavailable is some"},
		{`{"metadata":{"annotations":{"podupdate.io/partition":"half"}}}`, "Invalid", `podupdate.io/partition is "half"`},
	} {
		require.NoError(t, c.Patch(ctx, set, client.RawPatch(types.MergePatchType, []byte(step.patch))))
		require.Eventually(t, func() bool {
			var list eventsv1.EventList
			return workloadtest.Sync(ctx, c, set) == nil && c.List(ctx, &list) == nil &&
				slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool { return e.Reason == step.reason && strings.Contains(e.Note, step.note) })
		}, time.Minute, 100*time.Millisecond, "%+v", step)
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	figures := map[string]float64{}
	for _, family := range families {
		figures[family.GetName()] = family.GetMetric()[0].GetCounter().GetValue() + float64(family.GetMetric()[0].GetHistogram().GetSampleCount())
	}
	assert.Positive(t, figures["podupdate_restarts_total"])
	assert.EqualValues(t, 1, figures["podupdate_out_of_service_seconds"], "the pod with the bad tag has yet to serve again")

	pod := &corev1.Pod{}
	require.NoError(t, c.Get(ctx, types.NamespacedName{Namespace: "other", Name: "web-0"}, pod))
	assert.Equal(t, "nginx:1.27", pod.Spec.Containers[0].Image)
	assert.False(t, inplace.Unavailable(pod), "a set that is not served may still have the gate in its template")

	require.NoError(t, c.Status().Patch(ctx, other, client.RawPatch(types.MergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"RolledOut","status":"True","message":"generation 1"}]}}`))))
	assert.Eventually(t, func() bool {
		return c.Get(ctx, client.ObjectKeyFromObject(other), other) == nil && other.Status.Conditions[0].Status == corev1.ConditionFalse
	}, time.Minute, 100*time.Millisecond, "a set that is no longer served keeps an old condition")
}

func TestNoClusterIsUsedUnlessNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	assert.ErrorContains(t, run(nil), "--kubeconfig")
	assert.ErrorContains(t, run([]string{"web"}), "unexpected argument")
}
