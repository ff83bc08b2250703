package condition

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// statusPatch is the body of every request.
type statusPatch[E setEntry | deleteEntry] struct {
	metav1.TypeMeta
	Metadata patchMetadata `json:"metadata"`
	Status   struct {
		// Without omitempty, no entries would be null, which wipes every condition.
		Conditions []E `json:"conditions,omitempty"`
	} `json:"status"`
}

type patchMetadata struct {
	Name            string    `json:"name,omitempty"`
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion,omitempty"`
}

// setEntry spells out an empty reason and message, since the server keeps what a patch omits.
type setEntry struct {
	corev1.PodCondition
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type deleteEntry struct {
	Type      corev1.PodConditionType `json:"type"`
	Directive string                  `json:"$patch"`
}

func newPatch[E setEntry | deleteEntry](pod *corev1.Pod, lock bool, entries ...E) *statusPatch[E] {
	patch := &statusPatch[E]{Metadata: patchMetadata{UID: pod.UID}}
	if lock {
		patch.Metadata.ResourceVersion = pod.ResourceVersion
	}
	patch.Status.Conditions = entries
	return patch
}

// Type implements client.Patch. Only an apply names its kind.
func (p *statusPatch[E]) Type() types.PatchType {
	if p.Kind != "" {
		return types.ApplyPatchType
	}
	return types.StrategicMergePatchType
}

// Data implements client.Patch.
func (p *statusPatch[E]) Data(client.Object) ([]byte, error) { return json.Marshal(p) }

func (w *Writer) setPatch(pod *corev1.Pod, condition corev1.PodCondition) *statusPatch[setEntry] {
	return newPatch(pod, w.options.Lock, setEntry{PodCondition: condition, Reason: condition.Reason, Message: condition.Message})
}

func (w *Writer) merge(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) (*corev1.Pod, error) {
	return w.pods.PatchPodStatus(ctx, pod, w.setPatch(pod, condition), client.FieldOwner(w.options.FieldManager))
}

func (w *Writer) apply(ctx context.Context, pod *corev1.Pod, condition corev1.PodCondition) (*corev1.Pod, error) {
	patch := w.setPatch(pod, condition)
	patch.APIVersion, patch.Kind, patch.Metadata.Name = "v1", "Pod", pod.Name
	return w.pods.PatchPodStatus(ctx, pod, patch, managerFor(w.options.FieldManager, condition.Type), client.ForceOwnership)
}

func (w *Writer) remove(ctx context.Context, pod *corev1.Pod, conditionType corev1.PodConditionType) (*corev1.Pod, error) {
	if len(pod.Status.Conditions) == 0 {
		// Where there is no list to delete from, a 1.25 server stores the directive as an empty
		// condition. But pod may be stale.
		live, err := w.live(ctx, pod, w.options.Lock)
		if err != nil || Get(live, conditionType) == nil {
			return live, err
		}
	}
	patch := newPatch(pod, w.options.Lock, deleteEntry{Type: conditionType, Directive: "delete"})
	return w.pods.PatchPodStatus(ctx, pod, patch, client.FieldOwner(w.options.FieldManager))
}

// live returns the server's version of pod, by an empty patch. Unlike a read, that checks the UID,
// passes by any cache and needs no other permission.
func (w *Writer) live(ctx context.Context, pod *corev1.Pod, lock bool) (*corev1.Pod, error) {
	return w.pods.PatchPodStatus(ctx, pod, newPatch[deleteEntry](pod, lock), client.FieldOwner(w.options.FieldManager))
}

// managerFor gives each type a manager of its own. A type can be longer than a manager's name may
// be, so a long name ends in a digest.
func managerFor(manager string, conditionType corev1.PodConditionType) client.FieldOwner {
	name := manager + "/" + string(conditionType)
	if len(name) > metav1validation.FieldManagerMaxLength {
		sum := sha256.Sum256([]byte(name))
		digest := fmt.Sprintf("-%x", sum[:8])
		name = strings.ToValidUTF8(name[:metav1validation.FieldManagerMaxLength-len(digest)], "") + digest
	}
	return client.FieldOwner(name)
}
