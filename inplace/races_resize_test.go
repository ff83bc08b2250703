package inplace_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// slowToResize returns a rig whose kubelet shows a resize in status.resize, and takes this long over it.
func slowToResize(t *testing.T, takes time.Duration) *rig {
	return newRig(t, fake.Options{Version: "1.32", ResizeGate: ptr.To(true), Kubelet: fake.KubeletOptions{ResizeTime: takes}}).start()
}

func (r *rig) cpuInForce(name string) string {
	requests := r.truth(name).Resources.Requests
	return requests.Cpu().String()
}

func TestRaceAResizeThatIsInProgressIsNotReplaced(t *testing.T) {
	r := slowToResize(t, 20*time.Second)
	r.aim(a(cpu("200m"))).sendContainers()
	r.settle()
	require.Equal(t, corev1.PodResizeStatusInProgress, r.pod().Status.Resize)
	require.Equal(t, "100m", r.cpuInForce("a"))

	r.aim().sendContainers()
	require.Equal(t, "200m", r.cpuInForce("a"), "the way back was written before the first resize had ended")
	r.finishesTruly()
	require.Equal(t, "100m", r.cpuInForce("a"))
	require.Empty(t, r.restarted())
}

func TestRaceARecordedResizeIsSentAlthoughAnotherIsUnfinished(t *testing.T) {
	r := slowToResize(t, time.Hour)
	r.aim(a(cpu("200m"))).endsAs(inplace.Stalled, inplace.ReasonResizing)
	r.aim(a(cpu("200m")), b(cpu("50m"))).failToResize()
	require.Equal(t, corev1.PodResizeStatusInProgress, r.pod().Status.Resize)

	r.reconcile()
	require.Equal(t, "50m", r.pod().Spec.Containers[1].Resources.Requests.Cpu().String())
	r.pass(time.Hour)
	r.pass(time.Hour)
	r.finishesTruly()
	require.Equal(t, list("200m", "50m"), list(r.cpuInForce("a"), r.cpuInForce("b")))
	require.Empty(t, r.restarted())
}

func TestRaceAPausedKubeletShowsNoRoomForAResizeThatWasReplaced(t *testing.T) {
	r := slowToResize(t, 0)
	r.aim(a(cpu("8"))).reaches(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
	r.aim(a(cpu("1"))).overtake()
	// This server marks a resize as Proposed, and a sync that was under way puts the old answer back.
	r.patch("status: {resize: Infeasible}", "status")
	for range 10 {
		r.clock.Step(tick)
		r.expectWaiting()
	}
	require.EqualValues(t, "Infeasible", r.pod().Status.Resize)

	r.finishesTruly()
	require.Equal(t, "1", r.cpuInForce("a"))
	require.Empty(t, r.restarted())
}

func TestRaceARaiseThatLeavesTheContainerUnableToStartIsRolledBack(t *testing.T) {
	r := running(t, limited(a(restartsForCPU))...)
	r.pass(time.Minute)
	r.aim(a(limits(moreCPU))).sendContainers()
	r.crash("a")
	r.move(fake.Observe)
	r.reaches(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
	require.False(t, r.truth("a").Running)
	require.Equal(t, "1", r.pod().Spec.Containers[0].Resources.Limits.Cpu().String())

	r.aim().finishesTruly()
	inForce := r.truth("a").LimitsInForce
	require.Equal(t, "200m", inForce.Cpu().String())
	r.requireServing()
}

// The kubelet holds back a start at a size at which the container has lately been restarted.
func TestRaceARaiseRestartsTheContainerIntoABackOff(t *testing.T) {
	t.Run("no probe", func(t *testing.T) { raiseIntoABackOff(t, restartsForMemory, 0) })
	// Times are in whole seconds, so only a longer run shows that the container was ready.
	t.Run("a startup probe", func(t *testing.T) { raiseIntoABackOff(t, restartsForMemory+", "+startupProbe, 5*time.Second) })
}

func raiseIntoABackOff(t *testing.T, container string, lastRun time.Duration) {
	t.Helper()
	r := newRig(t, fake.Options{Kubelet: fake.KubeletOptions{Backoff: 2 * time.Minute}})
	r.start(limited(a(container), a(limits(moreMemory)))...)
	r.pass(time.Minute)
	r.crash("a")
	r.pass(time.Minute)
	r.aim(a(limits("memory: 128Mi"))).reaches(inplace.Done, "")
	r.clock.Step(lastRun)
	r.aim().until("the container is in a back-off", func() bool { return r.showsBackOff("a") })
	require.Equal(t, "512Mi", r.pod().Spec.Containers[0].Resources.Limits.Memory().String())

	r.finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
	require.Equal(t, list("a", "a"), r.restarted())
}

func TestRaceARestartingRaiseFollowsAnImageThatHasArrivedButIsNotReady(t *testing.T) {
	r := running(t, limited(a(probed), a(restartsForMemory))...)
	r.aim(a(image("unready"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	require.Equal(t, "hub/app:unready", r.truth("a").Image)
	require.False(t, r.shown("a").Ready)

	// More memory is all that it lacks.
	r.setImage("unready", fake.Image{})
	r.aim(a(image("unready") + ", " + limits(moreMemory))).finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
	require.Equal(t, list("a", "a"), r.restarted())
}

func TestRaceARaiseReplacesAResizeThatTheNodeHasNoRoomFor(t *testing.T) {
	r := running(t, limited(a(restartsForCPU))...)
	r.crowd()
	r.aim(a("resources: {requests: {cpu: 3}, limits: {cpu: 3}}")).reaches(inplace.Waiting, inplace.ReasonResizeDeferred)
	require.Equal(t, "3", r.pod().Spec.Containers[0].Resources.Requests.Cpu().String())
	require.Equal(t, "100m", r.cpuInForce("a"))

	took := r.aim(a(limits(moreCPU))).finishesTruly()
	require.Less(t, took, 4*time.Minute, "it waited for the deadline of the resize that it replaced")
	inForce := r.truth("a").LimitsInForce
	require.Equal(t, "1", inForce.Cpu().String())
	require.Equal(t, list("a"), r.restarted())
}

// Up to 1.31 an infeasible resize freezes the status, so no container is seen to run until it is replaced.
func TestRaceARaiseReplacesTheResizeThatHasFrozenTheStatus(t *testing.T) {
	small := limits("memory: 16Mi")
	r := newRig(t, fake.Options{Version: "1.31", ResizeGate: ptr.To(true)}).start(b(small), side(small), initial(small))
	r.options.StuckResize.Infeasible = inplace.RemedyStall
	r.aim(a(image("2"))).sendContainers()
	r.aim(a(image("2") + ", " + cpu("8"))).overtake()
	r.pass(time.Minute)
	require.Equal(t, "hub/app:2", r.truth("a").Image)
	require.NotEqual(t, r.truth("a").ID, r.shown("a").ContainerID)

	r.aim(a(image("2") + ", " + limits(moreMemory))).finishesTruly()
	require.Equal(t, list("100m", "512Mi"), list(r.cpuInForce("a"), r.memoryInForce()))
}

func TestRaceARecordedRaiseIsSentAlthoughRecordingItBeganARestart(t *testing.T) {
	r := running(t, limited(a(restartsForMemory))...)
	r.aim(a(limits(moreMemory))).failToResize()
	r.settle()
	require.False(t, r.ready())
	require.Zero(t, r.truth("a").RestartCount)

	r.reconcile()
	require.Equal(t, "512Mi", r.pod().Spec.Containers[0].Resources.Limits.Memory().String())
	r.finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
	require.Equal(t, list("a"), r.restarted())
}

// restartingRaise returns a rig whose kubelet has yet to see a higher limit, for which it will restart
// container a. That has run for the given time.
func restartingRaise(t *testing.T, age time.Duration, base ...string) *rig {
	r := running(t, limited(append(base, a(restartsForMemory))...)...)
	r.pass(age)
	r.aim(a(limits(moreMemory))).sendContainers()
	return r
}

// endsInDoubt requires that the pod's cgroup has missed a raise which the status shows, and that the caller is told.
func (r *rig) endsInDoubt() {
	r.t.Helper()
	require.Equal(r.t, "512Mi", r.shown("a").Resources.Limits.Memory().String())
	require.NotEqual(r.t, "512Mi", r.memoryInForce())
	r.reaches(inplace.Stalled, inplace.ReasonLimitInDoubt)
	r.requireServing()
	require.Empty(r.t, r.restarted())
}

func TestRaceAnotherContainersTroubleCastsNoDoubtOnARaise(t *testing.T) {
	r := restartingRaise(t, time.Minute)
	r.crash("b")
	r.move(fake.Observe, fake.Publish)
	require.NotNil(t, r.shown("b").State.Terminated)
	require.Equal(t, "128Mi", r.memoryInForce())

	r.finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
	require.Equal(t, list("a"), r.restarted())
}

func TestRaceASandboxDiesJustAsARaiseRestartsItsContainer(t *testing.T) {
	r := restartingRaise(t, time.Minute, a(probed))
	address := r.pod().Status.PodIP
	require.NoError(t, r.Kubelet().KillSandbox(r.key))
	r.move(fake.Observe)
	r.settle()
	require.NotEqual(t, address, r.pod().Status.PodIP)
	r.endsInDoubt()
}

func TestRaceAContainerFailsWithinASecondJustAsItsLimitRises(t *testing.T) {
	// An exit with 0 or 143 passes for the kubelet's own stop, and the miss then goes unnoticed.
	for _, code := range []int32{1, 137} {
		t.Run(fmt.Sprint("code ", code), func(t *testing.T) {
			r := restartingRaise(t, 0)
			require.NoError(t, r.Kubelet().Exit(r.key, "a", code))
			r.move(fake.Observe)
			r.settle()
			exit := r.shown("a").LastTerminationState.Terminated
			require.Equal(t, exit.StartedAt, exit.FinishedAt)
			r.endsInDoubt()
		})
	}
}

func TestRaceADeferredResizeFollowsOneWhoseRestartHasBegun(t *testing.T) {
	eachForm(t, func(t *testing.T, r *rig) {
		r.setImage("1", fake.Image{StopTime: 12 * time.Second})
		free := r.start(a(restartsForMemory)).crowd()
		const lessMemory = "resources: {requests: {memory: 32Mi}, limits: {memory: 100Mi}}"
		r.aim(a(lessMemory)).sendContainers()
		r.until("the container is told to stop", func() bool { return r.truth("a").Stopping })

		r.aim(a(lessMemory), a(cpu("3"))).overtake()
		r.reaches(inplace.Stalled, inplace.ReasonResizeDeferred)
		require.Equal(t, list("a"), r.restarted())
		r.requireServing()

		free()
		r.finishesTruly()
		require.Equal(t, "3", r.cpuInForce("a"))
		require.Equal(t, list("a"), r.restarted())
	})
}
