package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", 200, "how many sequences to run")
)

func TestEveryUpdateConverges(t *testing.T) {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())
	// The heap is small and the garbage plenty.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var (
		next    atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		endings = map[string]int{}
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for n := next.Add(1) - 1; n < *sequences && !t.Failed(); n = next.Add(1) - 1 {
				seed := *firstSeed + n
				s, events := generate(seed)
				outcome := play(s, events)
				if outcome.err != nil {
					outcome = shrink(s, events, outcome)
					t.Errorf("seed %d: %v\n%+v\n%s", seed, outcome.err, s, strings.Join(outcome.trace, "\n"))
				}
				mu.Lock()
				endings[outcome.ending]++
				mu.Unlock()
			}
		}()
	}
	workers.Wait()
	for _, ending := range slices.Sorted(maps.Keys(endings)) {
		t.Logf("%7d ended %s", endings[ending], ending)
	}
}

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
)

func generate(seed uint64) (setup, []event) {
	r := rand.New(rand.NewPCG(seed, 0))
	kinds := []kind{
		newTarget, newTarget, newTarget, rollBack, reconcile, reconcile, reconcile, reconcile,
		reconcileWithFaults, reconcileWithFaults, reconcileWithFaults, reconcileWithFaults,
		kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, kubeletSteps, timePasses, timePasses,
		containerCrashes, pick(r, othersWrite, podIsReplaced),
	}
	events := []event{{newTarget, r.Uint64()}}
	for range 5 + r.IntN(30) {
		events = append(events, event{pick(r, kinds...), r.Uint64()})
	}
	return newSetup(r), events
}

// shrink removes events for as long as a check still fails.
func shrink(s setup, events []event, failed outcome) outcome {
	for before := 0; before != len(events); {
		before = len(events)
		for i := len(events) - 1; i >= 0; i-- {
			fewer := slices.Delete(slices.Clone(events), i, i+1)
			if outcome := play(s, fewer); outcome.err != nil {
				events, failed = fewer, outcome
			}
		}
	}
	return failed
}

type outcome struct {
	ending string
	trace  []string
	err    error
}

func play(s setup, events []event) outcome {
	w, err := newWorld(s)
	if err != nil {
		return outcome{err: fmt.Errorf("setting up: %w", err)}
	}
	defer w.cluster.Close()
	for _, e := range events {
		if w.err == nil {
			w.happen(e.kind, rand.New(rand.NewPCG(e.seed, 0)))
		}
	}
	ending := "early"
	if w.err == nil {
		ending = w.converge()
	}
	return outcome{ending, w.trace, w.err}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }
