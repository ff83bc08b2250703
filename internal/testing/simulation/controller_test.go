package simulation

import (
	"errors"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// A call is one pass of a controller over the pod.
type call struct {
	owner    owner
	pod      *corev1.Pod
	revision revision
	hold     bool
	// faults decides what befalls each request. It is nil for a call that nothing disturbs.
	faults *rand.Rand

	// sending says that a request is the controller's own, and not that of something that it races with.
	sending bool
	// crashed, raced and refused say what has befallen it so far.
	crashed, raced, refused bool
	pull                    pullRace

	result inplace.Result
	err    error
}

// reconcile has a controller with the latest pod and target. Only a denial or the Puller may make it fail.
func (w *world) reconcile(o owner) *call {
	c := &call{owner: o, pod: w.read(), revision: w.last()}
	w.run(c)
	if denied := apierrors.IsForbidden(c.err) || apierrors.IsInternalError(c.err); (!denied || !c.refused) && !errors.Is(c.err, errRelease) {
		w.must(c.err)
	}
	return c
}

func (w *world) reconcileAll() (calls []*call) {
	for _, o := range w.owners() {
		calls = append(calls, w.reconcile(o))
	}
	return calls
}

// reconcileWithFaults has a controller with an old view or an old target, which crashes, loses
// replies, meets errors, and races with the kubelet and a second controller.
func (w *world) reconcileWithFaults(r *rand.Rand) {
	c := &call{owner: pick(r, w.owners()...), pod: w.read(), revision: w.last(), hold: oneIn(r, 10), faults: r}
	if oneIn(r, 2) {
		c.pod = w.olderVersion(r)
	}
	if oneIn(r, 6) {
		c.revision = w.revisions[max(0, len(w.revisions)-2)]
	}
	w.run(c)
}

func (w *world) olderVersion(r *rand.Rand) *corev1.Pod {
	return w.versions[max(0, len(w.versions)-1-r.IntN(4))]
}

func (w *world) run(c *call) {
	if w.budgeted {
		c.pod = w.refresh(c.pod, c.faults == nil)
	}
	target, before := w.target(c.revision, c.owner), w.read()
	// A caller learns of restarts from the plan, before anything is written.
	plan, err := w.updater.Plan(w.ctx, c.pod, target)
	w.must(err)
	for _, name := range plan.Restarts {
		w.named[name] = true
	}
	w.calls, c.sending = append(w.calls, c), true
	switch {
	case c.hold:
		c.result, c.err = w.updater.Hold(w.ctx, c.pod, target)
	case w.budgeted:
		c.result, c.err = w.rollout.budget.Reconcile(w.ctx, w.updater, c.pod, target)
	default:
		c.result, c.err = w.updater.Reconcile(w.ctx, c.pod, target)
	}
	w.calls = w.calls[:len(w.calls)-1]
	w.logf("reconcile version %s to %s, hold %t: %s, error %v", c.pod.ResourceVersion, c.revision.partOf(c.owner), c.hold, told(c.result), c.err)
	w.remember(c.result.Pod)
	w.excuseLeaks(c)
	w.checkCall(c, before)
	w.checkPauses(c, before)
	w.resume(c)
}

// intercept hands a controller's request to its faults.
func (w *world) intercept(request fake.Request) error {
	if len(w.calls) == 0 {
		return nil
	}
	c := w.calls[len(w.calls)-1]
	if !c.sending || c.faults == nil {
		return nil
	}
	c.sending = false
	err := w.befall(c, request)
	c.sending = true
	c.pull.note(request)
	return err
}

func (w *world) befall(c *call, request fake.Request) error {
	if c.crashed {
		return errors.New("the controller has crashed")
	}
	if w.wouldHideADrop(c, request) {
		return nil
	}
	switch r := c.faults; r.IntN(11) {
	case 0, 1:
		w.logf("  crashes after the next request")
		c.crashed = true
		return fake.ErrLostReply
	case 2:
		if request.IsWrite() {
			w.logf("  loses the next reply")
			return fake.ErrLostReply
		}
	case 3, 4, 5:
		w.logf("  meanwhile:")
		c.raced = true
		w.happen(pick(r, reconcile, reconcile, reconcile, kubeletSteps, kubeletSteps, kubeletSteps, containerCrashes, podIsReplaced), r)
		w.logf("  resumes")
	case 6:
		return pick(r, forbids, breaks).err()
	}
	return nil
}
