package patch

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/internal/podview"
)

// podPatch has the few fields that we ever write. A nil value in a map removes its key.
type podPatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid,omitempty"`
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec   *specPatch   `json:"spec,omitempty"`
	Status *statusPatch `json:"status,omitempty"`
}

type specPatch struct {
	InitContainers        []containerPatch    `json:"initContainers,omitempty"`
	Containers            []containerPatch    `json:"containers,omitempty"`
	Resources             amountsPatch        `json:"resources,omitempty"`
	Tolerations           []corev1.Toleration `json:"tolerations,omitempty"`
	ActiveDeadlineSeconds int64               `json:"activeDeadlineSeconds,omitempty"`
}

type containerPatch struct {
	Name      string       `json:"name"`
	Image     string       `json:"image,omitempty"`
	Resources amountsPatch `json:"resources,omitempty"`
}

// amountsPatch has "requests" and "limits".
type amountsPatch map[string]map[corev1.ResourceName]string

type statusPatch struct {
	Conditions []conditionPatch `json:"conditions"`
}

// conditionPatch always spells out the reason and message, or the old ones would linger.
type conditionPatch struct {
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	Reason             string                  `json:"reason"`
	Message            string                  `json:"message"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
}

func (p *podPatch) spec() *specPatch {
	if p.Spec == nil {
		p.Spec = &specPatch{}
	}
	return p.Spec
}

func (p *podPatch) addContainer(c podview.Container, patch containerPatch) {
	patch.Name = c.Name
	if spec := p.spec(); c.Init {
		spec.InitContainers = append(spec.InitContainers, patch)
	} else {
		spec.Containers = append(spec.Containers, patch)
	}
}

// annotate removes the annotation if text is empty.
func (p *podPatch) annotate(key, text string) {
	if p.Metadata.Annotations == nil {
		p.Metadata.Annotations = map[string]*string{}
	}
	p.Metadata.Annotations[key] = &text
	if text == "" {
		p.Metadata.Annotations[key] = nil
	}
}

// encode ties the patch to this version of this pod.
func (p *podPatch) encode(pod *corev1.Pod) ([]byte, error) {
	// Every pod from a server has a UID, but fake clients give none. The version alone ties the patch.
	if pod.ResourceVersion == "" {
		return nil, errors.New("the pod has no resourceVersion: pass one that was read from the API server")
	}
	p.Metadata.UID, p.Metadata.ResourceVersion = pod.UID, pod.ResourceVersion
	data, err := json.Marshal(p)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch: %w", err)
	}
	return data, nil
}
