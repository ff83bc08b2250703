package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func statusError(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message, Details: &metav1.StatusDetails{},
	}}
}

// errNoSuchPath has empty details, which is how clients tell it from a missing object.
func errNoSuchPath() error {
	return statusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

func errUnsupportedMedia(format string, args ...any) error {
	return statusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, fmt.Sprintf(format, args...))
}

func errInvalidOption(c *call, option, detail string) error {
	kind := schema.GroupKind{Group: metav1.GroupName, Kind: strings.ToUpper(c.Verb[:1]) + c.Verb[1:] + "Options"}
	return apierrors.NewInvalid(kind, "", field.ErrorList{field.Invalid(field.NewPath(option), c.query.Get(option), detail)})
}

func (c *call) notFound() error { return apierrors.NewNotFound(c.kind.resource(), c.Name) }

func (c *call) conflict(format string, args ...any) error {
	return apierrors.NewConflict(c.kind.resource(), c.Name, fmt.Errorf(format, args...))
}

func (c *call) invalid(problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(c.kind.GroupKind(), c.Name, problems)
}

// undecodable reports an object that does not fit its type, which is the patch's fault if one made it.
func (c *call) undecodable(err error) error {
	if c.Verb == verbPatch {
		return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), string(c.Body), err.Error())})
	}
	return apierrors.NewBadRequest(fmt.Sprintf("the body cannot be handled as a %s: %v", c.kind.Kind, err))
}

// statusOf gives any error the form in which it travels.
func statusOf(err error) metav1.Status {
	status := metav1.Status{Code: http.StatusInternalServerError, Message: err.Error()}
	var known apierrors.APIStatus
	if errors.As(err, &known) {
		status = known.Status()
	}
	if status.Code < http.StatusBadRequest || status.Code > 599 {
		status.Code = http.StatusInternalServerError
	}
	status.TypeMeta, status.Status = v1Type("Status"), metav1.StatusFailure
	return status
}

var errClosed = errors.New("the fake cluster is closed")
