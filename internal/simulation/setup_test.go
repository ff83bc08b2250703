package simulation

import (
	"math/rand/v2"
	"time"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// setup is what stays the same through a sequence.
type setup struct {
	version                          string
	gated, rewrite, inject, prePull  bool
	sidecar, ordered, crowded, fresh bool
	// With limited, container a has memory and limits. The other two put its CPU and its memory
	// under RestartContainer.
	limited, cpuRestarts, memoryRestarts bool
	// With readsLabel, the container named by reader has an env var that reads a label, and with
	// readsCPU one that reads a's CPU.
	readsLabel, readsCPU bool
	reader               string
	staleEnv             inplace.StaleEnv
	// entangled makes most revisions change a value that the reader reads along with its image.
	// Doubt about an env value needs that, and would be too rare by chance.
	entangled bool
	grace     time.Duration
	baseline  baseline
	// shared gives the pod a second owner. budgeted gives it a peer, and the two a budget of one.
	shared, budgeted bool
}

// A baseline is how the workload's controller knows what a new pod was made from.
type baseline string

const (
	stamped baseline = "stamp"
	fromOld baseline = "From"
	vouched baseline = "Vouched"
)

func newSetup(r *rand.Rand) setup {
	s := setup{
		version: pick(r, "1.30", "1.32", "1.33", "1.34", "1.34"),
		gated:   !oneIn(r, 5), rewrite: oneIn(r, 3), inject: oneIn(r, 4), prePull: oneIn(r, 5),
		ordered: oneIn(r, 3), crowded: oneIn(r, 8), fresh: oneIn(r, 6),
		limited: oneIn(r, 2), cpuRestarts: oneIn(r, 3), memoryRestarts: oneIn(r, 2),
		readsLabel: oneIn(r, 3), readsCPU: oneIn(r, 5), reader: pick(r, "a", "b"),
		staleEnv: pick(r, inplace.StaleEnvRecreate, inplace.StaleEnvRestart, inplace.StaleEnvRestart, inplace.StaleEnvAgent, inplace.StaleEnvIgnore),
		grace:    pick(r, 0, 0, 3*time.Second),
		baseline: pick(r, stamped, stamped, stamped, fromOld, vouched),
		shared:   oneIn(r, 5),
	}
	s.sidecar = s.version != "1.30" && oneIn(r, 5)
	if s.entangled = oneIn(r, 8); s.entangled {
		s.staleEnv, s.readsLabel = inplace.StaleEnvRecreate, true
	}
	// A budget answers only for the disruptions that go through it, which a second owner's do not.
	s.budgeted = !s.shared && oneIn(r, 5)
	return s
}

// An owner is a controller of some of the pod's containers.
type owner string

const (
	workload owner = ""
	mesh     owner = "mesh"
)

func (s setup) owners() []owner {
	if s.shared {
		return []owner{workload, mesh}
	}
	return []owner{workload}
}

func (s setup) containersOf(o owner) []string {
	switch {
	case o == mesh:
		return []string{"proxy"}
	case s.sidecar:
		return []string{"a", "b", "sidecar"}
	}
	return []string{"a", "b"}
}

func (s setup) containers() (names []string) {
	for _, o := range s.owners() {
		names = append(names, s.containersOf(o)...)
	}
	return names
}

// The node has 4 CPUs, and a crowded one has 2 to spare.
const deferredCPU, infeasibleCPU = "3", "6"

// tooBig reports whether the node has no room for a pod whose container a asks for cpu.
func (s setup) tooBig(cpu string) bool {
	return cpu == infeasibleCPU || cpu == deferredCPU && s.crowded
}

const (
	repository = "hub.test/app:"
	mirror     = "mirror.test/"
)

func images() map[string]fake.Image {
	all := map[string]fake.Image{}
	for tag, image := range map[string]fake.Image{
		"v1": {Content: "1"}, "v2": {Content: "2"}, "v3": {Content: "3"}, "alias": {Content: "1"},
		"slow": {Content: "slow", StopTime: time.Second}, "bad": {Unpullable: true}, "crash": {Content: "crash", Crashes: true},
	} {
		all[repository+tag], all[mirror+repository+tag] = image, image
	}
	return all
}
