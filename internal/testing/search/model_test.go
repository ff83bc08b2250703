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
	// gateFreshFor is the seconds that are left of SettlePeriod since the gate was last set to a closed status.
	gateFreshFor uint8
	status       status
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
	owed  bool
	drain drain
}

// A drain says whether the kubelet has to keep within SettlePeriod.
type drain uint8

const (
	askable drain = iota
	// timed means that the kubelet has yet to see the closed gate's last change, and that at some time since it could not be asked.
	timed
)

func (src source) drainOf(s *state) drain {
	unseen := s.pod.gate != open && slices.ContainsFunc(s.kubelet.pending(), func(v version) bool { return v.gate != s.pod.gate })
	if unseen && (s.drain == timed || s.pod.status.echo == 0) && !src.asksByGeneration() && !src.neighbour {
		return timed
	}
	return askable
}

// A kind is the part of a state by which it is looked up.
type kind struct {
	view
	container container
	stage     stage
	unpulled  image
	owed      bool
}

func (s *state) kind() kind {
	c := s.container
	c.toldFor = 0
	return kind{view{s.pod, s.target}, c, s.kubelet.stage, s.kubelet.unpulled, s.owed}
}

// allows reports whether all can happen to s that can to other, which is of the same kind.
func (s *state) allows(other *state) bool {
	a, b := s.left, other.left
	return s.kubelet.versions == other.kubelet.versions && a.changes >= b.changes && a.exits >= b.exits && a.restarts >= b.restarts &&
		(a.pauses > b.pauses || a.pauses == b.pauses && (s.kubelet.paused || !other.kubelet.paused)) &&
		s.kubelet.behindFor <= other.kubelet.behindFor && s.container.toldFor <= other.container.toldFor && s.drain <= other.drain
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
