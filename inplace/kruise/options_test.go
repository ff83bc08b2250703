package kruise_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/inplace/kruise"
)

func barrier(container int, key string) edit {
	return func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) {
		spec.Containers[container].Env = append(spec.Containers[container].Env, corev1.EnvVar{
			Name: "KRUISE_CONTAINER_BARRIER", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{Key: key}},
		})
	}
}

func TestPrioritiesComeFromTheBarrierVariable(t *testing.T) {
	tests := map[string]struct {
		pod  *corev1.Pod
		want map[string]int
		err  string
	}{
		"none has one":              {pod: readPod()},
		"each has one":              {pod: readPod(barrier(0, "p_-3"), barrier(1, "p_10")), want: map[string]int{"a": -3, "b": 10}},
		"one with none goes first":  {pod: readPod(barrier(1, "p_7")), want: map[string]int{"a": 7, "b": 7}},
		"the highest is below zero": {pod: readPod(barrier(0, "p_-1")), want: map[string]int{"a": -1, "b": -1}},
		"no prefix":                 {pod: readPod(barrier(0, "7")), err: `container a: KRUISE_CONTAINER_BARRIER has the key "7"`},
		"too large":                 {pod: readPod(barrier(0, "p_99999999999999999999")), err: "not p_<integer>"},
		"no pod":                    {err: "the pod is nil"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			got, err := kruise.Priorities(tt.pod)
			if tt.err != "" {
				require.ErrorContains(t, err, tt.err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tt.want, got)
		})
	}
}

func TestWitnessNeedsTheHashOfThisVeryContainer(t *testing.T) {
	containers := template().Spec.Containers
	hash := hashing.Container(&containers[0])
	older, err := hashing.ContainerForKubelet(version.MajorMinor(1, 29), &containers[0])
	require.NoError(t, err)
	tests := map[string]struct {
		container, report string
		want              bool
	}{
		"the hash matches":          {"a", report("a", "containerd://a", hash), true},
		"an older kubelet's hash":   {"a", report("a", "containerd://a", older), true},
		"another image's hash":      {"a", report("a", "containerd://a", hashing.Container(&corev1.Container{Name: "a", Image: "a:0"})), false},
		"an earlier container":      {"a", report("a", "containerd://earlier", hash), false},
		"another container's entry": {"a", report("b", "containerd://a", hash), false},
		"it reads an annotation":    {"b", report("b", "containerd://b", hashing.Container(&containers[1])), false},
		"no such container":         {"c", report("c", "", hash), false},
		"a malformed report":        {"a", "{", false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tt.want, kruise.Witness(readPod(annotation(daemonKey, tt.report)), tt.container))
		})
	}
	assert.False(t, kruise.Witness(nil, "a"))
}
