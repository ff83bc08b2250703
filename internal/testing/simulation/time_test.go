package simulation

import (
	"slices"
	"strings"
	"time"

	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/inplace"
)

const (
	slowStop     = 12 * time.Second
	slowPull     = 20 * time.Second
	longestPause = 20 * time.Second
	probePeriod  = 8 * time.Second
	// skew is so far beyond any wait that one which includes it stands out.
	skew = 365 * 24 * time.Hour
)

// pass moves the clock. It halts wherever the kubelet can go on, so that a long jump does not act
// as a pause. A stop, a pull or a pause that has not ended by then stays under way.
func (w *world) pass(d time.Duration) {
	w.logf("%s pass", d)
	for w.settle(); d > 0 && w.err == nil; w.settle() {
		step := d
		if w.isBusy() {
			step = min(d, w.untilWake())
		}
		w.clock.Step(step)
		d, w.caughtUp = d-step, false
		w.node.wakes = slices.DeleteFunc(w.node.wakes, func(t time.Time) bool { return !t.After(w.clock.Now()) })
	}
}

func (w *world) wakeIn(d time.Duration) {
	at := w.clock.Now().Add(d)
	if i, known := slices.BinarySearchFunc(w.node.wakes, at, time.Time.Compare); !known {
		w.node.wakes = slices.Insert(w.node.wakes, i, at)
	}
}

// isBusy reports whether a stop, a pull or a pause may be under way.
func (w *world) isBusy() bool { return len(w.node.wakes) > 0 }

func (w *world) untilWake() time.Duration { return w.node.wakes[0].Sub(w.clock.Now()) }

// finishWork lets the kubelet finish what it has begun, with no controller at work.
func (w *world) finishWork() {
	w.settle()
	for range patience {
		if !w.isBusy() || w.err != nil {
			return
		}
		w.pass(w.untilWake())
	}
	w.failf("check 3: the kubelet does not come to rest")
}

// mayBePulling errs towards yes. A sync can still be at work on an image that has left the spec.
func (w *world) mayBePulling() bool {
	if !w.slowPulls || !w.anyDown() {
		return false
	}
	return w.clock.Since(w.node.slowImageLeft) < 2*time.Minute && w.node.queued || w.clock.Since(w.node.slowImageLeft) <= longestPause ||
		slices.ContainsFunc(w.containers(), func(name string) bool { return w.isDown(name) && w.isSlowToPull(specOf(w.read(), name).Image) })
}

// isSlowToPull counts any digest, which could be that of the slow image.
func (s setup) isSlowToPull(image string) bool {
	return s.slowPulls && (strings.HasSuffix(image, ":far") || strings.Contains(image, "@"))
}

type skewedClock struct {
	clock.PassiveClock
	ahead time.Duration
}

func (c *skewedClock) Now() time.Time                  { return c.PassiveClock.Now().Add(c.ahead) }
func (c *skewedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func (w *world) correctClock() {
	if w.leader.ahead != 0 {
		w.logf("a leader with the right time takes over")
		w.leader.ahead = 0
	}
}

func (w *world) checkWait(c *call) {
	// A grace period lasts for the settle period if that is longer and the pod was about to be Ready.
	const settlePeriod = 5 * time.Second
	wait := c.result.RequeueAfter
	if wait > skew/2 || c.result.Reason == inplace.ReasonGracePeriod && wait > max(w.grace, settlePeriod) {
		w.failf("check 3: %s is to last for another %s", c.result.Reason, wait)
	}
}
