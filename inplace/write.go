package inplace

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/podview"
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
	body := client.RawPatch(types.StrategicMergePatchType, w.Patch)
	switch w.Subresource {
	case "":
		return pods.PatchPod(ctx, pod, body, options...)
	case patch.Resize:
		return pods.PatchPodResource(ctx, pod, body, options...)
	case patch.Status:
		return pods.PatchPodStatus(ctx, pod, body, options...)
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
	t := target.internal()
	stamp, err := t.StampFor(pod)
	if err != nil || t.IsStamped(pod) || podview.HasEnded(pod) {
		return nil, err
	}
	body, err := patch.Annotations(pod, map[string]string{t.Keys.Stamp: stamp.Text})
	if err != nil {
		return nil, err
	}
	return &Write{Patch: body}, nil
}
