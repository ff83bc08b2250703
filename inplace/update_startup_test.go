package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const startupProbe = `startupProbe: {exec: {command: [started]}, periodSeconds: 10}`

// slowToStart returns a rig whose images pass their startup probe after 25 seconds.
func slowToStart(t *testing.T, version string, gated bool, base ...string) *rig {
	r := newRig(t, fake.Options{Version: version})
	for tag, content := range map[string]string{"1": "1", "alias": "1", "2": "2"} {
		r.setImage(tag, fake.Image{Content: content, StartTime: 25 * time.Second})
	}
	r.launch(gated, base...).pass(time.Minute)
	r.pass(time.Minute)
	r.finish()
	return r
}

// requireNoEarlyEnd runs the update to Done. Until the named container has been replaced by one that has
// started, the pod must not be Ready, and from 1.35 only the closed gate sees to that.
func (r *rig) requireNoEarlyEnd(name string) {
	r.t.Helper()
	old, gated := r.truth(name).ID, len(r.pod().Spec.ReadinessGates) > 0
	inherits := r.Capabilities().Version.Minor() >= 35
	for range 200 {
		result := r.reconcile()
		now := r.truth(name)
		if gated && now.ID != old && !now.Started {
			require.False(r.t, condition.IsTrue(r.pod(), corev1.PodReady), "Ready before the start")
			require.False(r.t, inherits && r.gateOpen(), "the gate is open before the start")
		}
		if result.Phase != inplace.Waiting {
			require.Equal(r.t, inplace.Done, result.Phase, result.String())
			require.True(r.t, now.ID != old && now.Started, "done before the start")
			return
		}
		if moved, err := r.Kubelet().Step(r.ctx, r.key); err != nil || !moved {
			r.clock.Step(time.Second)
		}
	}
	require.FailNow(r.t, "the update does not end", r.reconcile().String())
}

func TestNothingIsDoneBeforeTheNewContainerHasPassedItsStartupProbe(t *testing.T) {
	for name, c := range map[string]struct{ container, base, change string }{
		"an image":               {"a", a(startupProbe), a(image("2"))},
		"the same content":       {"a", a(startupProbe), a(image("alias"))},
		"a resize":               {"a", a(startupProbe + ", " + restartsForCPU), a(cpu("200m"))},
		"with a readiness probe": {"a", a(startupProbe + ", readinessProbe: {tcpSocket: {port: 80}}"), a(image("2"))},
		"a sidecar":              {"side", side(startupProbe), side(image("2"))},
	} {
		for _, version := range list("1.34", "1.35", "1.37") {
			for gating, gated := range map[string]bool{"gate": true, "no gate": false} {
				t.Run(name+"/"+version+"/"+gating, func(t *testing.T) {
					slowToStart(t, version, gated, c.base).aim(c.change).requireNoEarlyEnd(c.container)
				})
			}
		}
	}
}

func TestAKubeletThatStallsOverTheProbesTurnOpensNoGate(t *testing.T) {
	r := slowToStart(t, "1.37", true, a(startupProbe))
	r.aim(a(image("2"))).write()
	r.settle()
	require.True(t, r.pod().Status.ContainerStatuses[0].Ready)
	for range 6 {
		r.expect(inplace.Waiting, inplace.ReasonSettling)
		r.clock.Step(4 * time.Second)
	}
	require.False(t, r.gateOpen())
	r.finish()
}

func TestAContainerThatStartsAtOnceWaitsOnePeriodOnlyFrom135(t *testing.T) {
	for version, want := range map[string]time.Duration{"1.34": 0, "1.35": 10 * time.Second} {
		r := newRig(t, fake.Options{Version: version}).start(a(startupProbe))
		began := r.clock.Now()
		r.aim(a(image("2"))).finish()
		require.Equal(t, want, r.clock.Since(began), version)
	}
}
