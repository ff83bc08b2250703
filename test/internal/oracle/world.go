//go:build linux

package oracle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A Fault is a kind of wrong that the oracle finds. Each fails the test.
type Fault string

const (
	// FalseDone is a Done while the node has something other than the target, or on a process
	// that is then stopped although the target stays.
	FalseDone Fault = "false Dones"
	// StopWhileReady is a process that is told to stop while its gated pod is Ready.
	StopWhileReady Fault = "stops while Ready"
	// ReadyWhileStopping is a gated pod that turns Ready while a process of it is shutting down.
	ReadyWhileStopping Fault = "Ready while stopping"
	// ReadyWhileStarting is a gated pod that turns Ready before a process that an update brought has started.
	ReadyWhileStarting Fault = "Ready while starting"
	// NeedlessRestart is a stop beyond those that the targets since the last Done account for.
	NeedlessRestart Fault = "needless restarts"
	// FalseVerdict is a NeedsRecreate or an Ended that nothing accounts for.
	FalseVerdict Fault = "false verdicts"
	// Stuck is a pod that reaches neither its target nor a stall with a true reason.
	Stuck Fault = "stuck pods"
)

// Judged is the count of the Dones that were judged: at most one for each target.
const Judged = "Dones judged"

// Errors is the count of the passes that ended in an error.
const Errors = "errors from Reconcile"

// A World is a namespace on the real node, and the counts of what its pods went through.
type World struct {
	*rig.Rig
	Registry *node.Registry
	node     node.Node
	// kubelet has what was done to the kubelet, which belongs in every pod's timeline.
	kubelet timeline

	mu        sync.Mutex
	counts    map[string]int
	restarted time.Time
}

// NewWorld skips the test unless it runs under hack/real-node.
func NewWorld(t testing.TB) *World {
	t.Helper()
	return &World{Rig: rig.New(t), node: node.Local(t), Registry: node.NewRegistry(t), counts: map[string]int{}}
}

// PauseKubelet stops the kubelet until resume is called or the test ends. Every pod of the node feels it.
func (w *World) PauseKubelet(t testing.TB) (resume func()) {
	w.signal(t, syscall.SIGSTOP, "paused")
	resume = sync.OnceFunc(func() { w.signal(t, syscall.SIGCONT, "resumed") })
	t.Cleanup(resume)
	return resume
}

// RestartKubelet kills the kubelet, which is back a few seconds later.
func (w *World) RestartKubelet(t testing.TB) {
	w.signal(t, syscall.SIGKILL, "restarted")
	w.mu.Lock()
	defer w.mu.Unlock()
	w.restarted = time.Now()
}

func (w *World) restartedSince(then time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.restarted.After(then)
}

func (w *World) signal(t testing.TB, signal syscall.Signal, what string) {
	w.node.SignalKubelet(t, signal)
	w.kubelet.add("inject", "the kubelet is %s", what)
	w.count("injected: kubelet " + what)
}

func (w *World) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

// Count returns one figure of the report.
func (w *World) Count(what string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[what]
}

// Report lists the Dones and the faults, and then the other counts.
func (w *World) Report() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest, text := maps.Clone(w.counts), fmt.Sprintf("%6d %s\n", w.counts[Judged], Judged)
	delete(rest, Judged)
	for _, fault := range []Fault{FalseDone, StopWhileReady, ReadyWhileStopping, ReadyWhileStarting, NeedlessRestart, FalseVerdict, Stuck} {
		text += fmt.Sprintf("%6d %s\n", rest[string(fault)], fault)
		delete(rest, string(fault))
	}
	for _, what := range slices.Sorted(maps.Keys(rest)) {
		text += fmt.Sprintf("%6d %s\n", rest[what], what)
	}
	return text
}

type entry struct {
	at           time.Time
	source, text string
}

// A timeline is safe for concurrent use.
type timeline struct {
	mu      sync.Mutex
	entries []entry
	last    map[string]string
}

func (l *timeline) add(source, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry{time.Now(), source, fmt.Sprintf(format, args...)})
}

// update adds text unless it is what the source said last.
func (l *timeline) update(source, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil {
		l.last = map[string]string{}
	}
	if l.last[source] != text {
		l.last[source], l.entries = text, append(l.entries, entry{time.Now(), source, text})
	}
}

// merged prints the timelines as one, from since on.
func merged(since time.Time, timelines ...*timeline) string {
	var all []entry
	for _, l := range timelines {
		l.mu.Lock()
		all = append(all, l.entries...)
		l.mu.Unlock()
	}
	slices.SortStableFunc(all, func(a, b entry) int { return a.at.Compare(b.at) })
	var text strings.Builder
	for _, e := range all {
		if !e.at.Before(since) {
			fmt.Fprintf(&text, "%s %-7s %s\n", e.at.Format("15:04:05.00"), e.source, e.text)
		}
	}
	return text.String()
}
