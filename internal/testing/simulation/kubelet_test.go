package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/podupdate/podupdate/fake"
)

// node is what is known of the kubelet, beyond the truth about containers.
type node struct {
	// wakes has the times at which a stop, a pull or a pause may end, in order.
	wakes       []time.Time
	pausedUntil time.Time
	// slowImageLeft is the last time that the pod was written to while it had an image that is slow to pull.
	slowImageLeft     time.Time
	paused, restarted bool
	// unseen says that there has been a write since the kubelet last looked. queued says that it
	// looked in the middle of a sync, and so may take up a new version after any step.
	unseen, queued bool
	// planned has the containers whose latest start followed a stop for an update.
	planned map[string]bool
}

// truth returns the latest run of a container, which is zero if it has had none.
func (w *world) truth(name string) fake.Container {
	c, _ := w.cluster.Kubelet().Container(key(podName), name)
	return c
}

func (w *world) isDown(name string) bool { return !w.truth(name).Running }

func (w *world) stoppedByPlan(c fake.Container) bool {
	return w.stopped[c.ID] == fake.CauseSpecChange || w.stopped[c.ID] == fake.CauseResize
}

func (w *world) anyDown() bool { return slices.ContainsFunc(w.containers(), w.isDown) }

func (w *world) crash(name string) error {
	w.caughtUp = false
	err := w.cluster.Kubelet().Crash(key(podName), name)
	// A container that is already stopping gives no event when it dies.
	w.history.raise.crashed = w.history.raise.crashed || name == "a" && err == nil
	w.takeEvents()
	return err
}

// pauseKubelet gives a pod with no gate one pause, as its timers do not cover more.
func (w *world) pauseKubelet(d time.Duration) {
	if w.isPaused() || w.node.paused && !w.gated {
		return
	}
	w.logf("the kubelet pauses for %s", d)
	w.node.paused, w.node.pausedUntil = true, w.clock.Now().Add(d)
	w.wakeIn(d)
}

func (w *world) isPaused() bool { return w.clock.Now().Before(w.node.pausedUntil) }

// restartKubelet does so once, as a handshake over the gate does not cover more.
func (w *world) restartKubelet() {
	if w.node.restarted {
		return
	}
	w.logf("the kubelet restarts")
	w.cluster.Kubelet().Restart()
	// It now calls every container started, in any pod, and no status tells otherwise.
	clear(w.node.planned)
	w.node.restarted, w.caughtUp = true, false
}

// move makes one move of the kubelet, and checks the restarts that it begins.
func (w *world) move(move fake.Move) bool {
	if w.isPaused() {
		return false
	}
	// A kubelet works out the status of a new version before it acts on it.
	published := move == fake.Act && w.node.queued && w.move(fake.Publish)
	moved, err := w.cluster.Kubelet().Step(w.ctx, key(podName), move)
	if w.must(err); move == fake.Observe {
		w.collect()
		w.node.queued, w.node.unseen = !moved && (w.node.queued || w.node.unseen), false
	}
	if !moved {
		return published
	}
	if move == fake.Observe {
		w.move(fake.Publish)
	}
	if w.takeEvents(); move == fake.Act && w.mayBePulling() {
		w.wakeIn(slowPull)
	}
	return true
}

func (w *world) takeEvents() {
	for _, e := range w.cluster.Kubelet().TakeEvents() {
		if e.Pod.Name != podName {
			continue
		}
		w.logf("  kubelet: %s started=%t %s %s", e.Container, e.Started, e.Image, e.Cause)
		switch c := w.truth(e.Container); {
		case e.Started:
			w.noteStart(c, e)
		case c.PodUID == e.PodUID:
			w.noteStop(c, e)
		}
		if e.Started && e.Container == w.reader {
			w.noteReaderStart(e.Cause)
		}
		w.noteCrash(e)
		w.checkEvent(e)
	}
}

func (w *world) noteStart(c fake.Container, e fake.Event) {
	w.started[c.ID] = c
	if w.startsSlowly && c.Running {
		w.wakeIn(probePeriod)
		w.wakeIn(2 * probePeriod)
	}
	w.node.planned[e.Container] = e.Cause == fake.CauseSpecChange || e.Cause == fake.CauseResize
}

// isStarting reports whether an update has started a container that has yet to pass its startup probe.
func (w *world) isStarting(name string) bool {
	c := w.truth(name)
	return w.node.planned[name] && c.Running && !c.Started
}

func (w *world) noteStop(c fake.Container, e fake.Event) {
	w.stopped[c.ID] = e.Cause
	if d := w.stopTime(c.Content); d > 0 && c.Running {
		w.wakeIn(d)
	}
}

// stepKubelet lets the kubelet fall behind in any of its three parts.
func (w *world) stepKubelet(r *rand.Rand) {
	if w.collect(); w.caughtUp || oneIn(r, 4) {
		w.settle()
		return
	}
	if oneIn(r, 2) && !w.isPaused() {
		w.settlePulls()
	}
	for range 1 + r.IntN(6) {
		if move := pick(r, fake.Observe, fake.Act, fake.Act, fake.Publish); w.move(move) {
			w.logf("kubelet: %s", move)
		}
	}
}

func (w *world) settle() {
	if w.collect(); w.caughtUp || w.isPaused() {
		return
	}
	w.logf("kubelet: settles")
	w.settlePulls()
	for again := true; again && w.err == nil; {
		again = w.move(fake.Act) || w.move(fake.Publish) || w.move(fake.Observe) || w.agentRestarts()
	}
	w.collect()
	w.caughtUp, w.node.queued = true, w.node.queued && w.isBusy()
}
