package simulation

import (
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
)

func generate(seed uint64) (setup, []event) {
	r := rand.New(rand.NewPCG(seed, 0))
	s, kinds := newSetup(r), []kind{
		newTarget, newTarget, newTarget, rollBack, reconcile, reconcile, reconcile, reconcile,
		reconcileWithFaults, reconcileWithFaults, reconcileWithFaults, reconcileWithFaults,
		kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, timePasses, timePasses,
		containerCrashes, pick(r, othersWrite, podIsReplaced),
	}
	if oneIn(r, 3) {
		kinds = append(kinds, serverChanges, serverChanges, serverChanges)
	}
	if s.budgeted {
		kinds = append(kinds, peerChanges, peerChanges, peerChanges)
	}
	if s.shared {
		kinds = append(kinds, reconcile, reconcile, reconcileWithFaults, reconcileWithFaults)
	}
	events := []event{{newTarget, r.Uint64()}}
	for range 5 + r.IntN(30) {
		events = append(events, event{pick(r, kinds...), r.Uint64()})
	}
	return s, events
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
		w.move(fake.Observe)
	case serverChanges:
		w.refusal = newRefusal(r)
		w.logf("the server %s", w.refusal)
	case peerChanges:
		w.changePeer(r)
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }
