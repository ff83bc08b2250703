package workload

import (
	"math"
	"strconv"
)

// This file says whether an evicted pod would come back.

// A sequence is how a StatefulSet's controller goes through the pods: up from the ordinal start, until
// it meets one that it cannot pass.
type sequence struct {
	start int
	// ordered says that it passes only pods that are available, as under the policy OrderedReady.
	ordered bool
	// old is how many of the lowest ordinals it would make from the old revision. Under RollingUpdate with no
	// rollingUpdate block, that is the number of pods whose label names that revision.
	old int
}

func (s *sequence) makesOldPods() bool { return s != nil && s.old > 0 }

// An obstacle is the first pod that the controller may not pass. It makes none of a higher ordinal.
type obstacle struct {
	ordinal int
	why     string
}

func (p *pass) findObstacle() obstacle {
	for i := 0; p.sequence != nil && i < p.Replicas; i++ {
		ordinal := p.sequence.start + i
		name := p.Owner.GetName() + "-" + strconv.Itoa(ordinal)
		switch m := p.byName[name]; {
		case m == nil || m.goal.role == stray:
			return obstacle{ordinal, "pod " + name + " is missing"}
		case m.goal.jams:
			return obstacle{ordinal, "pod " + name + " lacks a claim"}
		case p.sequence.ordered && (!p.available(m) || m.started || m.pod.UID == m.deleted):
			return obstacle{ordinal, "pod " + name + " is not available"}
		}
	}
	return obstacle{ordinal: math.MaxInt}
}
