package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podupdate/podupdate/inplace"
)

const (
	defaultSequences = 200
	// From this seed on, the template has a checksum of its settings.
	firstSettingsSeed = 1_000_000_000
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", defaultSequences, "how many sequences to run")
	failures  = flag.Uint64("failures", 1, "how many failed sequences to stop at")
	traces    = flag.String("traces", "", "a directory that gets each sequence's trace, in a file named for its seed")
)

func TestEveryUpdateConverges(t *testing.T) {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())
	// The heap is small and the garbage plenty.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	var (
		next, failed atomic.Uint64
		workers      sync.WaitGroup
		mu           sync.Mutex
		endings      = map[string]int{}
		// Whether spec.resources or an init container can be resized hangs on the version and the Go
		// types, so the floor on the share that ends Done is for the other sequences.
		plain, plainDone uint64
		restarts         int
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for n := next.Add(1) - 1; n < *sequences && failed.Load() < *failures; n = next.Add(1) - 1 {
				outcome := try(t, *firstSeed+n)
				if outcome.err != nil {
					failed.Add(1)
				}
				mu.Lock()
				endings[outcome.ending]++
				restarts += outcome.restarts
				if s, _ := generate(*firstSeed + n); s.whole == "" && !s.initial {
					if plain++; outcome.ending == string(inplace.Done) {
						plainDone++
					}
				}
				mu.Unlock()
			}
		}()
	}
	workers.Wait()
	for _, ending := range slices.Sorted(maps.Keys(endings)) {
		t.Logf("%7d ended %s", endings[ending], ending)
	}
	t.Logf("%7d containers ended by a restart for an update", restarts)
	if !t.Failed() && *sequences >= defaultSequences {
		assert.GreaterOrEqual(t, float64(plainDone)/float64(plain), leastDone(plain), "too few sequences end Done")
	}
}

// leastDone is the floor on the share of n sequences that end Done. It lies four standard
// deviations below the share in a long run, so that it holds from any first seed.
func leastDone(n uint64) float64 {
	const share = 0.68
	return share - 4*math.Sqrt(share*(1-share)/float64(n))
}

func TestASeedAlwaysGivesTheSameTrace(t *testing.T) {
	for seed := range uint64(25) {
		require.Equal(t, play(generate(seed)).trace.String(), play(generate(seed)).trace.String(), "seed %d", seed)
	}
}

// try plays one sequence, and reports the shortest form of one that fails.
func try(t *testing.T, seed uint64) outcome {
	s, events := generate(seed)
	whole := play(s, events)
	if *traces != "" {
		assert.NoError(t, os.WriteFile(filepath.Join(*traces, strconv.FormatUint(seed, 10)), []byte(whole.trace.String()), 0o600))
	}
	if whole.err != nil {
		short := shrink(s, events, whole)
		t.Errorf("seed %d: %v\n%+v\n%s", seed, short.err, s, short.trace.brief())
	}
	return whole
}

// shrink removes events for as long as the same check still fails.
func shrink(s setup, events []event, failed outcome) outcome {
	for before := 0; before != len(events); {
		before = len(events)
		for i := len(events) - 1; i >= 0; i-- {
			fewer := slices.Delete(slices.Clone(events), i, i+1)
			if outcome := play(s, fewer); outcome.err != nil && outcome.check == failed.check {
				events, failed = fewer, outcome
			}
		}
	}
	return failed
}

type outcome struct {
	ending   string
	trace    trace
	err      error
	check    string
	restarts int
}

func play(s setup, events []event) outcome {
	w, err := newWorld(s)
	if err != nil {
		return outcome{err: fmt.Errorf("setting up: %w", err)}
	}
	defer w.cluster.Close()
	w.populate()
	for _, e := range events {
		if w.err == nil {
			w.happen(e.kind, rand.New(rand.NewPCG(e.seed, 0)))
		}
	}
	if w.err == nil {
		if ending := w.finish(); w.err == nil {
			return outcome{ending: ending, trace: w.trace, restarts: w.restarts}
		}
	}
	return outcome{"in a failed check", w.trace, w.err, w.check, w.restarts}
}
