package resize

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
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
	// State is what a caller acts on. Reason and Message explain it.
	State State `json:"state"`
	// Reason is empty for Done.
	Reason inplace.Reason `json:"reason,omitempty"`
	// Message is for people. It has the kubelet's or the server's own words where there are any.
	Message string `json:"message,omitempty"`
	// Since is when the pod was last resized, or when the kubelet began to say what it says, whichever is
	// later. It is zero where the pod shows neither, and for Done, Waiting and Refused.
	Since time.Time `json:"since"`
	// RequeueAfter is when to look again if the pod does not change before. Zero means never.
	RequeueAfter time.Duration `json:"-"`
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
func (r Result) in(state State, why outcome.Status) Result {
	return Result{State: state, Reason: inplace.Reason(why.Reason), Message: why.Message, RequeueAfter: why.RequeueAfter, Plan: r.Plan, Pod: r.Pod}
}

func exportPlan(p plan.Plan) inplace.Plan {
	public := inplace.Plan{Verdict: inplace.Verdict(p.Verdict), Restarts: append([]string{}, p.Restarts...), Changes: []inplace.Change{}}
	for _, c := range p.Changes {
		public.Changes = append(public.Changes, inplace.Change{Path: c.Path, Effect: inplace.Effect(c.Effect), Reason: inplace.Reason(c.Reason), Message: c.Message})
	}
	for _, n := range p.Notes {
		public.Notes = append(public.Notes, inplace.Note{Path: n.Path, Code: inplace.NoteCode(n.Code), Message: n.Message})
	}
	return public
}
