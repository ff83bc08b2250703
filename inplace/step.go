package inplace

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/record"
)

// A Step is the next thing to do for a pod.
type Step struct {
	Result
	// Write is nil if there is nothing to send until the pod changes or RequeueAfter passes.
	Write *Write

	// update made this step, and is not changed afterwards.
	update *update
	// sent is what Write changes of the target's values. It is nil for our own bookkeeping.
	sent *podPatch
	// last says that this write ends the pass, with cause as its error.
	last  bool
	cause error
	// pull has images to ask the Puller for, and release says to end its earlier work first.
	pull    map[string]string
	release bool
}

// NextStep chooses the next write that brings pod closer to target, and does no I/O. It is for
// callers that plan first and write later; others use an [Updater].
//
// Send the write, and call NextStep again when the pod has changed. All state is on the pod,
// so the steps may be spread over any number of passes and processes.
func NextStep(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (Step, error) {
	if target != nil && target.options.PrePull {
		return Step{}, errNoPuller
	}
	return nextStep(pod, target, cluster, now, false)
}

func nextStep(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time, hold bool) (Step, error) {
	stamp, err := target.stampFor(pod)
	if err != nil {
		return Step{}, err
	}
	if status, ok := ended(pod); ok {
		progress, err := record.ReadProgress(pod.Annotations, target.keys.Progress)
		return Step{Result: Result{Status: status, Pod: pod}, release: err == nil && progress.Pull != nil}, nil
	}
	if settled(pod, target, stamp) {
		return Step{Result: Result{Status: Status{Phase: Done}, Plan: upToDate(), Pod: pod}}, nil
	}
	u, err := newUpdate(pod, target, cluster, now)
	if err != nil {
		return Step{}, err
	}
	u.hold = hold
	return u.next()
}

// settled is the quick test that nearly every reconcile ends with. Where it says no, the long
// way has the last word.
func settled(pod *corev1.Pod, target *Target, stamp *record.Encoded) bool {
	if pod.Annotations[target.keys.Stamp] != stamp.Text || len(gatesToOpen(pod, target.options.Gate)) > 0 {
		return false
	}
	for key := range target.options.Labels {
		if !sameEntry(pod.Labels, target.options.Labels, key) {
			return false
		}
	}
	text, updated := pod.Annotations[target.keys.Progress]
	if !updated {
		return true
	}
	for c := range containers(&pod.Spec) {
		if !c.runsOnce() && statusOf(pod, c.Name).State.Running == nil {
			return false
		}
	}
	return record.IsDone(text)
}

// endingWith makes the step's write, if it has one, the last before cause is returned.
func (s Step) endingWith(cause, err error) (Step, error) {
	if err != nil || s.Write == nil {
		return s, errors.Join(cause, err)
	}
	s.last, s.cause = true, cause
	return s, nil
}

// After takes the outcome of sending s.Write, and returns the step that follows. Through it, a
// refusal becomes a verdict, is recorded on the pod and reopens the gate. An error that says
// nothing about the change, such as a conflict, is returned as it is.
//
// Calling it is optional, except after a dry run. Without it, a refused write is offered again.
func (s Step) After(answer *corev1.Pod, err error) (Step, error) {
	u, stop := s.update, Step{Result: s.Result}
	switch {
	case s.Write == nil || u == nil:
		return stop, errors.New("the step has no write")
	case err == nil && answer == nil:
		return stop, errors.New("a write that succeeded needs the server's answer")
	case s.last && err == nil:
		stop.Pod = answer
		return stop, s.cause
	case s.last:
		return stop, errors.Join(s.cause, err)
	case s.sent != nil:
		return s.afterChange(answer, err)
	case err != nil:
		return stop, err
	}
	return nextStep(answer, u.target, u.cluster, u.now, u.hold)
}
