package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

// A State is where a resize stands.
type State string

const (
	// Done means that the named containers run with the values, or that the pod has no node yet
	// and will start with them.
	Done State = "Done"
	// Waiting means that the resize has not been sent, and that a later call may send it.
	Waiting State = "Waiting"
	// InProgress means that the pod's spec has the values, and its status does not yet.
	InProgress State = "InProgress"
	// Deferred means that the node has no room at present. The kubelet keeps trying.
	Deferred State = "Deferred"
	// Infeasible means that the node can never fit the values. Ask for others.
	Infeasible State = "Infeasible"
	// Refused means that the resize cannot be made as it was asked for, or that the server did not take it.
	Refused State = "Refused"
	// Failing means that the kubelet has tried and failed, or that a container keeps failing to run.
	// The kubelet keeps trying.
	Failing State = "Failing"
)

// A Result says where a resize stands, and why.
type Result struct {
	// State is what a caller acts on.
	State State `json:"state"`
	// Status says the same in the terms of an update, and why. Its Phase is Done, Ended for a pod that has ended,
	// Stalled for a resize that is Infeasible, Refused, Failing or overdue, and else Waiting. Its Since is when
	// the pod was last resized, or when the kubelet began to say what it says, whichever is later. That is zero
	// where the pod shows neither, and for the states Done, Waiting and Refused.
	inplace.Status
	// Plan has what was left to write when the call began. Its Restarts names the containers that
	// restart. A change with [inplace.ReasonStaleEnv] is an env var that keeps its old value, and one
	// with [inplace.ReasonQoSChanged] would move the pod's QoS class.
	Plan inplace.Plan `json:"plan"`
	// Pod is the argument itself, or the server's answer.
	Pod *corev1.Pod `json:"-"`
}

// String gives the state, the reason and the message as one line.
func (r Result) String() string {
	return inplace.Status{Phase: inplace.Phase(r.State), Reason: r.Reason, Message: r.Message}.String()
}

// in returns r in another state.
func (r Result) in(state State, why inplace.Status) Result {
	switch {
	case state == Done:
		why.Phase = inplace.Done
	case why.Phase == inplace.Ended:
	case state == Infeasible, state == Refused, state == Failing:
		why.Phase = inplace.Stalled
	case why.Phase != inplace.Stalled:
		why.Phase = inplace.Waiting
	}
	why.Since = time.Time{}
	r.State, r.Status = state, why
	return r
}
