package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/podupdate/podupdate/fake"
)

// truth returns the latest run of a container, which is zero if it has had none.
func (w *world) truth(name string) fake.Container {
	c, _ := w.cluster.Kubelet().Container(key(podName), name)
	return c
}

func (w *world) isDown(name string) bool { return !w.truth(name).Running }

func (w *world) isStopping(name string) bool { return w.truth(name).Stopping }

func (w *world) anyDown() bool { return slices.ContainsFunc(w.containers(), w.isDown) }

func (w *world) crash(name string) error {
	w.caughtUp = false
	return w.cluster.Kubelet().Crash(key(podName), name)
}

// move makes one move of the kubelet, and checks the restarts that it begins.
func (w *world) move(move fake.Move) bool {
	kubelet := w.cluster.Kubelet()
	moved, err := kubelet.Step(w.ctx, key(podName), move)
	if w.must(err); !moved {
		return false
	}
	if move == fake.Observe {
		// A kubelet works out the status of a new version before it acts on it.
		w.move(fake.Publish)
	}
	for _, e := range kubelet.TakeEvents() {
		if e.Pod.Name != podName {
			continue
		}
		w.logf("  kubelet: %s started=%t %s %s", e.Container, e.Started, e.Image, e.Cause)
		if c := w.truth(e.Container); e.Started {
			w.started[c.ID] = c
		}
		if e.Started && e.Container == w.reader {
			w.noteReaderStart(e.Cause)
		}
		w.checkEvent(e)
	}
	return true
}

// stepKubelet lets the kubelet fall behind in any of its three parts.
func (w *world) stepKubelet(r *rand.Rand) {
	if w.collect(); w.caughtUp || oneIn(r, 4) {
		w.settle()
		return
	}
	if oneIn(r, 2) {
		w.settlePulls()
	}
	for range 1 + r.IntN(6) {
		if move := pick(r, fake.Observe, fake.Act, fake.Act, fake.Publish); w.move(move) {
			w.logf("kubelet: %s", move)
		}
	}
}

func (w *world) settle() {
	if w.collect(); w.caughtUp {
		return
	}
	w.logf("kubelet: settles")
	w.settlePulls()
	for again := true; again && w.err == nil; {
		again = w.move(fake.Act) || w.move(fake.Publish) || w.move(fake.Observe) || w.agentRestarts()
	}
	w.collect()
	w.caughtUp = true
}

// pass moves the clock. The kubelet has caught up before anyone can look at the new time.
func (w *world) pass(d time.Duration) {
	w.logf("%s pass", d)
	w.settle()
	for ; d > 0 && w.err == nil; d = w.timeToStop() {
		w.clock.Step(d)
		w.caughtUp = false
		w.settle()
	}
}

// timeToStop is zero unless a container is on its way down.
func (w *world) timeToStop() time.Duration {
	if slices.ContainsFunc(w.containers(), w.isStopping) {
		return time.Second
	}
	return 0
}
