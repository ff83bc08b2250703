package simulation

import (
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	// With slowStops most images take 12 seconds to stop, and with slowPulls one takes 20 to pull.
	slowStops, slowPulls bool
	// pauses lets the kubelet stand still, and shaky lets it restart and the sandbox die.
	pauses, shaky bool
	// probed gives containers a readiness probe, and startsSlowly a startup probe that passes at its second turn.
	probed, startsSlowly bool
	// With tagsMove every start pulls, and v1 changes its content. pinned names images by digest.
	tagsMove, pinned bool
	// capped gives every container of the owners limits, and with that the pod a cgroup that has some.
	capped bool
	// releaseFails lets the Puller fail to clean up. With fastClock the first leader's clock is ahead.
	releaseFails, fastClock bool
	// checksummed makes the annotation stand for settings, so that a change of it restarts the containers.
	checksummed bool
	rarities
	// waitsAt has the points at which updates wait for their controller.
	waitsAt []inplace.PausePoint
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
	s.slowStops, s.slowPulls, s.pauses, s.shaky = oneIn(r, 2), oneIn(r, 4), oneIn(r, 3), oneIn(r, 3)
	s.probed, s.tagsMove, s.pinned = oneIn(r, 3), oneIn(r, 5), oneIn(r, 6)
	s.capped, s.releaseFails, s.fastClock = s.limited && oneIn(r, 2), s.prePull && oneIn(r, 2), oneIn(r, 6)
	return s.withRarities(r)
}

// terminationGrace keeps a pod with no gate inside the limit that its timers state. A sync stops
// and pulls for one container after another, and the status of one container can outlast a sync for
// all the others and then a sync for all.
func (s setup) terminationGrace() time.Duration {
	var each, pause time.Duration
	if s.slowStops {
		each += slowStop
	}
	if s.slowPulls {
		each += slowPull
	}
	if s.pauses {
		pause = longestPause
	}
	const usual = corev1.DefaultTerminationGracePeriodSeconds * time.Second
	if s.gated {
		return usual
	}
	return max(usual, pause+time.Duration(2*len(s.containers())-1)*each)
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
