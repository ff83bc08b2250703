package search

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	deep    = flag.Bool("deep", false, "search to the full bounds")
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

func TestNoOrderOfEventsBreaksAPromise(t *testing.T) {
	for _, src := range sources() {
		for _, env := range []envCase{noEnv, envDefault, envRestart} {
			t.Run(src.name+"/"+string(env), func(t *testing.T) {
				sc := scenario{source: src, env: env, bounds: bounds{2, 1, 1, 1}, codes: []int32{0}}
				if *deep {
					sc.bounds = bounds{3, 2, 1, 1}
				}
				if b := &sc.bounds; *within != "" {
					_, err := fmt.Sscanf(*within, "%d,%d,%d,%d", &b.changes, &b.exits, &b.pauses, &b.restarts)
					require.NoError(t, err)
				}
				got, err := explore(sc)
				require.NoError(t, err)
				t.Logf("%v: %d states, %d views; ends: %d Done, %d unpulled, %d to recreate, %d StaleEnv (%d needless)",
					sc.bounds, got.states, got.views, got.done, got.unpulled, got.recreate, got.staleEnv, got.needless)
				for broken, script := range got.broken {
					t.Errorf("%s:\n%s", broken, script)
				}
				assert.Positive(t, got.done)
			})
		}
	}
}
