package podadapter

import (
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrPodReplaced says that another pod has taken the name. Wrap it when a fresh read shows another
// UID, so that [IsPodReplaced] covers that case too.
var ErrPodReplaced = errors.New("the pod was replaced by another of the same name")

// IsPodReplaced reports whether a patch failed because its metadata.uid is not the UID of the pod
// that now has the name, or whether err wraps [ErrPodReplaced].
//
// A patch that also carries a resourceVersion gets a plain conflict instead. Only a fresh read
// tells that from any other conflict.
func IsPodReplaced(err error) bool {
	if errors.Is(err, ErrPodReplaced) {
		return true
	}
	details, ok := detailsOf(err, metav1.StatusReasonInvalid)
	return ok && isPod(details) && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Field == "metadata.uid"
	})
}

// IsPodMissing reports whether the server, or a cache, said that the pod does not exist. It is
// false for any other 404: a missing endpoint, another kind of object, or a proxy's error page.
func IsPodMissing(err error) bool {
	details, ok := detailsOf(err, metav1.StatusReasonNotFound)
	return ok && isPod(details) && details.Name != ""
}

// IsResizeUnsupported reports whether an error from PatchPodResource means that the server has no
// pods/resize endpoint. It is false when the endpoint exists and refuses the resize.
func IsResizeUnsupported(err error) bool {
	details, ok := detailsOf(err, metav1.StatusReasonNotFound)
	return ok && details.Name == "" && details.Kind == ""
}

// IsRefused reports whether the server found the change invalid (422), as for an immutable field,
// a new QoS class or a bad value. Sending it again will not help.
//
// It is false for a replaced pod, and for a 403 from RBAC, quota or admission, which may pass
// later. It does not say that a new pod would be accepted with the change.
func IsRefused(err error) bool {
	_, ok := detailsOf(err, metav1.StatusReasonInvalid)
	return ok && !IsPodReplaced(err)
}

// detailsOf returns the details of an API server's answer that has the given reason.
func detailsOf(err error, reason metav1.StatusReason) (metav1.StatusDetails, bool) {
	var answer apierrors.APIStatus
	// For a body that is not a Status, client-go makes one up from the request, pod name included.
	if !errors.As(err, &answer) || apierrors.IsUnexpectedServerError(err) {
		return metav1.StatusDetails{}, false
	}
	status := answer.Status()
	if status.Details == nil {
		return metav1.StatusDetails{}, status.Reason == reason
	}
	return *status.Details, status.Reason == reason
}

// isPod accepts every spelling: "pods" from storage, "Pod" from validation, "pod" from a lister.
func isPod(details metav1.StatusDetails) bool {
	return details.Group == "" && (details.Kind == "pods" || strings.EqualFold(details.Kind, "pod"))
}
