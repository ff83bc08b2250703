package search

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	deep    = flag.Bool("deep", false, "search much further, for many minutes")
	within  = flag.String("bounds", "", "search to these numbers of changes, crashes, pauses and kubelet restarts, such as 3,2,1,1")
	records = flag.Bool("records", false, "show the progress record in scripts")
)

func sources() []source {
	return []source{
		{name: "generation", generation: true, gate: true},
		{name: "generation with no gate", generation: true},
		{name: "generation with an unready neighbour", generation: true, gate: true, neighbour: true},
		{name: "echo", gate: true},
		{name: "echo after a refusal", generation: true, gate: true, admission: refuses},
		{name: "echo after a drop", generation: true, gate: true, admission: drops},
		{name: "timer with no gate", timer: true},
		{name: "timer with an unready neighbour", gate: true, neighbour: true, timer: true},
	}
}

// depths returns the searches for one case. States multiply by about ten with each change, and by
// four or more with an env value, so not every case can go as far.
func depths(t *testing.T, src source, env envCase) []scenario {
	codes := []int32{0}
	switch {
	case *within != "":
		var b bounds
		_, err := fmt.Sscanf(*within, "%d,%d,%d,%d", &b.changes, &b.exits, &b.pauses, &b.restarts)
		require.NoError(t, err)
		return []scenario{{bounds: b, codes: codes}}
	case *deep && env == noEnv:
		return []scenario{{bounds: bounds{3, 2, 1, 1}, codes: codes}, {bounds: bounds{1, 2, 1, 1}, codes: []int32{0, 1, 137, 143}, follow: true}}
	case *deep:
		return []scenario{{bounds: bounds{2, 1, 1, 1}, codes: codes}}
	case env != noEnv && src.timer:
		return []scenario{{bounds: bounds{2, 0, 0, 0}, codes: codes}}
	case env != noEnv:
		return []scenario{{bounds: bounds{1, 0, 0, 0}, codes: codes}}
	}
	searches := []scenario{{bounds: bounds{1, 1, 1, 1}, codes: []int32{137}, follow: true}}
	switch {
	case !src.gate || src.neighbour:
		return append(searches, scenario{bounds: bounds{2, 0, 1, 1}, codes: codes})
	case src.asksByGeneration():
		// A crash takes the echo away, so that a question can be left over for the next update.
		return append(searches, scenario{bounds: bounds{2, 1, 0, 1}, codes: codes})
	case !src.generation && !testing.Short():
		// After two crashes the gate closes a second time for one restart.
		return append(searches, scenario{bounds: bounds{2, 2, 0, 0}, codes: codes})
	}
	return searches
}

func TestNoOrderOfEventsBreaksAPromise(t *testing.T) {
	for _, src := range sources() {
		for _, env := range []envCase{noEnv, envDefault, envRestart} {
			t.Run(src.name+"/"+string(env), func(t *testing.T) {
				for _, sc := range depths(t, src, env) {
					sc.source, sc.env = src, env
					got, err := explore(sc)
					require.NoError(t, err)
					t.Logf("%v: %d states, %d views; ends: %d Done, %d unpulled, %d to recreate, %d StaleEnv (%d needless)",
						sc.bounds, got.states, got.views, got.done, got.unpulled, got.recreate, got.staleEnv, got.needless)
					for broken, script := range got.broken {
						t.Errorf("%s:\n%s", broken, script)
					}
				}
			})
		}
	}
}
