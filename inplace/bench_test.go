package inplace_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gomodules.xyz/jsonpatch/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

func database(t testing.TB) *corev1.PodTemplateSpec {
	t.Helper()
	data, err := os.ReadFile("../testdata/database.yaml")
	require.NoError(t, err)
	template := &corev1.PodTemplateSpec{}
	require.NoError(t, yaml.UnmarshalStrict(data, template))
	return template
}

// revisionOf spells a template as the StatefulSet controller does.
func revisionOf(t testing.TB, template *corev1.PodTemplateSpec) *appsv1.ControllerRevision {
	t.Helper()
	data, err := json.Marshal(template)
	require.NoError(t, err)
	return &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(`{"spec":{"template":{"$patch":"replace",` + string(data[1:]) + `}}`)}}
}

func typedTarget(t testing.TB, template *corev1.PodTemplateSpec) *inplace.Target {
	t.Helper()
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	require.NoError(t, err)
	return target
}

// updatedPod returns a Ready pod that an update has brought to template, so that it has both
// annotations, as most pods do in time.
func updatedPod(t testing.TB, template *corev1.PodTemplateSpec) (*corev1.Pod, *inplace.Updater, *stepped.Cluster) {
	t.Helper()
	cluster := stepped.New(t, fake.Options{})
	updater := inplace.NewUpdater(cluster.Adapter, inplace.Options{Cluster: clusterOf(t, "1.34"), Clock: cluster.Clock})
	first := template.DeepCopy()
	first.Name, first.Namespace, first.Spec.Containers[0].Image = "orders-0", "default", "example.test/app:v0"
	pod, err := typedTarget(t, first).Stamp(&corev1.Pod{ObjectMeta: first.ObjectMeta, Spec: first.Spec})
	require.NoError(t, err)
	cluster.Create(pod)
	for _, template := range []*corev1.PodTemplateSpec{first, template} {
		pod = driveTo(t, cluster, updater, typedTarget(t, template))
	}
	return pod, updater, cluster
}

// driveTo reconciles the one pod of the cluster until it is done.
func driveTo(t testing.TB, cluster *stepped.Cluster, updater *inplace.Updater, target *inplace.Target) *corev1.Pod {
	t.Helper()
	done := false
	for range 10 {
		cluster.Settle()
		pod := cluster.Pods()[0]
		if done {
			return pod
		}
		result, err := updater.Reconcile(cluster.Ctx, pod, target)
		require.NoError(t, err)
		done = result.Phase == inplace.Done
	}
	require.FailNow(t, "the update does not end")
	return nil
}

func BenchmarkDecide(b *testing.B) { benchmarkDecide(b, database(b)) }

// BenchmarkDecidePinned names images by digests, in which "e" and digits look like huge quantities.
func BenchmarkDecidePinned(b *testing.B) {
	template := database(b)
	template.Spec.Containers[1].Image += "@sha256:9f2c4e1234567f60819a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d5e6f70"
	benchmarkDecide(b, template)
}

// BenchmarkDecideTenfold has ten times the containers, env vars and labels.
func BenchmarkDecideTenfold(b *testing.B) {
	template, one := database(b), database(b)
	for i := range 9 {
		for key, value := range one.Labels {
			template.Labels[fmt.Sprint(key, i)] = value
		}
		for _, c := range one.Spec.InitContainers {
			c.Name = fmt.Sprint(c.Name, i)
			template.Spec.InitContainers = append(template.Spec.InitContainers, c)
		}
		for _, c := range one.Spec.Containers {
			c.Name = fmt.Sprint(c.Name, i)
			template.Spec.Containers = append(template.Spec.Containers, c)
		}
	}
	benchmarkDecide(b, template)
}

func benchmarkDecide(b *testing.B, old *corev1.PodTemplateSpec) {
	changed := old.DeepCopy()
	changed.Spec.Containers[0].Image = "example.test/app:v2"
	oldRevision, newRevision := revisionOf(b, old), revisionOf(b, changed)
	oldTarget, newTarget := typedTarget(b, old), typedTarget(b, changed)
	pod, updater, _ := updatedPod(b, old)
	ctx, cluster, now, options := context.Background(), clusterOf(b, "1.34"), time.Now(), inplace.TargetOptions{}

	// Each way reports whether it came to the right answer.
	run := func(name string, decide func() bool) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for range b.N {
				if !decide() {
					b.Fatal("wrong verdict")
				}
			}
		})
	}
	restartsOne := func(plan inplace.Plan, err error) bool { return err == nil && len(plan.Restarts) == 1 }
	run("baseline", func() bool {
		patch, err := jsonpatch.CreatePatch(oldRevision.Data.Raw, newRevision.Data.Raw)
		var from, to struct {
			Spec struct{ Template corev1.PodTemplateSpec }
		}
		return err == nil && len(patch) == 1 && json.Unmarshal(oldRevision.Data.Raw, &from) == nil && json.Unmarshal(newRevision.Data.Raw, &to) == nil
	})
	run("revisions", func() bool {
		from, _ := inplace.NewTargetFromRevision(oldRevision, options)
		to, _ := inplace.NewTargetFromRevision(newRevision, options)
		return restartsOne(inplace.Compare(from, to, cluster))
	})
	run("templates", func() bool {
		from, _ := inplace.NewTarget(old, options)
		to, _ := inplace.NewTarget(changed, options)
		return restartsOne(inplace.Compare(from, to, cluster))
	})
	run("pod", func() bool { return restartsOne(inplace.PlanPod(pod, newTarget, cluster, now)) })
	isSettled := func(target *inplace.Target, err error) bool {
		result, reconcileErr := updater.Reconcile(ctx, pod, target)
		return err == nil && reconcileErr == nil && result.Phase == inplace.Done
	}
	var cache inplace.TargetCache
	run("settled", func() bool { return isSettled(oldTarget, nil) })
	run("cachedRevision", func() bool { return isSettled(cache.ForRevision(oldRevision, options)) })
	run("cachedTemplate", func() bool { return isSettled(cache.ForTemplate(old, options)) })
}
