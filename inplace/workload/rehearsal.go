package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/podadapter"
)

// A rehearser keeps a write that should restart nothing from doing so. A webhook that is newer than a pod
// rewrites its images at the first write, even one of a label, and only a dry run tells beforehand.
type rehearser struct{ podadapter.AdapterWithPatch }

// PatchPod fails with a [rewriteError] in place of such a write.
func (r rehearser) PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, options ...client.PatchOption) (*corev1.Pod, error) {
	if !inplace.Unavailable(pod) && !slices.Contains(options, client.PatchOption(client.DryRunAll)) && !setsImage(pod, patch) {
		answer, err := r.AdapterWithPatch.PatchPod(ctx, pod, patch, append(slices.Clip(options), client.DryRunAll)...)
		if err != nil {
			return nil, err
		}
		for c := range podview.Containers(&pod.Spec) {
			if got, found := podview.Find(&answer.Spec, c.Name); found && got.Image != c.Image && !c.RunsOnce() {
				return nil, &rewriteError{container: c.Name, image: got.Image}
			}
		}
	}
	return r.AdapterWithPatch.PatchPod(ctx, pod, patch, options...)
}

// setsImage reports whether the patch is meant to restart a container, for which the pod has its place.
func setsImage(pod *corev1.Pod, patch client.Patch) bool {
	var body struct{ Spec corev1.PodSpec }
	if data, err := patch.Data(pod); err != nil || json.Unmarshal(data, &body) != nil {
		return false
	}
	for c := range podview.Containers(&body.Spec) {
		if live, found := podview.Find(&pod.Spec, c.Name); found && c.Image != "" && !live.RunsOnce() {
			return true
		}
	}
	return false
}

type rewriteError struct{ container, image string }

func (e *rewriteError) Error() string {
	return fmt.Sprintf("admission would give container %s the image %s at any write, and so restart it while the pod serves; "+
		"replace the pod, or have the webhook act on creation only", e.container, e.image)
}

func (e *rewriteError) status(phase inplace.Phase) inplace.Status {
	return inplace.Status{Phase: phase, Reason: ReasonImageRewritten, Message: e.Error()}
}
