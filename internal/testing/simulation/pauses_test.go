package simulation

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

// pickPoints gives one sequence in six some pauses.
func pickPoints(r *rand.Rand) []inplace.PausePoint {
	if !oneIn(r, 6) {
		return nil
	}
	all := []inplace.PausePoint{inplace.PauseBeforeDrain, inplace.PauseBeforeRestart, inplace.PauseBeforeOpen}
	return pick(r, all, all, all[:1], all[1:2], all[2:])
}

// A leave is a controller's word that an update may go past a point.
type leave struct {
	target *inplace.Target
	point  inplace.PausePoint
}

type pauseHistory struct {
	// given has every leave that was sent since its owner was last done, whether it landed or not.
	given []leave
	// standing has those that have landed, with nothing since that could have called the update off.
	standing []leave
	// accepted has the ID of each container that a controller has let serve.
	accepted []string
}

// resume answers a pause, under the call's faults. Until those stop, some pauses are left to last.
func (w *world) resume(c *call) {
	pause, h := c.result.Pause, &w.history.pause
	if pause == nil || c.err != nil || !w.finishing && w.serial(c.result.Pod)%3 == 0 {
		return
	}
	given := leave{w.target(c.revision, c.owner), pause.Point}
	h.given = append(h.given, given)
	if pause.Point == inplace.PauseBeforeOpen {
		w.accept(c.result.Pod, w.containersOf(c.owner))
	}
	w.calls = append(w.calls, c)
	var pod *corev1.Pod
	pod, c.err = w.updater.Resume(w.ctx, c.result.Pod, given.target, pause.Point)
	w.calls = w.calls[:len(w.calls)-1]
	w.logf("resume at %s: error %v", pause.Point, c.err)
	if w.remember(pod); c.err == nil && c.faults == nil && pause.Point != inplace.PauseBeforeOpen {
		h.standing = append(h.standing, given)
	}
}

func (w *world) accept(pod *corev1.Pod, names []string) {
	for _, name := range names {
		if h, id := &w.history.pause, statusOf(pod, name).ContainerID; !slices.Contains(h.accepted, id) {
			h.accepted = append(h.accepted, id)
		}
	}
}

// checkRestartWasLet is for a write that the server is about to take.
func (w *world) checkRestartWasLet(pod, old *corev1.Pod) {
	newImage := func(name string) bool { return specOf(pod, name).Image != specOf(old, name).Image }
	if len(w.calls) == 0 || !slices.ContainsFunc(w.containers(), newImage) {
		return
	}
	c := w.calls[len(w.calls)-1]
	for _, point := range w.waitsAt {
		if point != inplace.PauseBeforeOpen && !slices.Contains(w.history.pause.given, leave{w.target(c.revision, c.owner), point}) {
			w.failf("check 7: an image was written before the controller resumed at %s", point)
		}
	}
}

// checkPauses is for a call that has ended, and that began when the server had the version before.
func (w *world) checkPauses(c *call, before *corev1.Pod) {
	if len(w.waitsAt) == 0 {
		return
	}
	h, target, result := &w.history.pause, w.target(c.revision, c.owner), c.result
	goesOn := c.faults == nil && c.err == nil && !c.refused && result.Plan.Verdict == inplace.InPlace &&
		result.Phase == inplace.Waiting && result.Reason != inplace.ReasonHeld && len(result.Plan.Restarts) > 0
	// A controller that is in the middle of a call may have written for a target of its own.
	contested := slices.ContainsFunc(w.calls, func(other *call) bool { return other.owner == c.owner && other.revision != c.revision })
	h.standing = slices.DeleteFunc(h.standing, func(l leave) bool { return !goesOn || contested || l.target != target })
	if pause := result.Pause; pause != nil && c.err == nil {
		if slices.Contains(h.standing, leave{target, pause.Point}) {
			w.failf("check 7: the update waits at %s again", pause.Point)
		}
		if w.gated && pause.Point != inplace.PauseBeforeDrain && !gateIsClosed(result.Pod) {
			w.failf("check 7: the update waits at %s with the gate open", pause.Point)
		}
	} else if result.Reason == inplace.ReasonPaused && c.err == nil {
		w.failf("check 7: the result is paused, but does not say where")
	}

	after := w.read()
	if c.err == nil && result.Phase == inplace.Done && len(w.calls) == 0 && result.Pod.ResourceVersion == after.ResourceVersion {
		h.given = slices.DeleteFunc(h.given, func(l leave) bool { return l.target == target })
	}
	if w.gated && slices.Contains(w.waitsAt, inplace.PauseBeforeOpen) && !c.raced && gateIsClosed(before) && !gateIsClosed(after) {
		w.checkOpeningWasLet(before)
	}
}

// checkOpeningWasLet looks for a container that runs in place of one which an update has stopped.
func (w *world) checkOpeningWasLet(pod *corev1.Pod) {
	for _, name := range w.containers() {
		status := statusOf(pod, name)
		last := status.LastTerminationState.Terminated
		if last != nil && w.stoppedByPlan(w.started[last.ContainerID]) && !slices.Contains(w.history.pause.accepted, status.ContainerID) {
			w.failf("check 7: the gate opened on a new %s before the controller resumed", name)
		}
	}
}
