package update

import (
	"os"
	"slices"
	"strconv"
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
	for _, pod := range []string{"plain", "database"} {
		for _, probe := range []string{"no probe", "probe"} {
			for _, way := range []string{"gated", "no gate", "bare patch", "recreate"} {
				b.Run(pod+"/"+probe+"/"+way, func(b *testing.B) {
					benchmarkImageChange(b, newDatabase(b, pod == "plain", way == "gated", probe == "probe"), way)
				})
			}
		}
	}
}

func benchmarkImageChange(b *testing.B, d *database, way string) {
	tags := []string{"v2", "v3"}
	var total, unready, ours []time.Duration
	for i := range b.N {
		if i%len(tags) == 0 {
			// The kubelet backs off from a name that the container has just had, so none comes back.
			d.startAfresh("database-" + strconv.Itoa(i))
		}
		// The kubelet is slower with a pod that it has just worked on. It also lists containers once a
		// second, so start anywhere in that cycle.
		time.Sleep(4*time.Second + time.Duration(i)*time.Second/time.Duration(b.N))
		t, u, o := d.change(way, cluster.Image(tags[i%len(tags)]))
		total, unready, ours = append(total, t), append(unready, u), append(ours, o)
	}
	b.Log("out of service:", unready)
	b.ReportMetric(0, "ns/op")
	for unit, times := range map[string][]time.Duration{"total-ms": total, "unready-ms": unready, "reconcile-ms": ours} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, unit)
	}
}

type database struct {
	*rig.Rig
	b        *testing.B
	template *corev1.PodTemplateSpec
	gated    bool
}

// newDatabase has the template of a real database, or a plain one with one container and nothing else.
func newDatabase(b *testing.B, plain, gated, probed bool) *database {
	d := &database{Rig: rig.New(b), b: b, template: &corev1.PodTemplateSpec{}, gated: gated}
	data, err := os.ReadFile("../../testdata/database.yaml")
	require.NoError(b, err)
	require.NoError(b, yaml.Unmarshal(data, d.template))
	if plain {
		d.template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "database"}}}}
	}
	if probed {
		d.template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"cat", "/version"}}},
			InitialDelaySeconds: 3, PeriodSeconds: 1, TimeoutSeconds: 10,
		}
	}
	return d
}

// startAfresh replaces the pod, if there is one, by a Ready one on the first image.
func (d *database) startAfresh(name string) {
	if d.template.Name != "" {
		require.NoError(d.b, d.Pods.Delete(d.Ctx, d.template.Name, metav1.DeleteOptions{}))
	}
	d.template.Name, d.template.Spec.Containers[0].Image = name, cluster.Image("v1")
	d.Start(name, d.template, d.gated)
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
