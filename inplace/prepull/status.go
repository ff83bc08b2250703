package prepull

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
)

// statusOf reads the outcome of r from its pulling pod.
func (r *request) statusOf(pod *corev1.Pod) inplace.Status {
	var missing []string
	for i, image := range r.images {
		var status corev1.ContainerStatus
		if j := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == containerName(i) }); j >= 0 {
			status = pod.Status.ContainerStatuses[j]
		}
		switch waiting := ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{}); waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError",
			"RegistryUnavailable", "SignatureValidationFailed":
			return stalled(inplace.ReasonImagePullFailed, "image %s: %s: %s", image.name, waiting.Reason, waiting.Message)
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			// These come after the pull, and may leave imageID empty.
		default:
			if status.ImageID == "" {
				missing = append(missing, image.name)
			}
		}
	}
	images, reason := strings.Join(missing, ", "), cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	switch {
	case len(missing) == 0:
		return inplace.Status{Phase: inplace.Done}
	case pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded:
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
