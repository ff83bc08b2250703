package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// pulls is what is known of the pods that pull images ahead of an update.
type pulls struct {
	// any says that there may be some, and seen names those listed last.
	any  bool
	seen []string
	// orphans may stay until their owner goes. See pullRace.
	orphans []string
	// releaseBroken makes every Release fail.
	releaseBroken bool
}

var errRelease = errors.New("the pulling pods cannot be removed")

type faultyPuller struct {
	inplace.Puller
	w *world
}

func (p faultyPuller) Release(ctx context.Context, pod *corev1.Pod) error {
	if !p.w.pulls.releaseBroken {
		return p.Puller.Release(ctx, pod)
	}
	if n := len(p.w.calls); n > 0 {
		p.w.calls[n-1].pull.unreleased = true
	}
	return errRelease
}

// checkServesUnreleased is for a Puller whose Release goes on failing, which must not keep the gate closed.
func (w *world) checkServesUnreleased() {
	for range patience {
		w.finishWork()
		pod := w.read()
		if !w.gated || w.anyDown() || w.statusIsFrozen() || w.restartIsDeferred() || w.err != nil || condition.IsTrue(pod, inplace.DefaultGate) {
			return
		}
		w.reconcileAll()
		if w.settle(); w.read().ResourceVersion == pod.ResourceVersion {
			w.pass(time.Minute)
		}
	}
	w.failf("check 3: every container runs, but the gate stays closed while Release fails")
}

// A pullRace follows one call through the only race that can leave a pulling pod behind. No
// precondition ties the making of one pod to the version of another, so one controller can make
// it just as a second ends the pull. Whichever comes last removes it, unless that one fails first.
type pullRace struct {
	// overtaken says that the pod has been written to by another since this call last read it.
	overtaken bool
	// looked says that this call has listed the pulling pods, as it does to remove them.
	looked bool
	// owed has the pulling pods that only this call knows to remove.
	owed []string
	// unreleased says that its Release has failed.
	unreleased bool
}

// note is for a request that is about to be served.
func (p *pullRace) note(request fake.Request) {
	switch {
	case request.Verb == "get" && request.Name == podName:
		p.overtaken, p.looked = false, false
	case request.Verb == "list":
		p.looked = true
	}
}

// notePull is for a pulling pod that the innermost call makes or joins.
func (w *world) notePull(name string) {
	w.pulls.any = true
	w.pulls.orphans = slices.DeleteFunc(w.pulls.orphans, func(orphan string) bool { return orphan == name })
	for i, c := range w.calls {
		maker := i == len(w.calls)-1
		if maker && c.pull.overtaken || !maker && c.pull.looked {
			c.pull.owed = append(c.pull.owed, name)
		}
	}
}

// excuseLeaks is for a call that has ended.
func (w *world) excuseLeaks(c *call) {
	if c.err != nil || c.pull.unreleased {
		w.pulls.orphans = append(w.pulls.orphans, c.pull.owed...)
	}
	for _, waiting := range w.calls {
		waiting.pull.overtaken = waiting.pull.overtaken || c.result.Pod.ResourceVersion != c.pod.ResourceVersion
	}
}

func (w *world) pullingPods() []corev1.Pod {
	if !w.pulls.any {
		return nil
	}
	all, err := w.pods.List(w.ctx, metav1.ListOptions{LabelSelector: "podupdate.io/pull"})
	w.must(err)
	w.pulls.any = len(all.Items) > 0
	return all.Items
}

func (w *world) settlePulls() {
	// Those seen last may be gone, which the kubelet has to notice too.
	names := w.pulls.seen
	w.pulls.seen = nil
	for _, pod := range w.pullingPods() {
		w.pulls.seen = append(w.pulls.seen, pod.Name)
	}
	names = append(names, w.pulls.seen...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for again := true; again; {
			var err error
			again, err = w.cluster.Kubelet().Step(w.ctx, key(name), fake.Act, fake.Publish, fake.Observe)
			w.must(err)
		}
	}
}

// checkNoPullRemains passes over the pods that a cluster's garbage collector would remove.
func (w *world) checkNoPullRemains(pod *corev1.Pod) {
	for _, other := range w.pullingPods() {
		owned := slices.ContainsFunc(other.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == pod.UID })
		if owned && !slices.Contains(w.pulls.orphans, other.Name) {
			w.failf("check 3: the pulling pod %s is left behind", other.Name)
		}
	}
}
