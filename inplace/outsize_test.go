package inplace_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

func memoryNow() (stats runtime.MemStats) {
	// What a pool holds outlasts one collection.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestPlanningIsLinearInLabelsAndTheMountsThatReadThem(t *testing.T) {
	for name, c := range map[string]struct {
		files bool
		mount corev1.VolumeMount
	}{
		"one file":      {mount: corev1.VolumeMount{SubPath: "in/0"}},
		"by an env var": {mount: corev1.VolumeMount{SubPathExpr: "in/$(E0)"}},
		"a full folder": {files: true, mount: corev1.VolumeMount{SubPath: "in"}},
	} {
		t.Run(name, func(t *testing.T) {
			allocated := func(n int) float64 {
				from, volume := &corev1.PodTemplateSpec{}, &corev1.DownwardAPIVolumeSource{}
				from.Labels, from.Spec.Volumes = map[string]string{}, []corev1.Volume{{Name: "info", VolumeSource: corev1.VolumeSource{DownwardAPI: volume}}}
				container := corev1.Container{Name: "a", Image: "a"}
				for i := range n {
					from.Labels[fmt.Sprint("l", i)] = ""
					c.mount.Name, c.mount.MountPath = "info", fmt.Sprint("/", i)
					container.VolumeMounts = append(container.VolumeMounts, c.mount)
					container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("E", i), Value: "0"})
					if i == 0 || c.files {
						volume.Items = append(volume.Items, corev1.DownwardAPIVolumeFile{Path: fmt.Sprint("in/", i), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels"}})
					}
				}
				from.Spec.Containers = []corev1.Container{container}
				to := from.DeepCopy()
				to.Labels["l0"] = "new"
				before := memoryNow().TotalAlloc
				plan, err := inplace.Compare(typedTarget(t, from), typedTarget(t, to), inplace.Cluster{})
				require.NoError(t, err)
				require.Contains(t, plan.String(), "reads metadata.labels")
				return float64(memoryNow().TotalAlloc - before)
			}
			small, large := allocated(1250), allocated(5000)
			t.Logf("%.1f MiB, and %.1f MiB at four times the size", small/(1<<20), large/(1<<20))
			assert.Less(t, large/small, 6.0)
		})
	}
}

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	var cache inplace.TargetCache
	before := memoryNow().HeapAlloc
	for i := range 200 {
		large := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: fmt.Sprint("a:", i), Args: list(strings.Repeat("x", 200<<10))}}}}
		_, err := cache.ForTemplate(large, inplace.TargetOptions{})
		require.NoError(t, err)
	}
	kept := float64(memoryNow().HeapAlloc-before) / (1 << 20)
	t.Logf("%.1f MiB", kept)
	assert.Less(t, kept, 32.0)
	runtime.KeepAlive(&cache)
}
