package inplace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
)

// A Write is one request to the API server.
type Write struct {
	// Subresource is empty for the pod itself, or "resize" or "status".
	Subresource string
	// Patch is a strategic merge patch. It carries the UID and the resourceVersion of the pod
	// that it was made for, so it lands on no other.
	Patch []byte
	// DryRun says that it must be sent as a dry run, with the outcome given to [Step.After].
	// That happens only once the server has refused or dropped a write.
	DryRun bool
}

// Send makes the request, and returns the server's answer. A nil write returns pod as it is.
func (w *Write) Send(ctx context.Context, pods podadapter.AdapterWithPatch, pod *corev1.Pod, options ...client.PatchOption) (*corev1.Pod, error) {
	switch {
	case w == nil:
		return pod, nil
	case pods == nil:
		return nil, errNoAdapter
	case w.DryRun:
		options = append([]client.PatchOption{client.DryRunAll}, options...)
	}
	patch := client.RawPatch(types.StrategicMergePatchType, w.Patch)
	switch w.Subresource {
	case "":
		return pods.PatchPod(ctx, pod, patch, options...)
	case resizeSubresource:
		return pods.PatchPodResource(ctx, pod, patch, options...)
	case statusSubresource:
		return pods.PatchPodStatus(ctx, pod, patch, options...)
	}
	return nil, fmt.Errorf("pods have no subresource %q to patch", w.Subresource)
}

// Preview returns a copy of pod with the patch applied, before admission has had its say. Send
// the patch rather than this pod where you can: writing a whole pod erases the fields that the
// Go types lack.
func (w *Write) Preview(pod *corev1.Pod) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errNilPod
	}
	if w == nil {
		return pod.DeepCopy(), nil
	}
	data, err := json.Marshal(pod)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, w.Patch, corev1.Pod{})
	}
	patched := &corev1.Pod{}
	if err == nil {
		err = json.Unmarshal(data, patched)
	}
	if err != nil {
		return nil, fmt.Errorf("applying the patch: %w", err)
	}
	return patched, nil
}

// Adopt returns the write that stamps a pod as being at target, and changes nothing else. It is
// nil for a pod that has a stamp already, or has ended.
func Adopt(pod *corev1.Pod, target *Target) (*Write, error) {
	stamp, err := target.stampFor(pod)
	if err != nil {
		return nil, err
	}
	_, stamped := pod.Annotations[target.keys.Stamp]
	if _, over := ended(pod); stamped || over {
		return nil, nil
	}
	var patch podPatch
	patch.annotate(target.keys.Stamp, stamp.Text)
	return patch.write(pod, "")
}

const (
	resizeSubresource = "resize"
	statusSubresource = "status"
)

// podPatch has the few fields that we ever write. A nil value in a map removes its key.
type podPatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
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
	Tolerations           []corev1.Toleration `json:"tolerations,omitempty"`
	ActiveDeadlineSeconds int64               `json:"activeDeadlineSeconds,omitempty"`
}

type containerPatch struct {
	Name      string                                    `json:"name"`
	Image     string                                    `json:"image,omitempty"`
	Resources map[string]map[corev1.ResourceName]string `json:"resources,omitempty"`
}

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

func (p *podPatch) addContainer(c container, patch containerPatch) {
	patch.Name = c.Name
	if spec := p.spec(); c.init {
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
	if p.Metadata.Annotations[key] = &text; text == "" {
		p.Metadata.Annotations[key] = nil
	}
}

func (p *podPatch) write(pod *corev1.Pod, subresource string) (*Write, error) {
	if pod.UID == "" || pod.ResourceVersion == "" {
		return nil, errors.New("the pod has no UID or no resourceVersion: pass one that was read from the API server")
	}
	p.Metadata.UID, p.Metadata.ResourceVersion = pod.UID, pod.ResourceVersion
	data, err := json.Marshal(p)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch: %w", err)
	}
	return &Write{Subresource: subresource, Patch: data}, nil
}
