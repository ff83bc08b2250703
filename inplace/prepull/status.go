package prepull

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
)

// statusOf reads the outcome of r from its pulling pod.
func (r *request) statusOf(pod *corev1.Pod) inplace.Status {
	var missing []string
	for i, image := range r.images {
		switch status := podview.StatusOf(pod, containerName(i)); {
		case podview.CannotPull(status):
			waiting := status.State.Waiting
			return stalled(inplace.ReasonImagePullFailed, "image %s: %s: %s", image.name, waiting.Reason, waiting.Message)
		case podview.CannotStart(status):
			// That comes after the pull, and may leave imageID empty.
		case status.ImageID == "":
			missing = append(missing, image.name)
		}
	}
	images, reason := strings.Join(missing, ", "), cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	switch {
	case len(missing) == 0:
		return inplace.Status{Phase: inplace.Done}
	case !podview.HasFinished(pod):
		return pulling("pod " + pod.Name + " waits for " + images)
	case strings.HasPrefix(reason, "OutOf"), reason == "Evicted", reason == "Preempting":
		return stalled(inplace.ReasonNoRoomToPull, "node %s has no room for a pod to pull %s: %s: %s", pod.Spec.NodeName, images, reason, pod.Status.Message)
	}
	return stalled(inplace.ReasonImagePullFailed, "the pulling pod ended without %s: %s: %s", images, reason, pod.Status.Message)
}

// isOverQuota goes by the message: a quota's refusal has no cause of its own.
func isOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

func pulling(message string) inplace.Status {
	return inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPulling, Message: message}
}

func stalled(reason inplace.Reason, format string, args ...any) inplace.Status {
	return inplace.Status{Phase: inplace.Stalled, Reason: reason, Message: strings.TrimSuffix(fmt.Sprintf(format, args...), ": ")}
}
