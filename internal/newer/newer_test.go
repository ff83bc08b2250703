package newer

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAFieldIsKnownExactlyWhenTheTypesKeepIt(t *testing.T) {
	var pod corev1.Pod
	require.NoError(t, json.Unmarshal([]byte(`{"status": {"observedGeneration": 7}, "spec": {"resources": {"limits": {"cpu": "1"}},
		"containers": [{"restartPolicy": "Never", "restartPolicyRules": [{"action": "Restart"}]}]}}`), &pod))
	data, err := json.Marshal(pod)
	require.NoError(t, err)
	kept := func(text string) bool { return strings.Contains(string(data), text) }

	assert.Equal(t, kept(`"limits"`), HasPodResources(&pod.Spec))
	assert.Equal(t, kept(`"restartPolicyRules"`), HasRestartRules(&pod.Spec.Containers[0]))
	generation, known := ObservedGeneration(&pod.Status)
	assert.Equal(t, kept(`"observedGeneration"`), known)
	assert.Equal(t, known, generation == 7)
}

func TestAFieldIsFoundByItsNameInJSON(t *testing.T) {
	status := &corev1.PodStatus{PodIP: "10.0.0.1"}
	assert.Equal(t, "10.0.0.1", field(status, "podIP").String())
	assert.False(t, field(status, "PodIP").IsValid())
}

// The floor's types lack the fields that these read, so others stand in for them.
func TestAValueIsReadThroughItsIndex(t *testing.T) {
	spec := &corev1.PodSpec{Overhead: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	assert.Equal(t, spec.Overhead, valueAt[corev1.ResourceList](spec, indexOf[corev1.PodSpec]("overhead")))
	assert.Nil(t, valueAt[corev1.ResourceList](spec, indexOf[corev1.PodSpec]("noSuchField")))

	type source struct {
		Name string `json:"reference"`
	}
	image, known := imageIn(reflect.ValueOf(&source{Name: "model:1"}))
	assert.True(t, known)
	assert.Equal(t, ImageVolume{Reference: "model:1"}, image)
	_, known = imageIn(reflect.ValueOf((*source)(nil)))
	assert.False(t, known)
}

func TestVolumesThatAreNoListAreAnError(t *testing.T) {
	_, err := ImageVolumesIn([]byte(`{"spec":{"volumes":7}}`))
	assert.ErrorContains(t, err, "volumes")
}
