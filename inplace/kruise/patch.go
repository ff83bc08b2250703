package kruise

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/patch"
)

// annotationPatch has an empty text for an annotation to remove.
type annotationPatch map[string]string

// withoutKruise starts a patch that removes the records of Kruise's controllers. Its daemon's
// report stays, as it is still true.
func withoutKruise(pod *corev1.Pod) annotationPatch {
	p := annotationPatch{}
	p.remove(pod, stateKey, oldStateKey, graceKey, oldGraceKey)
	return p
}

func (p annotationPatch) remove(pod *corev1.Pod, keys ...string) {
	for _, key := range keys {
		if _, ok := pod.Annotations[key]; ok {
			p[key] = ""
		}
	}
}

func (p annotationPatch) write(pod *corev1.Pod) (*inplace.Write, error) {
	body, err := patch.Annotations(pod, p)
	if err != nil {
		return nil, err
	}
	return &inplace.Write{Patch: body}, nil
}
