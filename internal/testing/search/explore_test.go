package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/podupdate/podupdate/inplace"
)

// A criterion is named by how it is broken.
type criterion string

const (
	falseDone          criterion = "Done is false"
	stoppedWhileReady  criterion = "a sync that began with the pod Ready stops its container"
	readyWhileStopping criterion = "the pod turns Ready on a container that an update stops"
	neverEnds          criterion = "left in peace, the update reaches neither Done nor a true stall"
	goesInCircles      criterion = "left in peace, the same moves repeat for ever"
	runsAway           criterion = "the controller keeps writing while the kubelet sees nothing"
)

// An admission is what the server does with a new toleration.
type admission uint8

const (
	admits admission = iota
	refuses
	drops
)

// A source is a kind of pod and cluster, which decides how the kubelet can be asked.
type source struct {
	name                        string
	generation, gate, neighbour bool
	admission                   admission
	// timer says that it cannot be asked, and is assumed to catch up within [slowest].
	timer bool
}

func (src source) asksByGeneration() bool { return src.generation && src.admission == admits }

// An envCase says whether an env var reads a label that changes, and under which StaleEnv.
type envCase string

const (
	noEnv      envCase = "images"
	envDefault envCase = "env"
	envRestart envCase = "env with restarts"
)

type scenario struct {
	source source
	env    envCase
	bounds bounds
	// codes are those with which a container can exit.
	codes []int32
	// follow takes the step that Step.After gives for every write, and not only for one that admission changes.
	follow bool
	// A variant starts only from a settled pod, and sees the true numbers of generations and containers.
	variant variant
}

// An outcome has the shortest script for each criterion that is broken, and counts of states.
type outcome struct {
	broken        map[criterion]string
	states, views int
	// These count final states. A StaleEnv stall is needless if Done would have been true.
	done, unpulled, staleEnv, needless, recreate int
}

// A node is a visited state, with the indexes of others.
type node struct {
	state
	parent int32
	// calm follows if nothing disturbs it. A final state has its own index.
	calm int32
	// alike is the previous one of its kind.
	alike int32
}

type explorer struct {
	controller
	outcome
	// starts has the first nodes with their true numbers.
	starts []state
	nodes  []node
	index  map[kind]int32
	next   map[template][]template
}

// explore visits every state within the bounds, breadth first. It goes no further from a broken criterion.
func explore(sc scenario) (outcome, error) {
	kubernetes := "1.30"
	if sc.source.generation {
		kubernetes = "1.34"
	}
	cluster, err := inplace.ClusterOf(kubernetes)
	if err != nil {
		return outcome{}, err
	}
	e := &explorer{
		controller: controller{
			server: newServer(sc.source, sc.env), cluster: cluster, codes: sc.codes, variant: sc.variant, follow: sc.follow,
			targets: map[template]*inplace.Target{}, reactions: map[view][]reaction{},
		},
		outcome: outcome{broken: map[criterion]string{}}, index: map[kind]int32{}, next: map[template][]template{},
	}
	if err := e.begin(sc); err != nil {
		return outcome{}, err
	}
	var moves []move
	for i := int32(0); int(i) < len(e.nodes); i++ {
		if moves, err = e.moves(moves[:0], e.nodes[i].state); err != nil {
			script, _ := e.replay(i)
			return e.outcome, fmt.Errorf("%w, after:\n%s", err, script)
		}
		final := true
		for j := range moves {
			m := &moves[j]
			if m.broken != "" {
				e.report(m.broken, i, "")
			} else if to := e.visit(m.to, i); m.calm && final {
				e.nodes[i].calm = to
			}
			final = final && !m.calm
		}
		if final {
			e.judge(i)
		}
	}
	e.findCycle()
	e.states, e.views = len(e.nodes), len(e.reactions)
	return e.outcome, nil
}

// begin visits a pod that has settled, and one that the kubelet has yet to see. Both have the gate open.
func (e *explorer) begin(sc scenario) error {
	first := version{template{image{tag: firstTag}, '0'}, 1, open}
	pending := state{pod: pod{version: first}, target: first.template, left: sc.bounds}
	pending.kubelet.versions[0], pending.kubelet.n = first, 1
	target, err := e.target(first.template)
	if err != nil {
		return err
	}
	made, err := target.Stamp(e.render(pending.pod, 0))
	if err != nil {
		return err
	}
	pending.pod.stamp = e.text(made.Annotations[stampKey])
	started := pending
	started.container = container{template: first.template, id: 1, running: true}
	settled, _ := e.sync(started, 0)
	if e.starts = []state{settled}; sc.variant == nil {
		e.starts = append(e.starts, pending)
	}
	for _, s := range e.starts {
		e.visit(s, -1)
	}
	return nil
}

func (e *explorer) standIn(s state) state {
	if e.variant != nil {
		return s
	}
	return e.normal(s)
}

// visit adds s, unless a state that was visited can do all that s can.
func (e *explorer) visit(s state, parent int32) int32 {
	s = e.standIn(s)
	key := s.kind()
	latest, seen := e.index[key]
	if !seen {
		latest = -1
	}
	for i := latest; i >= 0; i = e.nodes[i].alike {
		if e.nodes[i].allows(&s) {
			return i
		}
	}
	i := int32(len(e.nodes))
	e.index[key], e.nodes = i, append(e.nodes, node{s, parent, i, latest})
	return i
}

// moves appends all that can happen next. The first calm move is the one that a cluster at peace makes.
func (e *explorer) moves(moves []move, s state) ([]move, error) {
	reactions, err := e.react(view{s.pod, s.target})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(reactions, func(r reaction) bool { return r.phase == inplace.Done }) {
		if !s.isDone() {
			return append(moves, move{what: "the engine says Done", to: s, calm: true, broken: falseDone}), nil
		}
		s.owed = s.owed && len(reactions[0].writes) > 0
	}
	s.drain = e.drainOf(&s)
	moves = e.nodeMoves(moves, s)
	for _, r := range reactions {
		moves = writeMoves(moves, s, r, "the controller writes", true)
	}
	for _, r := range reactions {
		if r.requeue > 0 && r.requeue < never/2 {
			moves = e.timeMove(moves, s, r.requeue, "RequeueAfter passes", true)
		}
	}
	moves = e.timeMove(moves, s, ages, "a long time passes", false)
	if s.left.changes == 0 {
		return moves, nil
	}

	// A change of target has no effect until the controller looks, so the two are one move.
	if e.next[s.target] == nil {
		e.next[s.target] = nextTargets(s.target, e.env)
	}
	s.left.changes--
	for _, s.target = range e.next[s.target] {
		if reactions, err = e.react(view{s.pod, s.target}); err != nil {
			return nil, fmt.Errorf("for target %s: %w", s.target, err)
		}
		for _, r := range reactions {
			if len(r.writes) == 0 || r.phase == inplace.Done {
				moves = append(moves, move{what: "the target changes", to: s})
			}
			moves = writeMoves(moves, s, r, "the target changes, and the controller writes", false)
		}
	}
	return moves, nil
}

func writeMoves(moves []move, s state, r reaction, what string, calm bool) []move {
	for i, p := range r.writes {
		s.owed, s.pod = s.owed || p.image != s.pod.image, p
		last := i == len(r.writes)-1
		m := move{what: what, calm: calm && last}
		if !s.kubelet.offer(p.version) {
			m.broken = runsAway
		} else if last && r.endsDone && !s.isDone() {
			m.broken = falseDone
		}
		m.to = s
		moves = append(moves, m)
	}
	return moves
}

func (e *explorer) timeMove(moves []move, s state, d time.Duration, what string, calm bool) []move {
	to, possible := e.wait(s, d)
	to.pod.progress, to.pod.gateReason = e.age(s.pod.progress, d), e.age(s.pod.gateReason, d)
	to.pod.gateFreshFor = uint8(max(0, time.Duration(s.pod.gateFreshFor)*time.Second-d) / time.Second)
	// Time that no stored time measures could only use up what the node is allowed.
	if !possible || to.pod == s.pod {
		return moves
	}
	return append(moves, move{what: what, to: to, calm: calm})
}

// judge counts a final state, or reports that it is no proper end.
func (e *explorer) judge(i int32) {
	s := e.nodes[i].state
	for _, r := range e.reactions[view{s.pod, s.target}] {
		stale := r.reason == inplace.ReasonStaleEnv && e.env == envDefault
		down := s.pod.image.content() == unpullable
		switch {
		case r.phase == inplace.Done && s.pod.gate == open && s.container.running:
			e.done++
		case r.phase == inplace.Stalled && r.reason == inplace.ReasonImagePullFailed && down && s.pod.image == s.target.image:
			e.unpulled++
		case r.phase == inplace.Stalled && stale && s.pod.gate == open:
			e.staleEnv++
			if s.isDone() {
				e.needless++
			}
		case r.phase == inplace.NeedsRecreate && e.needsNewPod(s, r.reason) && (s.pod.gate == open || down):
			e.recreate++
		default:
			e.report(neverEnds, i, fmt.Sprintf("the engine stays at %s (%s)\n", r.phase, r.reason))
		}
	}
}

// needsNewPod reports whether the pod or its container has the wrong value, and no restart can be had for that.
func (e *explorer) needsNewPod(s state, why inplace.Reason) bool {
	onlyLabel := s.pod.image == s.target.image && (s.pod.label != s.target.label || s.container.label != s.target.label)
	return onlyLabel && (why == inplace.ReasonStaleEnv && e.env == envDefault || why == inplace.ReasonNoDigest && !s.container.running)
}

// findCycle follows the calm moves from every state. They have to end.
func (e *explorer) findCycle() {
	walk := make([]int32, len(e.nodes))
	for start := range e.nodes {
		mark, i := int32(start)+1, int32(start)
		for ; walk[i] == 0; i = e.nodes[i].calm {
			walk[i] = mark
		}
		if walk[i] == mark && e.nodes[i].calm != i {
			e.report(goesInCircles, i, "this state comes round again\n")
		}
	}
}

// report keeps the first script for a criterion. It ends with the move that breaks it, or else with remark.
func (e *explorer) report(broken criterion, i int32, remark string) {
	if e.broken[broken] != "" {
		return
	}
	script, s := e.replay(i)
	if remark == "" {
		remark, _ = e.find(s, func(m move) bool { return m.broken == broken })
	}
	e.broken[broken] = script + remark
}

// replay tells how the search first came to a node, and returns its state with the true numbers.
func (e *explorer) replay(i int32) (string, state) {
	n := e.nodes[i]
	if n.parent < 0 {
		return line("at first", e.starts[i]), e.starts[i]
	}
	script, s := e.replay(n.parent)
	last, s := e.find(s, func(m move) bool { return e.standIn(m.to) == n.state })
	return script + last, s
}

// find tells of the first move from s that is wanted.
func (e *explorer) find(s state, wanted func(move) bool) (string, state) {
	moves, err := e.moves(nil, s)
	i := slices.IndexFunc(moves, wanted)
	if i < 0 {
		panic(fmt.Sprintf("the engine acts differently once %s is renumbered (error: %v)", &s, err))
	}
	to := moves[i].to
	told := line(moves[i].what, to)
	if *records && to.pod.progress != s.pod.progress {
		told += "    " + e.strings[to.pod.progress] + "\n"
	}
	return told, to
}

func line(what string, s state) string { return fmt.Sprintf("%-46s %s\n", what, &s) }
