package api

import (
	"fmt"
	"strings"
	"time"
)

// A Phase is where a pod stands in its update.
type Phase string

// A Reason is a stable code for why a field has its effect, or a pod its phase. Later releases
// may add codes. docs/reasons.md says what to do about each.
type Reason string

// Status says where a pod stands, and why.
type Status struct {
	Phase Phase `json:"phase"`
	// Reason is empty for Done.
	Reason Reason `json:"reason,omitempty"`
	// Message is for people. It has the kubelet's or the server's own words where there are any.
	Message string `json:"message,omitempty"`
	// Since is, by a controller's clock, when the wait began, the deadline passed or the server
	// refused. For a failure that the kubelet reports, it is the time of the write that led to
	// it. It is zero where the pod holds no record, as for a verdict from the templates alone.
	Since time.Time `json:"since"`
	// RequeueAfter is when to look again if the pod does not change before. Zero means never.
	RequeueAfter time.Duration `json:"-"`
}

func (s Status) String() string {
	if s.Reason == "" {
		return string(s.Phase)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", s.Phase, s.Reason, s.Message), ": ")
}
