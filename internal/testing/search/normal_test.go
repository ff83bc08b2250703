package search

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/record"
)

// Generations and container IDs only grow, so histories that differ would never meet again. This file
// renumbers them. It relies on the engine to compare a generation only with the pod's and the question's,
// and restart counts only with one another. Each script is replayed with the true numbers.

// The generations that remain.
const (
	beforeQuestion = iota + 1
	sinceQuestion
	present
)

// numbers are those that a record holds. Zero is none.
type numbers struct{ oldestID, question uint8 }

// A renumbering lowers the IDs in a record, and replaces the generation that it asks for.
type renumbering struct {
	progress     text
	by, question uint8
}

// edit hands change the decoded record, and each of its container IDs.
func (s *server) edit(t text, change func(p *record.Progress, ids []*string)) text {
	var p record.Progress
	if json.Unmarshal([]byte(s.strings[t]), &p) != nil {
		return t
	}
	var ids []*string
	for _, c := range p.Containers {
		if c.Restart != nil {
			ids = append(ids, &c.Restart.ContainerID)
		}
		if c.Env != nil {
			ids = append(ids, &c.Env.ContainerID)
		}
		if c.Seen != nil {
			ids = append(ids, &c.Seen.ContainerID)
		}
	}
	change(&p, ids)
	return s.text(p.Encode())
}

// parseID takes the empty ID for the first, whose restart count it shares.
func parseID(id string) uint8 {
	n, _ := strconv.ParseUint(strings.TrimPrefix(id, runtimePrefix), 10, 8)
	return max(uint8(n), 1)
}

func (s *server) numbersIn(t text) numbers {
	n, known := s.numbers[t]
	if !known {
		s.edit(t, func(p *record.Progress, ids []*string) {
			n.question = uint8(p.Question.Generation())
			for _, id := range ids {
				if n.oldestID == 0 || parseID(*id) < n.oldestID {
					n.oldestID = parseID(*id)
				}
			}
		})
		s.numbers[t] = n
	}
	return n
}

func (s *server) renumber(r renumbering) text {
	t, known := s.renumbered[r]
	if known {
		return t
	}
	t = s.edit(r.progress, func(p *record.Progress, ids []*string) {
		for _, id := range ids {
			if r.by > 0 {
				*id = containerID(parseID(*id) - r.by)
			}
		}
		for _, c := range p.Containers {
			// This is only history.
			if c.Planned = 0; c.Restart != nil {
				c.Restart.Count -= int32(r.by)
			}
		}
		if r.question > 0 {
			p.Question = ack.Question(strconv.Itoa(int(r.question)))
		}
		if p.Deadline != nil {
			p.Deadline = ptr.To(now().Add(never))
		}
		if p.Drain != nil && p.Drain.Until != nil && p.Drain.Until.Before(now()) {
			p.Drain.Until = ptr.To(now())
		}
	})
	s.renumbered[r] = t
	return t
}

// normal returns the state that stands for all which differ from st only in their numbering.
func (s *server) normal(st state) state {
	p, k, stored := &st.pod, &st.kubelet, s.numbersIn(st.pod.progress)
	r := renumbering{progress: p.progress}
	if oldest := p.status.id; oldest > 1 {
		if stored.oldestID > 0 {
			oldest = min(oldest, stored.oldestID)
		}
		r.by = oldest - 1
		p.status.id, st.container.id = p.status.id-r.by, st.container.id-r.by
	}

	latest := p.generation
	rank := func(generation uint8) uint8 {
		switch {
		case generation == 0:
			return 0
		case generation >= latest || !s.generation:
			return present + max(generation, latest) - latest
		case stored.question > 0 && generation >= stored.question:
			return sinceQuestion
		}
		return beforeQuestion
	}
	r.question, p.generation, p.status.observed = rank(stored.question), present, rank(p.status.observed)
	for i := range k.pending() {
		k.versions[i].generation = rank(k.versions[i].generation)
	}
	k.n = uint8(len(slices.Compact(k.pending())))
	p.progress = s.renumber(r)
	if s.asksByGeneration() {
		// Some earlier update may have left the toleration.
		p.tolerationSeconds = 1
	}
	return st
}
