package inplace

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/patch"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/sequence"
)

// A Step is the next thing to do for a pod.
type Step struct {
	Result
	// Write is nil if there is nothing to send until the pod changes or RequeueAfter passes.
	Write *Write

	// These made the step. They are nil for a pod that is settled or has ended.
	state   *sequence.State
	action  *sequence.Action
	request *patch.Request
	// release says to end the Puller's work first.
	release bool
	// again makes the step anew if it follows from the answer to a write.
	again func(sequence.Input) (Step, error)
}

// NextStep chooses the next write that brings pod closer to target, and does no I/O. It is for
// callers that plan first and write later; others use [Updater.Reconcile]. [Updater.NextStep] also
// looks up the kubelet's version.
//
// Send the write, and call NextStep again when the pod has changed. All state is on the pod,
// so the steps may be spread over any number of passes and processes.
func NextStep(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (Step, error) {
	if target.prePulls() {
		return Step{}, errNoPuller
	}
	return decide(sequence.Input{Pod: pod, Target: target.internal(), Cluster: kuberules.Cluster{Cluster: cluster}, Now: now})
}

// decide takes a pod through the engine once: observe and plan, choose an action, spell its patch.
func decide(in sequence.Input) (Step, error) {
	stamp, err := in.Target.StampToPlan(in.Pod)
	if err != nil {
		return Step{}, err
	}
	if status, ended := podview.Ended(in.Pod); ended {
		return Step{Result: Result{Status: status, Pod: in.Pod}, release: sequence.LeavesPull(in)}, nil
	}
	if sequence.IsSettled(in.Pod, in.Target, stamp) {
		return Step{Result: Result{Status: Status{Phase: Done}, Plan: plan.UpToDate(), Pod: in.Pod}}, nil
	}
	state, err := sequence.Assess(in)
	if err != nil {
		return Step{}, err
	}
	return stepFor(state, sequence.Next(state))
}

// stepFor returns an action's error at once if there is no write to make first.
func stepFor(state *sequence.State, action sequence.Action) (Step, error) {
	step := Step{
		Result: Result{Status: action.Status, Plan: action.Plan, Pod: state.Pod},
		state:  state, action: &action, release: action.EndsPull,
	}
	step.Pause = exportPause(sequence.PauseOf(state, &action))
	request, err := patch.For(state, &action)
	if request == nil {
		return step, errors.Join(action.Err, err)
	}
	step.Write, step.request = &Write{Subresource: request.Subresource, Patch: request.Body, DryRun: action.DryRun}, request
	return step, nil
}

// After takes the outcome of sending s.Write, and returns the step that follows. Through it, a
// refusal becomes a verdict, is recorded on the pod and reopens the gate. An error that says
// nothing about the change, such as a conflict, is returned as it is.
//
// Call it after an error or a dry run. Otherwise a refused write is offered again, and the update stands still.
func (s Step) After(answer *corev1.Pod, err error) (Step, error) {
	if s.Write == nil || s.request == nil {
		return Step{Result: s.Result}, errors.New("the step has no write")
	}
	again := func(in sequence.Input) (Step, error) { return s.after(in, answer, err) }
	next, nextErr := again(s.state.Input)
	next.again = again
	return next, nextErr
}

// after may be given more knowledge of the cluster than the step was made with.
func (s Step) after(in sequence.Input, answer *corev1.Pod, sendErr error) (Step, error) {
	stop := Step{Result: s.Result}
	switch changesValues := s.action.Kind == sequence.Resize || s.action.Kind == sequence.Commit; {
	case sendErr == nil && answer == nil:
		return stop, errors.New("a write that succeeded needs the server's answer")
	case sendErr == nil && s.lostRecord(answer):
		return s.saveThroughPod(answer)
	case s.action.Kind == sequence.Ask && patch.Refuses(s.state, s.request, sendErr):
		return stepFor(s.state, sequence.AfterRefusedQuestion(*s.action))
	case s.action.Last && sendErr == nil:
		stop.Pod = answer
		return stop, s.action.Err
	case s.action.Last:
		return stop, errors.Join(s.action.Err, sendErr)
	case !changesValues && sendErr != nil:
		return stop, sendErr
	case !changesValues:
		in.Pod = answer
		return decide(in)
	}

	rejection, err := patch.Judge(s.state, s.request, answer, sendErr)
	if err != nil {
		return stop, err
	}
	if sendErr == nil && !s.action.DryRun {
		in.Pod = answer
	}
	if rejection == nil && !s.action.DryRun {
		return decide(in)
	}
	state, err := sequence.Assess(in)
	switch {
	case err != nil:
		return stop, errors.Join(sendErr, err)
	case rejection != nil:
		return stepFor(state, sequence.AfterRejection(s.state, state, *rejection))
	}
	return stepFor(state, sequence.AfterDryRun(state))
}

// lostRecord reports whether a status patch has landed without its annotation. An API server keeps
// that, but controller-runtime's fake client does not.
func (s Step) lostRecord(answer *corev1.Pod) bool {
	key := s.state.Target.Keys.Progress
	return s.request.Subresource == patch.Status && answer.Annotations[key] == s.Pod.Annotations[key] && answer.Annotations[key] != s.action.Record.Encode()
}

func (s Step) saveThroughPod(answer *corev1.Pod) (Step, error) {
	body, err := patch.Annotations(answer, map[string]string{s.state.Target.Keys.Progress: s.action.Record.Encode()})
	if err != nil {
		return Step{Result: s.Result}, err
	}
	s.Pod, s.Write, s.request = answer, &Write{Patch: body}, &patch.Request{Body: body}
	return s, nil
}

// Restarts names the containers that s.Write itself restarts, in the pod's order. Plan.Restarts
// also has those of the writes still to come.
func (s Step) Restarts() []string {
	if s.Write == nil || s.action == nil {
		return nil
	}
	return s.action.Restarts()
}

// Changes returns those of Plan.Changes that s.Write itself makes. There are none for a dry run, or
// for a write that only keeps the record or the gate.
func (s Step) Changes() []Change {
	if s.Write == nil || s.action == nil {
		return nil
	}
	return s.action.Changes()
}

// WantsGeneration reports whether the step was made in a doubt that the pod's status.observedGeneration could
// resolve, and your Go types lack that field. Use [Step.WithGeneration] then. If you cannot, the step holds: it
// goes by the gate or by a timer. An [Updater] sees to this by itself.
func (s Step) WantsGeneration() bool {
	return s.state != nil && s.action.InDoubt && s.state.Facts.GenerationIsUnread()
}

// WithGeneration makes the step again, knowing the status.observedGeneration of that very version of the pod, or
// zero if it has none. [podadapter.ObservedGeneration] reads it.
func (s Step) WithGeneration(observed int64) (Step, error) {
	if !s.WantsGeneration() {
		return s, nil
	}
	in := s.state.Input
	in.Generation = ack.Reading{Observed: observed, Made: true}
	if s.again != nil {
		return s.again(in)
	}
	return decide(in)
}

func (s Step) pulls() bool { return s.action != nil && s.action.Kind == sequence.Pull }

// wants returns what the step would be better made knowing about the pod's node.
func (s Step) wants() plan.Wants {
	if s.state == nil {
		return plan.Wants{}
	}
	return s.state.Work.Wants
}
