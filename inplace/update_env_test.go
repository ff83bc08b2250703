package inplace_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// The kubelet may start a crashed container again before it has seen the resize.
func TestACrashDuringAResizeLeavesNoStaleEnv(t *testing.T) {
	crash := func(r *rig) {
		require.NoError(r.t, r.Kubelet().Crash(r.key, "b"))
		r.move(fake.Act)
	}
	t.Run("while it is being undone", func(t *testing.T) {
		r := running(t, b(readsCPUOfA))
		r.options.StaleEnv = inplace.StaleEnvRestart
		r.aim(a(cpu("200m"))).expect(inplace.Waiting, inplace.ReasonResizing)
		r.settle()
		r.expect(inplace.Waiting, inplace.ReasonDraining)
		r.aim(a(cpu("100m"))).expect(inplace.Waiting, inplace.ReasonResizing)
		crash(r)
		require.Equal(t, "200", r.truth("b").Env["CPU"])
		r.finish()
		require.Equal(t, "100", r.truth("b").Env["CPU"])
	})
	t.Run("an agent gets the settle period, with the pod drained", func(t *testing.T) {
		r := running(t, b(readsCPUOfA))
		r.options.StaleEnv = inplace.StaleEnvAgent
		r.aim(a(cpu("200m"))).expect(inplace.Waiting, inplace.ReasonResizing)
		crash(r)
		r.settle()
		r.expect(inplace.Waiting, inplace.ReasonDraining)
		r.settle()
		r.expect(inplace.Waiting, inplace.ReasonSettling)
		require.False(t, r.gateOpen())
		r.finish()
		require.Empty(t, r.restarted())
	})
	t.Run("by default it stalls, until the caller asks for a restart", func(t *testing.T) {
		r := running(t, b(readsCPUOfA))
		r.aim(a(cpu("200m")), b(image("2"))).expect(inplace.Waiting, inplace.ReasonResizing)
		crash(r)
		r.aim(a(cpu("200m"))).endsAs(inplace.Stalled, inplace.ReasonStaleEnv)
		require.False(t, inplace.Unavailable(r.pod()))
		require.Empty(t, r.restarted())
		r.options.Restart = inplace.Restart{ID: "1", Containers: list("b")}
		r.aim(a(cpu("200m"))).finish()
		require.Equal(t, "200", r.truth("b").Env["CPU"])
	})
}

func TestAForgedEnvRecordRespellsNoImage(t *testing.T) {
	r := running(t, b(readsAppLabel))
	r.setAnnotation(progressKey, `{"version":1,"state":"Updating","containers":{"b":{"env":{"containerID":"forged"}}}}`)
	r.endsAs(inplace.Stalled, inplace.ReasonStaleEnv)
	require.Empty(t, r.restarted())
	r.options.StaleEnv = inplace.StaleEnvIgnore
	r.aim().finish()
}

func TestARestartThatAwaitsADigestHoldsBackNoMend(t *testing.T) {
	r := running(t)
	r.aim(a(image("bad")), b(image("crash"))).run()
	r.options.Restart = inplace.Restart{ID: "1", Containers: list("b")}
	r.aim(a(image("2")), b(image("crash"))).endsAs(inplace.Stalled, inplace.ReasonContainerCrashed)
	require.True(t, r.truth("a").Running)
}

// Up to 1.31 an infeasible resize freezes the status, so only its replacement lets the restart show.
func TestAResizeThatThawsTheStatusDoesNotWaitForARestartToShow(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.31", ResizeGate: ptr.To(true)}).start(b(readsCPUOfA))
	r.options.StaleEnv, r.options.StuckResize.Infeasible = inplace.StaleEnvRestart, inplace.RemedyStall
	r.aim(b(image("2"))).send()
	r.aim(a("resources: {requests: {memory: 1Ti}, limits: {memory: 1Ti}}")).send()
	r.settle()
	r.aim(a("resources: {requests: {cpu: 200m, memory: 64Mi}, limits: {memory: 128Mi}}")).finish()
	require.Equal(t, "200", r.truth("b").Env["CPU"])
}
