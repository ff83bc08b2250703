package newer

import (
	"encoding/json"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// An ImageVolume is the source of a volume that holds the content of an image.
type ImageVolume struct {
	Reference  string            `json:"reference"`
	PullPolicy corev1.PullPolicy `json:"pullPolicy"`
}

// imageField is found once, because every plan with a restart asks. It is nil if the types lack it.
var imageField = sync.OnceValue(func() []int { return indexOf[corev1.VolumeSource]("image") })

// ImageVolumeOf returns the volume's image, if it is known to have one.
func ImageVolumeOf(volume *corev1.Volume) (ImageVolume, bool) {
	if imageField() == nil {
		return ImageVolume{}, false
	}
	return imageIn(reflect.ValueOf(&volume.VolumeSource).Elem().FieldByIndex(imageField()))
}

// imageIn reads a pointer to the newer types' struct by the JSON names of its fields.
func imageIn(source reflect.Value) (ImageVolume, bool) {
	if source.IsNil() {
		return ImageVolume{}, false
	}
	var image ImageVolume
	data, err := json.Marshal(source.Interface())
	known := err == nil && json.Unmarshal(data, &image) == nil
	return image, known
}

// ImageVolumesIn returns the image volumes of a pod template in JSON, by name.
func ImageVolumesIn(template []byte) (map[string]ImageVolume, error) {
	var parsed struct {
		Spec struct {
			Volumes []struct {
				Name  string       `json:"name"`
				Image *ImageVolume `json:"image"`
			} `json:"volumes"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(template, &parsed); err != nil {
		return nil, err
	}
	images := map[string]ImageVolume{}
	for _, volume := range parsed.Spec.Volumes {
		if volume.Image != nil {
			images[volume.Name] = *volume.Image
		}
	}
	return images, nil
}
