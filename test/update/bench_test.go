package update

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// BenchmarkImageChange times a change of one image on a real node, from the first request until
// the pod is Ready on the new image. It reports medians.
func BenchmarkImageChange(b *testing.B) {
	for _, way := range []string{"in place", "in place with no gate", "bare patch", "recreate"} {
		b.Run(way, func(b *testing.B) {
			d := newDatabase(b, way == "in place")
			var total, unready, ours []time.Duration
			for i := range b.N {
				// The kubelet lists containers once a second; start anywhere in that cycle.
				time.Sleep(2*time.Second + time.Duration(i)*time.Second/time.Duration(b.N))
				t, u, o := d.change(way, cluster.Image([]string{"v2", "v3"}[i%2]))
				total, unready, ours = append(total, t), append(unready, u), append(ours, o)
			}
			b.ReportMetric(0, "ns/op")
			for unit, times := range map[string][]time.Duration{"total-ms": total, "unready-ms": unready, "reconcile-ms": ours} {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, unit)
			}
		})
	}
}

type database struct {
	*rig.Rig
	b        *testing.B
	template *corev1.PodTemplateSpec
	gated    bool
}

func newDatabase(b *testing.B, gated bool) *database {
	d := &database{Rig: rig.New(b), b: b, template: &corev1.PodTemplateSpec{}, gated: gated}
	data, err := os.ReadFile("../../testdata/database.yaml")
	require.NoError(b, err)
	require.NoError(b, yaml.Unmarshal(data, d.template))
	d.template.Name = "database"
	d.Start(d.template.Name, d.template, gated)
	return d
}

// change returns the whole time, the part for which the pod was not serving, and the part spent
// in Reconcile. With no gate, a pod stops serving at the first request, whatever Ready says.
func (d *database) change(way, image string) (total, unready, ours time.Duration) {
	pod, err := d.Pods.Get(d.Ctx, d.template.Name, metav1.GetOptions{})
	require.NoError(d.b, err)
	changes, err := d.Pods.Watch(d.Ctx, metav1.SingleObject(pod.ObjectMeta))
	require.NoError(d.b, err)
	defer changes.Stop()
	d.template.Spec.Containers[0].Image = image
	target, old, start := d.Target(d.template, inplace.TargetOptions{}), status(pod, "database").ContainerID, time.Now()
	down, done, written := start, true, ""
	switch way {
	case "bare patch":
		_, err = d.Pods.Patch(d.Ctx, pod.Name, types.StrategicMergePatchType,
			[]byte(`{"spec":{"containers":[{"name":"database","image":"`+image+`"}]}}`), metav1.PatchOptions{})
	case "recreate":
		err = d.Pods.Delete(d.Ctx, pod.Name, metav1.DeleteOptions{})
	}
	require.NoError(d.b, err)
	for {
		ready := condition.IsTrue(pod, corev1.PodReady)
		if way != "bare patch" && way != "recreate" && (written == "" || written == pod.ResourceVersion) {
			began := time.Now()
			result, err := d.Updater.Reconcile(d.Ctx, pod, target)
			require.NoError(d.b, err)
			ours, done, written = ours+time.Since(began), result.Phase == inplace.Done, ""
			if result.Pod != pod {
				// Pass over the versions that our own writes have overtaken.
				written = result.Pod.ResourceVersion
			}
		}
		if done && ready && status(pod, "database").ContainerID != old {
			return time.Since(start), time.Since(down), ours
		}
		event, open := <-changes.ResultChan()
		require.True(d.b, open, "the watch ended")
		if pod = event.Object.(*corev1.Pod); event.Type == watch.Deleted {
			d.Create(d.template.Name, d.template, d.gated)
		} else if d.gated && ready && !condition.IsTrue(pod, corev1.PodReady) {
			down = time.Now()
		}
	}
}
