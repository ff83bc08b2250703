package patch

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/sequence"
	"github.com/podupdate/podupdate/podadapter"
)

// Judge says what the server's answer to a resize or a commit means. The rejection is nil if the
// write was taken whole. An error that says nothing about the change is returned as it is.
func Judge(s *sequence.State, r *Request, answer *corev1.Pod, sendErr error) (*sequence.Rejection, error) {
	var rejection sequence.Rejection
	if sendErr != nil {
		if rejection.Reason, rejection.Message = classify(sendErr, r, s); rejection.Reason == "" {
			return nil, sendErr
		}
	} else if paths := dropped(s, r, answer); len(paths) > 0 {
		rejection = sequence.Dropped(paths)
	} else {
		return nil, nil
	}
	rejection.Resize = r.resizes()
	if rejection.Reason == reason.WriteDenied {
		rejection.Err = sendErr
	}
	return &rejection, nil
}

// Refuses reports whether an error says that the server will not take the request.
func Refuses(s *sequence.State, r *Request, sendErr error) bool {
	why, _ := classify(sendErr, r, s)
	return why != ""
}

// classify returns no reason for an error that says nothing about the change.
func classify(err error, r *Request, s *sequence.State) (api.Reason, string) {
	var api apierrors.APIStatus
	if !errors.As(err, &api) || podadapter.IsPodReplaced(err) || podadapter.IsPodMissing(err) {
		return "", ""
	}
	status, overdue := api.Status(), s.HasTriedLong(r.resizes())
	switch {
	case r.Subresource == Resize && podadapter.IsResizeUnsupported(err):
		return reason.RefusedInPlace, outcome.Sentence("the server has no pods/resize", status.Message)
	case apierrors.HasStatusCause(err, "NodeCapacity"), apierrors.HasStatusCause(err, "UnsupportedPlatform"):
		return reason.ResizeInfeasible, status.Message
	case r.resizes() && serverForbids(status, `[a-z ]*requires features `):
		return reason.RefusedInPlace, status.Message
	case r.resizes() && !overdue && serverForbids(status, `not yet ready to handle request|node "[^"]*" not found`):
		// The server's cache of nodes is behind. That reopens the gate only if it goes on.
		return "", ""
	case apierrors.IsInvalid(err) && onlyInPlace(status, s.Work.PodLevelFitsNewPod()):
		return reason.RefusedInPlace, status.Message
	case apierrors.IsInvalid(err):
		return reason.Invalid, status.Message
	case status.Code == http.StatusForbidden, status.Code == http.StatusBadRequest:
		// A webhook that denies gives 400 by default.
		return reason.WriteDenied, status.Message
	case status.Code == http.StatusInternalServerError && strings.Contains(status.Message, "webhook"):
		// A webhook that is down gives 500.
		return reason.WriteDenied, status.Message
	case overdue && (status.Code >= http.StatusInternalServerError || status.Code == http.StatusTooManyRequests):
		// An overload or a fault of storage may pass, so it reopens the gate only if it goes on.
		return reason.WriteDenied, status.Message
	}
	return "", ""
}

// serverForbids reports whether a 403 begins its reason with these words. A webhook's or a policy's
// begins with its name.
func serverForbids(status metav1.Status, words string) bool {
	return status.Code == http.StatusForbidden && regexp.MustCompile(`^pods "[^"]*" is forbidden: (`+words+`)`).MatchString(status.Message)
}

// onlyInPlace reports whether every cause of a 422 is one that a new pod would not meet. The
// server has no code for that, so this goes by its words; a cause that it does not know stalls
// the update rather than costing the pod. podLevelFits says that a new pod's containers would fit its
// spec.resources.
func onlyInPlace(status metav1.Status, podLevelFits bool) bool {
	// A webhook's words are its author's, and so are the values that the server quotes.
	if status.Details == nil || len(status.Details.Causes) == 0 || strings.HasPrefix(status.Message, "admission webhook") {
		return false
	}
	values := regexp.MustCompile(`"(\\.|[^"\\])*"`)
	phrases := []string{
		"pod updates may not", "immutable", "are mutable", "qos", "cannot be resized", "cannot be removed",
		"cannot be decreased", "cannot be added", "without support for resize", "not allowed for non-sidecar",
		"existing toleration can not be modified", "previous value", "must not update from", "pod-level resources is forbidden",
	}
	if podLevelFits {
		phrases = append(phrases, "aggregate container requests", "equal to pod limits")
	}
	return !slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
		// An admission policy's cause has no field.
		message := strings.ToLower(values.ReplaceAllString(cause.Message, ""))
		return cause.Field == "" || !slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	})
}
