package kruise

import (
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/inplace"
)

// annotationPatch has a nil value for an annotation to remove.
type annotationPatch map[string]*string

// withoutKruise starts a patch that removes the records of Kruise's controllers. Its daemon's
// report stays, as it is still true.
func withoutKruise(pod *corev1.Pod) annotationPatch {
	patch := annotationPatch{}
	patch.remove(pod, stateKey, oldStateKey, graceKey, oldGraceKey)
	return patch
}

func (p annotationPatch) remove(pod *corev1.Pod, keys ...string) {
	for _, key := range keys {
		if _, ok := pod.Annotations[key]; ok {
			p[key] = nil
		}
	}
}

func (p annotationPatch) write(pod *corev1.Pod) (*inplace.Write, error) {
	if pod.UID == "" || pod.ResourceVersion == "" {
		return nil, errors.New("the pod has no UID or no resourceVersion: pass one that was read from the API server")
	}
	type metadata struct {
		UID             types.UID       `json:"uid"`
		ResourceVersion string          `json:"resourceVersion"`
		Annotations     annotationPatch `json:"annotations"`
	}
	// Strings alone cannot fail to encode.
	data, _ := json.Marshal(map[string]metadata{"metadata": {pod.UID, pod.ResourceVersion, p}})
	return &inplace.Write{Patch: data}, nil
}
