package podview

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
)

// Ended reports whether nothing on the pod will ever start again, and why.
func Ended(pod *corev1.Pod) (api.Status, bool) {
	ended := api.Status{Phase: outcome.Ended}
	switch {
	case pod.DeletionTimestamp != nil:
		ended.Reason, ended.Message = reason.PodTerminating, "the pod is being deleted"
	case pod.Status.Phase == corev1.PodSucceeded:
		ended.Reason, ended.Message = reason.PodSucceeded, "the pod has succeeded"
	case pod.Status.Phase == corev1.PodFailed:
		ended.Reason, ended.Message = reason.PodFailed, outcome.Sentence("the pod has failed", pod.Status.Message)
	default:
		return api.Status{}, false
	}
	return ended, true
}

// HasEnded is [Ended] without the cause.
func HasEnded(pod *corev1.Pod) bool {
	_, ended := Ended(pod)
	return ended
}

// HasFinished reports whether the pod's phase is Succeeded or Failed.
func HasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// CrashLoop is the kubelet's reason for a container that waits out its back-off.
const CrashLoop = "CrashLoopBackOff"

// WaitingReason is empty for a container that is not waiting.
func WaitingReason(status *corev1.ContainerStatus) string {
	if status.State.Waiting == nil {
		return ""
	}
	return status.State.Waiting.Reason
}

// CannotPull reports whether the container waits because the kubelet failed to get its image.
func CannotPull(status *corev1.ContainerStatus) bool {
	switch WaitingReason(status) {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError",
		"RegistryUnavailable", "SignatureValidationFailed":
		return true
	}
	return false
}

// FailsToPull reports whether the kubelet quotes this image as the one that it cannot get.
func FailsToPull(status *corev1.ContainerStatus, image string) bool {
	return CannotPull(status) && strings.Contains(status.State.Waiting.Message, strconv.Quote(image))
}

// CannotStart reports whether the kubelet has the container's image, but failed to start it.
func CannotStart(status *corev1.ContainerStatus) bool {
	switch WaitingReason(status) {
	case "RunContainerError", "CreateContainerError", "CreateContainerConfigError",
		"PreCreateHookError", "PreStartHookError", "PostStartHookError":
		return true
	}
	return false
}

// WhyDown returns the kubelet's words on a container that is not running, and a reason if they
// tell of a failure.
func WhyDown(status *corev1.ContainerStatus) (api.Reason, string) {
	if exited := status.State.Terminated; exited != nil {
		return reason.ContainerCrashed, describeExit(exited)
	}
	waiting := status.State.Waiting
	if waiting == nil {
		return "", ""
	}
	message := outcome.Sentence(waiting.Reason, waiting.Message)
	switch {
	case CannotPull(status):
		return reason.ImagePullFailed, message
	case CannotStart(status), waiting.Reason == CrashLoop:
		if exited := status.LastTerminationState.Terminated; exited != nil {
			message += "; it last " + describeExit(exited)
		}
		return reason.ContainerCrashed, message
	}
	return "", message
}

func describeExit(exited *corev1.ContainerStateTerminated) string {
	return outcome.Sentence(fmt.Sprintf("exited with code %d (%s)", exited.ExitCode, exited.Reason), exited.Message)
}
