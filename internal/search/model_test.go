package search

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The periods are multiples of one another, so that few different ages can arise.
const (
	settle = 30 * time.Second
	grace  = 60 * time.Second
	// slowest is what a kubelet that cannot be asked is assumed to stay under.
	slowest = settle + grace + time.Minute
	// ages stands for any longer time too. A wait that outlasts it counts as one that never ends.
	ages = slowest
)

// An image has a tag, a digest or both, each one letter. A tag's capital names the same content.
// A second restart by digest, and each after it, adds a digit to the tag.
type image struct{ tag, digest, restart byte }

const (
	firstTag   = 'a'
	unpullable = 'x'
	capital    = 'a' - 'A'
)

func (i image) content() byte { return cmp.Or(i.digest, i.tag|capital) }

func (i image) String() string {
	return strings.TrimSuffix(strings.ReplaceAll(string([]byte{i.tag, i.restart, '@', i.digest}), "\x00", ""), "@")
}

// A template is what a target sets and a container starts with. An env var reads the label.
type template struct {
	image image
	label byte
}

func (t template) String() string { return fmt.Sprintf("%s/%c", t.image, t.label) }

// A gate is the first letter of its condition's status. A pod with no gate counts as open.
type gate byte

const open gate = 'T'

// A version is what a kubelet reads of a pod.
type version struct {
	template
	generation uint8
	gate       gate
}

// A status is what a kubelet has published. The zero value is that of a pod which it has not seen.
type status struct {
	id      uint8
	running bool
	// content is the container's or, before the first, that of the image in the spec.
	content  byte
	unpulled image
	observed uint8
	// echo is the gate as the sync saw it. It is zero unless all containers are ready.
	echo gate
}

func (s status) ready() bool { return s.echo == open }

// A pod is what the API server holds.
type pod struct {
	stamp, progress, gateReason text
	version
	// tolerationSeconds is zero until a question has added the toleration.
	tolerationSeconds uint8
	status            status
}

// A container is the latest that has started. IDs count from 1.
type container struct {
	template
	id            uint8
	running, told bool
	// toldFor is the seconds since it was told to stop.
	toldFor uint8
}

// A stage is how far a sync has come since it published its status.
type stage uint8

const (
	idle stage = iota
	aboutToStop
	awaitingExit
	pulling
)

type kubelet struct {
	// versions has that of the latest sync, and then each later one. The first n count.
	versions [12]version
	n        uint8
	stage    stage
	// unpulled is the image of the last start, if that failed. Status repeats it until the next start.
	unpulled image
	paused   bool
	// behindFor is the seconds since it last had nothing to do, where that is bounded.
	behindFor uint8
}

// bounds says how many more of each disturbance may happen.
type bounds struct{ changes, exits, pauses, restarts uint8 }

type state struct {
	pod       pod
	target    template
	container container
	kubelet   kubelet
	left      bounds
	// owed says that an image was written since the last Done.
	owed bool
	// lateDrain says that a kubelet which could not be asked took SettlePeriod to see the gate close.
	// Nothing is promised about readiness after that.
	lateDrain bool
}

// withoutAllowances clears what only limits the moves to come.
func (s state) withoutAllowances() state {
	s.left, s.kubelet.paused, s.kubelet.behindFor, s.container.toldFor, s.lateDrain = bounds{}, false, 0, 0, false
	return s
}

// allows reports whether s has at least the allowances of other.
func (s *state) allows(other *state) bool {
	a, b := s.left, other.left
	return a.changes >= b.changes && a.exits >= b.exits && a.restarts >= b.restarts &&
		(a.pauses > b.pauses || a.pauses == b.pauses && (s.kubelet.paused || !other.kubelet.paused)) &&
		s.kubelet.behindFor <= other.kubelet.behindFor && s.container.toldFor <= other.container.toldFor && (!s.lateDrain || other.lateDrain)
}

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
	case !src.gate || s.lateDrain:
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
	unseenClose := s.pod.gate != open && slices.ContainsFunc(k.pending(), func(v version) bool { return v.gate == open })
	if unseenClose && d >= settle && s.pod.status.echo == 0 && !src.asksByGeneration() && !src.neighbour {
		s.lateDrain = true
	}
	return s, true
}

// isDone reports whether Done would be true.
func (s *state) isDone() bool {
	c, want := s.container, s.target
	// A restart for an env value pins the image by its digest.
	named := c.image == want.image || c.image.tag == want.image.tag && c.image.digest == want.image.content()
	right := named && c.image == s.pod.image && c.label == want.label && !c.told
	if !s.owed {
		// No update is to blame if the pod has yet to start, or has crashed since it was done.
		return right || c.id == 0 && s.pod.template == want
	}
	return right && (c.running || s.pod.status.running && s.pod.status.id == c.id)
}

// nextTargets lists the changes that can follow t.
func nextTargets(t template, env envCase) (targets []template) {
	tags := []byte{'b', firstTag, unpullable}
	if t.image.content() == 'b' {
		tags[0] = 'c'
	}
	if t.image.tag != unpullable {
		tags = append(tags, t.image.tag^capital)
	}
	slices.Sort(tags)
	tags = slices.DeleteFunc(slices.Compact(tags), func(tag byte) bool { return tag == t.image.tag })
	otherLabel := '0' + '1' - t.label
	for _, tag := range tags {
		targets = append(targets, template{image{tag: tag}, t.label})
		if env != noEnv {
			targets = append(targets, template{image{tag: tag}, otherLabel})
		}
	}
	if env == envRestart {
		targets = append(targets, template{t.image, otherLabel})
	}
	return targets
}

func (s *state) String() string {
	p, c, shown := s.pod, s.container, s.pod.status
	node := fmt.Sprintf("#%d %s", c.id, c.template)
	switch {
	case c.id == 0:
		node = "none"
	case !c.running:
		node += " exited"
	case c.told:
		node += " stopping"
	}
	says := "down"
	if shown.running {
		says = "running"
	}
	if (shown.unpulled != image{}) {
		says = "cannot pull " + shown.unpulled.String()
	}
	return fmt.Sprintf("target %s | spec %s gen %d gate %c | status #%d %s gen %d echo %c | node %s",
		s.target, p.template, p.generation, p.gate, shown.id, says, shown.observed, cmp.Or(shown.echo, '-'), node)
}
