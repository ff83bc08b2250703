package simulation

import (
	"cmp"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake"
)

// An event is something that happens. Its own seed makes its choices, so that it does much the
// same when the events before it are removed.
type event struct {
	kind kind
	seed uint64
}

type kind int

const (
	newTarget kind = iota
	rollBack
	reconcile
	reconcileWithFaults
	kubeletSteps
	timePasses
	containerCrashes
	othersWrite
	podIsReplaced
	serverChanges
	peerChanges
	kubeletPauses
	kubeletRestarts
	sandboxDies
	tagMoves
	releaseBreaks
	leaderChanges
	controllersWork
	imageBreaks
	imageIsMended
	imageIsPinned
	limitsRise
)

func generate(seed uint64) (setup, []event) {
	r := rand.New(rand.NewPCG(seed, 0))
	s, kinds := newSetup(r), []kind{
		newTarget, newTarget, newTarget, rollBack, reconcile, reconcile, reconcile, reconcile,
		reconcileWithFaults, reconcileWithFaults, reconcileWithFaults, reconcileWithFaults,
		kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, timePasses, timePasses,
		containerCrashes, pick(r, othersWrite, podIsReplaced),
	}
	s.waitsAt = pickPoints(rand.New(rand.NewPCG(seed, 1)))
	s.startsSlowly = s.version >= "1.35" && oneIn(rand.New(rand.NewPCG(seed, 2)), 2)
	s.checksummed = seed >= firstSettingsSeed
	if oneIn(r, 3) {
		kinds = append(kinds, serverChanges, serverChanges, serverChanges)
	}
	if s.budgeted {
		kinds = append(kinds, peerChanges, peerChanges, peerChanges)
	}
	if s.shared {
		kinds = append(kinds, reconcile, reconcile, reconcileWithFaults, reconcileWithFaults)
	}
	kinds = append(kinds, controllersWork, controllersWork, controllersWork)
	for _, more := range []struct {
		when  bool
		kinds []kind
	}{
		{s.pauses, []kind{kubeletPauses, kubeletPauses}},
		{s.shaky, []kind{kubeletRestarts, sandboxDies}},
		{s.tagsMove, []kind{tagMoves, tagMoves, rollBack}},
		{s.releaseFails, []kind{releaseBreaks, releaseBreaks}},
		{s.fastClock, []kind{leaderChanges}},
	} {
		if more.when {
			kinds = append(kinds, more.kinds...)
		}
	}
	var events []event
	for _, kind := range s.opening(r) {
		events = append(events, event{kind, r.Uint64()})
	}
	length := 6 + r.IntN(28)
	if len(events) > 1 && !oneIn(r, 3) {
		// Later targets would mostly sweep the emergency away.
		length = len(events) + r.IntN(5)
	}
	for len(events) < length {
		events = append(events, event{pick(r, kinds...), r.Uint64()})
	}
	return s, events
}

// opening leads some sequences straight to an emergency that chance would seldom bring about.
func (s setup) opening(r *rand.Rand) []kind {
	switch {
	case s.capped && oneIn(r, 4):
		return []kind{imageBreaks, controllersWork, pick(r, imageIsMended, controllersWork), limitsRise}
	case s.capped && oneIn(r, 6):
		return []kind{limitsRise, pick(r, containerCrashes, sandboxDies), reconcile}
	case s.tagsMove && oneIn(r, 3):
		return []kind{imageBreaks, controllersWork, tagMoves, rollBack}
	case s.pinned && oneIn(r, 3):
		return []kind{imageIsPinned, controllersWork, timePasses, controllersWork, imageIsPinned, controllersWork, rollBack}
	case (s.slowStops || s.slowPulls) && oneIn(r, 4):
		return []kind{newTarget, controllersWork, pick(r, newTarget, rollBack), reconcile, timePasses}
	}
	return []kind{newTarget}
}

// retarget changes only what the edit does.
func (w *world) retarget(edit func(*revision)) {
	v := w.last()
	edit(&v)
	w.revisions = append(w.revisions, v)
	w.logf("target %s", v)
}

func (w *world) happen(what kind, r *rand.Rand) {
	switch what {
	case newTarget:
		w.revisions = append(w.revisions, w.last().edited(r, w.setup))
		w.logf("target %s", w.last())
	case rollBack:
		w.revisions = append(w.revisions, w.revisions[max(0, len(w.revisions)-2-r.IntN(2))])
		w.logf("back to %s", w.last())
	case reconcile:
		w.reconcile(pick(r, w.owners()...))
	case reconcileWithFaults:
		w.reconcileWithFaults(r)
	case kubeletSteps:
		w.stepKubelet(r)
	case timePasses:
		w.pass(pick(r, time.Second, 3*time.Second, 6*time.Second, 6*time.Second, 40*time.Second, 11*time.Minute))
	case containerCrashes:
		name := pick(r, "a", "b")
		w.logf("crash %s: %v", name, w.crash(name))
	case othersWrite:
		w.logf("others write")
		_, err := w.pods.Patch(w.ctx, podName, types.StrategicMergePatchType, []byte(`{"metadata":{"labels":{"theirs":"1"},`+
			`"annotations":{"theirs":"1"}},"status":{"conditions":[{"type":"Theirs","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		w.must(err)
		w.history.touched = true
	case podIsReplaced:
		w.logf("the pod is replaced")
		w.must(w.pods.Delete(w.ctx, podName, *metav1.NewDeleteOptions(0)))
		w.createPod()
		// Until it notices, the kubelet runs containers of a pod that is gone.
		w.node.pausedUntil = time.Time{}
		w.move(fake.Observe)
	case serverChanges:
		// Admission sees typed pods, and so could undo only a part of a resize that has spec.resources in it.
		if w.refusal = newRefusal(r); w.whole != "" && w.refusal.part == theResources {
			w.refusal.part = theImages
		}
		w.logf("the server %s", w.refusal)
	case peerChanges:
		w.changePeer(r)
	case kubeletPauses:
		w.pauseKubelet(pick(r, 8*time.Second, longestPause))
	case kubeletRestarts:
		w.restartKubelet()
	case sandboxDies:
		w.caughtUp = false
		w.history.raise.crashed = true
		w.logf("kill the sandbox: %v", w.cluster.Kubelet().KillSandbox(key(podName)))
	case tagMoves:
		w.moveV1(pick(r, "1", "2", "moved", "moved again"))
	case releaseBreaks:
		w.logf("Release fails from now on")
		w.pulls.releaseBroken = true
	case leaderChanges:
		w.correctClock()
	case imageBreaks:
		w.retarget(func(v *revision) {
			if v.tags[0] = pick(r, "bad", "bad", "crash"); w.capped && oneIn(r, 3) {
				v.tags[0] = "hungry"
			}
		})
	case imageIsMended:
		w.retarget(func(v *revision) { v.tags[0] = pick(r, "v1", "v2") })
	case imageIsPinned:
		w.retarget(func(v *revision) {
			v.tags[0] = cmp.Or(map[string]string{"pin1": "pin2", "pin2": "pin1"}[v.tags[0]], pick(r, "pin1", "pin2", "pin2"))
		})
	case limitsRise:
		w.retarget(func(v *revision) {
			v.cpuLimit, v.memoryLimit = pick(r, "7", "8"), pick(r, "192Mi", "256Mi")
		})
	case controllersWork:
		// A second change to a restart that is under way takes several steps in the right order.
		for range 2 {
			w.reconcileAll()
			w.settle()
		}
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }
