package search

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
)

// The variants keep their state in the gate's reason.
const (
	openedEarly = "OpenedEarly "
	closedAgain = "ClosedAgain"
)

// openEarly opens the gate once the kubelet has observed the image write, if may allows it. The engine
// takes over again when a new container shows. With a patience, the gate closes if none has by then.
// It is for one change of a settled pod.
func openEarly(may func(status) bool, patience time.Duration) variant {
	return func(s *server, v view, engine reaction) reaction {
		p, reason := v.pod, s.strings[v.pod.gateReason]
		if p.image != v.target.image || p.image.tag == unpullable || p.generation == 1 || p.status.id != 1 {
			return engine
		}
		r := reaction{phase: inplace.Waiting}
		opened, err := time.Parse(openedEarly+time.RFC3339, reason)
		switch left := patience - now().Sub(opened); {
		case p.gate != open && reason != closedAgain && p.status.observed == p.generation && may(p.status):
			p.gate, p.gateReason = open, s.text(openedEarly+now().Format(time.RFC3339))
		case err != nil:
			return engine
		case patience == 0:
			return r
		case left > 0:
			r.requeue = left
			return r
		default:
			p.gate, p.gateReason = 'F', s.text(closedAgain)
		}
		r.writes = []pod{p}
		return r
	}
}

func TestOpeningTheGateBeforeTheNewContainerShows(t *testing.T) {
	always := func(status) bool { return true }
	for _, c := range []struct {
		name    string
		variant variant
		// survives says that it is safe with a kubelet restart too.
		survives bool
	}{
		{"once the write is observed", openEarly(always, 0), false},
		{"and closing it again after a second", openEarly(always, time.Second), false},
		{"once the old container shows as down", openEarly(func(s status) bool { return !s.running }, 0), true},
	} {
		t.Run(c.name, func(t *testing.T) {
			sc := scenario{source: sources()[0], env: noEnv, bounds: bounds{changes: 1, exits: 1, pauses: 1}, codes: []int32{0}, variant: c.variant}
			got, err := explore(sc)
			require.NoError(t, err)
			assert.Empty(t, got.broken, "with no kubelet restart")

			sc.bounds.restarts = 1
			got, err = explore(sc)
			require.NoError(t, err)
			if c.survives {
				assert.Empty(t, got.broken)
				return
			}
			t.Log("\n" + got.broken[readyWhileStopping])
			assert.Equal(t, 1, strings.Count(got.broken[readyWhileStopping], "the kubelet restarts"))
		})
	}
}

func TestTwoKubeletRestartsDefeatTheProof(t *testing.T) {
	got, err := explore(scenario{source: sources()[0], env: noEnv, bounds: bounds{changes: 1, exits: 1, restarts: 2}, codes: []int32{0}})
	require.NoError(t, err)
	t.Log("\n" + got.broken[falseDone])
	assert.Equal(t, 2, strings.Count(got.broken[falseDone], "the kubelet restarts"))
}

func TestTheSearchCatchesABadController(t *testing.T) {
	for _, c := range []struct {
		name    string
		variant variant
		want    criterion
	}{
		{"no drain", func(_ *server, v view, engine reaction) reaction {
			if v.pod.image == v.target.image {
				return reaction{}
			}
			v.pod.image = v.target.image
			engine.writes = []pod{v.pod}
			return engine
		}, stoppedWhileReady},
		{"the gate stays closed", func(_ *server, _ view, engine reaction) reaction {
			if len(engine.writes) > 0 && engine.writes[0].gate == open {
				return reaction{phase: inplace.Waiting}
			}
			return engine
		}, neverEnds},
		{"questions without end", func(_ *server, v view, engine reaction) reaction {
			if v.pod.gate == open || v.pod.status.echo != v.pod.gate {
				return engine
			}
			v.pod.gate = 'F' + 'U' - v.pod.gate
			return reaction{writes: []pod{v.pod}}
		}, goesInCircles},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := explore(scenario{source: sources()[0], env: noEnv, bounds: bounds{changes: 1}, codes: []int32{0}, variant: c.variant})
			require.NoError(t, err)
			assert.Contains(t, got.broken, c.want)
		})
	}
}
