package search

import (
	"slices"
	"time"
)

// A move leads to another state. It is calm if an undisturbed cluster would make it.
type move struct {
	what string
	to   state
	calm bool
	// broken is the criterion that the move breaks, if any.
	broken criterion
}

func (k *kubelet) pending() []version { return k.versions[:k.n] }

// offer reports false if the kubelet has fallen too far behind for the model to hold.
func (k *kubelet) offer(v version) bool {
	if k.versions[k.n-1] == v {
		return true
	}
	if int(k.n) == len(k.versions) {
		return false
	}
	k.versions[k.n] = v
	k.n++
	return true
}

// doomed reports whether the container has been told to stop, or a sync may yet tell it.
func (s *state) doomed() bool {
	return s.container.told || slices.ContainsFunc(s.kubelet.pending(), func(v version) bool { return v.image != s.container.image })
}

// sync begins a sync with the kubelet's i-th version, and publishes its status.
func (src source) sync(s state, i int) (state, criterion) {
	k, c, wasReady := &s.kubelet, s.container, s.pod.status.ready()
	k.n = uint8(copy(k.versions[:], k.pending()[i:]))
	clear(k.versions[k.n:])
	v := k.versions[0]

	shown := status{id: c.id, running: c.running, content: c.image.content(), unpulled: k.unpulled}
	if c.id == 0 {
		shown.content = v.image.content()
	}
	if src.generation {
		shown.observed = v.generation
	}
	if c.running && !src.neighbour {
		shown.echo = v.gate
	}
	s.pod.status = shown

	switch {
	case c.running && c.image != v.image:
		k.stage = aboutToStop
	case !c.running && k.unpulled != v.image:
		k.stage = pulling
	}
	switch {
	case !src.gate:
	case k.stage == aboutToStop && wasReady:
		return s, stoppedWhileReady
	case shown.ready() && !wasReady && s.doomed():
		return s, readyWhileStopping
	}
	return s, ""
}

// hasWork reports whether the kubelet has anything to do or to show.
func (src source) hasWork(s state) bool {
	if s.kubelet.stage != idle || s.kubelet.n > 1 {
		return true
	}
	synced, _ := src.sync(s, 0)
	return synced != s
}

func exited(s state) state {
	s.container.running, s.container.toldFor = false, 0
	if s.kubelet.stage != idle {
		s.kubelet.stage = pulling
	}
	return s
}

// nodeMoves appends what the kubelet and the container can do next, the likeliest first.
func (src source) nodeMoves(moves []move, s state) []move {
	act := func(what string, to state, calm bool, broken criterion) {
		if to == s {
			return
		}
		to.kubelet.paused = false
		if to.kubelet.behindFor > 0 && !src.hasWork(to) {
			to.kubelet.behindFor = 0
		}
		moves = append(moves, move{what, to, calm, broken})
	}
	switch to, v := s, s.kubelet.versions[0]; s.kubelet.stage {
	case idle:
		newest := int(s.kubelet.n) - 1
		to, broken := src.sync(s, newest)
		act("a sync publishes for the newest version", to, true, broken)
		for i := range newest {
			to, broken := src.sync(s, i)
			act("a sync publishes for an older version", to, false, broken)
		}
	case aboutToStop:
		to.kubelet.stage, to.container.told = awaitingExit, true
		act("the sync tells the container to stop", to, true, "")
	case awaitingExit:
	case pulling:
		to.kubelet.stage, to.kubelet.unpulled = idle, image{}
		if s.container.id > 0 {
			act("the sync backs off, and starts nothing", to, false, "")
		}
		if v.image.content() == unpullable {
			to.kubelet.unpulled = v.image
			act("the pull fails", to, true, "")
		} else {
			to.container = container{template: v.template, id: s.container.id + 1, running: true}
			act("the sync starts a container", to, true, "")
		}
	}

	if to := exited(s); s.container.running && s.container.told {
		moves = append(moves, move{what: "the container finishes stopping", to: to, calm: true})
	} else if s.container.running && s.left.exits > 0 {
		to.left.exits--
		moves = append(moves, move{what: "the container crashes", to: to})
	}
	// An idle kubelet has nothing to forget but a failed pull.
	if to := s; s.left.restarts > 0 && (s.kubelet.stage != idle || s.kubelet.unpulled != image{}) {
		to.kubelet.stage, to.kubelet.unpulled = idle, image{}
		to.left.restarts--
		moves = append(moves, move{what: "the kubelet restarts", to: to})
	}
	return moves
}

// wait lets d pass on the node. It reports false if the model's assumptions rule that out.
func (src source) wait(s state, d time.Duration) (state, bool) {
	k, c, busy := &s.kubelet, &s.container, src.hasWork(s)
	add := func(seconds *uint8, limit time.Duration) bool {
		sum := time.Duration(*seconds)*time.Second + d
		*seconds = uint8(min(sum, limit) / time.Second)
		return sum < limit
	}
	if c.running && c.told && !add(&c.toldFor, grace) || busy && src.timer && !add(&k.behindFor, slowest) {
		return s, false
	}
	// Stops and pulls take time by themselves. Any other delay is a pause.
	if busy && !k.paused && (k.stage == idle || k.stage == aboutToStop) {
		if s.left.pauses == 0 {
			return s, false
		}
		s.left.pauses--
		k.paused = true
	}
	if s.drain == timed && d >= settle {
		return s, false
	}
	return s, true
}
