package hashing

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

func TestWillRestartByKubeletVersion(t *testing.T) {
	live := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, Image: "app:1",
			Resources: corev1.ResourceRequirements{
				Limits:   corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")},
				Requests: corev1.ResourceList{"memory": resource.MustParse("64Mi")},
			},
			ResizePolicy: []corev1.ContainerResizePolicy{
				{ResourceName: "cpu", RestartPolicy: corev1.NotRequired},
				{ResourceName: "memory", RestartPolicy: corev1.RestartContainer},
			},
		}
	}
	app, strict, plain, sidecar := live("app"), live("strict"), live("init"), live("sidecar")
	strict.ResizePolicy[0].RestartPolicy = corev1.RestartContainer
	sidecar.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{app, strict}, InitContainers: []corev1.Container{plain, sidecar}}}

	image := func(c *corev1.Container) { c.Image = "app:2" }
	limit := func(name corev1.ResourceName, value string) func(*corev1.Container) {
		return func(c *corev1.Container) { c.Resources.Limits[name] = resource.MustParse(value) }
	}
	minors := []uint{29, 30, 31, 32, 33, 34}
	for _, tc := range []struct {
		name      string
		container corev1.Container
		edit      func(*corev1.Container)
		want      []uint
	}{
		{"no change", app, func(*corev1.Container) {}, nil},
		{"image", app, image, minors},
		{"another field", app, func(c *corev1.Container) { c.Args = []string{"-v"} }, []uint{29, 30}},
		{"resize that needs no restart", app, limit("cpu", "2"), nil},
		{"limit under RestartContainer", app, limit("memory", "2Gi"), minors},
		{"memory request under RestartContainer", app, func(c *corev1.Container) { c.Resources.Requests["memory"] = resource.MustParse("1Gi") }, []uint{33, 34}},
		{"first CPU request under RestartContainer", strict, func(c *corev1.Container) { c.Resources.Requests["cpu"] = resource.MustParse("1") }, minors},
		{"another spelling of a limit", app, limit("memory", "1024Mi"), nil},
		{"sidecar image", sidecar, image, []uint{32, 33, 34}},
		{"sidecar limit under RestartContainer", sidecar, limit("memory", "2Gi"), []uint{33, 34}},
		{"sidecar resize that needs no restart", sidecar, limit("cpu", "2"), nil},
		{"init container image", plain, image, nil},
		{"init container resize", plain, limit("memory", "2Gi"), nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			updated := tc.container.DeepCopy()
			tc.edit(updated)
			var got []uint
			for _, minor := range minors {
				restarts, err := WillRestart(version.MajorMinor(1, minor), pod, updated)
				require.NoError(t, err)
				if restarts {
					got = append(got, minor)
				}
			}
			assert.Equal(t, tc.want, got)

			restarts, err := WillRestart(nil, pod, updated)
			if len(tc.want) > 0 && len(tc.want) < len(minors) {
				assert.ErrorContains(t, err, "kubeletVersion", "the version decides")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, len(tc.want) > 0, restarts, "with no version")
		})
	}
}

func TestWillRestartRefusesBadInput(t *testing.T) {
	_, err := WillRestart(nil, &corev1.Pod{}, &corev1.Container{Name: "app"})
	assert.ErrorContains(t, err, `has no container "app"`)
	_, err = WillRestart(nil, nil, &corev1.Container{})
	assert.ErrorContains(t, err, "is nil")
	_, err = WillRestart(nil, &corev1.Pod{}, nil)
	assert.ErrorContains(t, err, "is nil")
}
