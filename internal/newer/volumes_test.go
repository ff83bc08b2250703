package newer_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/newer"
)

func TestImageVolumesShowInJSONAndInTypesThatHaveThem(t *testing.T) {
	data := []byte(`{"spec":{"volumes":[{"name":"a","image":{"reference":"model:1","pullPolicy":"Always"}},{"name":"b","emptyDir":{}}]}}`)
	want := newer.ImageVolume{Reference: "model:1", PullPolicy: corev1.PullAlways}
	inJSON, err := newer.ImageVolumesIn(data)
	require.NoError(t, err)
	require.Equal(t, map[string]newer.ImageVolume{"a": want}, inJSON)

	var pod corev1.Pod
	require.NoError(t, json.Unmarshal(data, &pod))
	_, typesHaveIt := reflect.TypeFor[corev1.VolumeSource]().FieldByName("Image")
	image, known := newer.ImageVolumeOf(&pod.Spec.Volumes[0])
	require.Equal(t, typesHaveIt, known)
	require.Equal(t, typesHaveIt, image == want)
	_, known = newer.ImageVolumeOf(&pod.Spec.Volumes[1])
	require.False(t, known)
}
