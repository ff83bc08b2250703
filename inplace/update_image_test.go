package inplace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func (r *rig) restarts(name string) [2]int32 {
	r.t.Helper()
	planned, unplanned, err := inplace.Restarts(r.pod(), name)
	require.NoError(r.t, err)
	return [2]int32{planned, unplanned}
}

func (r *rig) progress() inplace.Status {
	r.t.Helper()
	status, err := inplace.Progress(r.pod(), r.clock.Now())
	require.NoError(r.t, err)
	return status
}

func TestAPlainImageChangeNeverWaitsForTheClock(t *testing.T) {
	r := running(t).aim(a(image("2")))
	require.Equal(t, inplace.Done, r.progress().Phase)
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	require.True(t, inplace.Unavailable(r.pod()), "before the kubelet has noticed the gate")
	require.Equal(t, inplace.ReasonPending, r.progress().Reason)
	require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
	r.settle()
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	// Read just after the patch, the old container is still ready.
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	require.Equal(t, inplace.ReasonRestarting, r.progress().Reason)
	r.settle()
	r.expect(inplace.Done, "")
	require.Equal(t, inplace.Done, r.progress().Phase)
	require.True(t, r.gateOpen())
	require.Equal(t, [2]int32{1, 0}, r.restarts("a"))
}

func TestAnotherNameForTheSameContentCompletesOnProofWithNoTimePassing(t *testing.T) {
	r := running(t).aim(a(image("alias")))
	r.write()
	for range 4 {
		r.settle()
		r.reconcile()
	}
	r.expect(inplace.Done, "")
	require.Equal(t, "hub/app:alias", r.truth("a").Image)
	require.Equal(t, list("a"), r.restarted())
}

func TestACrashAsThePatchLandsIsNotThePlannedRestart(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	require.NoError(t, r.Kubelet().Crash(r.key, "a"))
	r.move(fake.Act, fake.Publish)
	require.Equal(t, "hub/app:1", r.truth("a").Image)
	r.expect(inplace.Waiting, inplace.ReasonSettling)
	r.finish()
	require.Equal(t, "hub/app:2", r.truth("a").Image)
	require.Equal(t, [2]int32{1, 1}, r.restarts("a"))
}

func TestAnotherContainersCrashIsNeitherThePlannedRestartNorInItsWay(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	for range 2 {
		require.NoError(t, r.Kubelet().Crash(r.key, "b"))
		r.move(fake.Act, fake.Publish)
	}
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	r.settle()
	require.False(t, r.truth("b").Running)
	r.expect(inplace.Done, "")
	require.Equal(t, [2]int32{1, 0}, r.restarts("a"))
	require.Equal(t, [2]int32{0, 1}, r.restarts("b"))
}

func TestAFailingImageStallsUntilAnotherSupersedesIt(t *testing.T) {
	for _, c := range []struct {
		tag, next string
		reason    inplace.Reason
		message   string
	}{
		{"bad", "1", inplace.ReasonImagePullFailed, "not found"},
		{"bad", "2", inplace.ReasonImagePullFailed, "not found"},
		{"crash", "1", inplace.ReasonContainerCrashed, "exited with code 1"},
		{"crash", "2", inplace.ReasonContainerCrashed, "CrashLoopBackOff"},
		{"unready", "2", inplace.ReasonContainerNotReady, "not ready"},
	} {
		t.Run(c.tag+" then "+c.next, func(t *testing.T) {
			r := running(t).aim(a(image(c.tag)))
			result := r.endsAs(inplace.Stalled, c.reason)
			require.Contains(t, result.Message, c.message)
			require.NotZero(t, result.Since)
			require.Equal(t, c.reason, r.progress().Reason)
			require.Equal(t, c.tag == "unready", r.gateOpen(), "the gate is open once the new container runs")
			require.False(t, r.ready())

			// The old failure lingers in the status, and is not the new image's.
			require.Equal(t, inplace.Waiting, r.aim(a(image(c.next))).reconcile().Phase)
			r.finish()
			require.Equal(t, "hub/app:"+c.next, r.truth("a").Image)
		})
	}
}

func TestAnImageThatCrashesAfterPassingForGoodIsNotDoneWhileDown(t *testing.T) {
	r := running(t).aim(a(image("later")))
	r.finish()
	r.pass(time.Second)
	r.pass(time.Second)
	require.Contains(t, r.expect(inplace.Stalled, inplace.ReasonContainerCrashed).Message, "exited with code 1")
	r.aim(a(image("later")), labels("x: z")).expect(inplace.Stalled, inplace.ReasonContainerCrashed)
	r.aim(a(image("2"))).finish()
}

func TestThereAndBackIsNotDoneWhileTheOtherImageRuns(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	r.move(fake.Observe)
	r.aim().sendAhead()
	r.move(fake.Act, fake.Publish)
	require.Equal(t, "hub/app:2", r.truth("a").Image)
	r.reconcile()
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonSettling)
	r.finish()
	require.Equal(t, "hub/app:1", r.truth("a").Image)
	require.Equal(t, [2]int32{2, 0}, r.restarts("a"))
}

func TestThereAndBackUnseenByTheKubeletEnds(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	r.aim().sendAhead()
	r.finish()
	require.Empty(t, r.restarted())
}

func TestARollbackWaitsForTheKubeletToSeeWhatItTakesBack(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	require.Equal(t, 5*time.Second, r.aim().expect(inplace.Waiting, inplace.ReasonSettling).RequeueAfter)
	require.Equal(t, "hub/app:2", r.pod().Spec.Containers[0].Image)
	require.Zero(t, r.finishesTruly())
	require.Equal(t, list("a", "a"), r.restarted())
}

func TestARollbackOutwaitsAContainerThatIsSlowToStop(t *testing.T) {
	r := running(t, a(image("slow"))).aim(a(image("2")))
	r.write()
	r.settle()
	r.aim().expect(inplace.Waiting, inplace.ReasonSettling)
	r.pass(15 * time.Second)
	require.True(t, r.truth("a").Stopping)
	r.expect(inplace.Waiting, inplace.ReasonSettling)
}

func TestTheGracePeriodRunsFromWhenThePodIsUnready(t *testing.T) {
	r := running(t)
	r.options.GracePeriod = 30 * time.Second
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.clock.Step(time.Minute)
	r.settle()
	require.Equal(t, 30*time.Second, r.expect(inplace.Waiting, inplace.ReasonGracePeriod).RequeueAfter)
	r.pass(29 * time.Second)
	require.Equal(t, time.Second, r.expect(inplace.Waiting, inplace.ReasonGracePeriod).RequeueAfter)

	r.aim().expect(inplace.Done, "")
	require.True(t, r.gateOpen())
	require.NotContains(t, r.pod().Annotations, progressKey)
	r.settle()
	require.Empty(t, r.restarted(), "it was reverted in time")
}

func TestADrainThatTheKubeletNeverShowsStalls(t *testing.T) {
	r := running(t).aim(a(image("2")))
	deadline := r.clock.Now().Add(r.reconcile().RequeueAfter)
	r.clock.SetTime(deadline.Add(time.Hour))
	require.Equal(t, deadline, r.expect(inplace.Stalled, inplace.ReasonDraining).Since)
}

func TestAGateThatHasOnlyJustOpenedIsNotADrain(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	r.settle()
	r.expect(inplace.Done, "")
	r.move(fake.Observe)
	r.aim(a(image("3"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Publish)
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.finish()
	require.Equal(t, list("a", "a"), r.restarted())
}

func TestPrioritiesOrderRestartsUnderOneDrain(t *testing.T) {
	r := running(t, a(restartsForCPU))
	r.options.Priorities = map[string]int{"b": 5, "side": -1}
	r.aim(a(cpu("200m")), b(image("2")), side(image("2"))).write()
	require.Equal(t, "100m", r.pod().Spec.Containers[0].Resources.Requests.Cpu().String())
	r.finish()
	require.Equal(t, list("b", "a", "side"), r.restarted())
	gateWrites := 0
	for _, request := range r.TakeRequests() {
		if !request.Kubelet && strings.Contains(string(request.Body), string(inplace.DefaultGate)) {
			gateWrites++
		}
	}
	require.Equal(t, 2, gateWrites)
}

func TestANewTargetKeepsWhatTheLastOneStillOwed(t *testing.T) {
	r := running(t)
	r.options.Priorities = map[string]int{"a": 1}
	r.aim(a(image("unready")), b(image("2"))).endsAs(inplace.Stalled, inplace.ReasonContainerNotReady)
	require.Equal(t, "hub/app:1", r.truth("b").Image)
	r.aim(a(image("3")), b(image("2"))).finish()
	require.Equal(t, list("hub/app:3", "hub/app:2"), list(r.truth("a").Image, r.truth("b").Image))
}

func TestHoldStartsNothingAndFinishesWhatHasBegun(t *testing.T) {
	r := running(t).aim(a(image("2")))
	hold := func() inplace.Result {
		result, err := r.updater.Hold(r.ctx, r.pod(), r.target)
		require.NoError(t, err)
		return result
	}
	require.Equal(t, inplace.ReasonHeld, hold().Reason)
	require.Empty(t, r.requests())

	r.expect(inplace.Waiting, inplace.ReasonDraining)
	hold()
	require.False(t, r.gateOpen(), "the kubelet has yet to see the close")
	r.settle()
	hold()
	require.True(t, r.gateOpen(), "a drain is called off")

	r.write()
	r.aim(a(image("3")))
	require.Equal(t, inplace.ReasonRestarting, hold().Reason)
	r.settle()
	require.Equal(t, inplace.ReasonHeld, hold().Reason)
	require.True(t, r.gateOpen())
	require.Equal(t, "hub/app:2", r.pod().Spec.Containers[0].Image)
}

func TestAGateIsOpenedEvenIfThePodMustGoOrTheNameHasChanged(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.write()
	r.settle()
	r.options.Gate = "example.test/other"
	r.aim(spec("volumes: [{name: v}]")).expect(inplace.NeedsRecreate, inplace.ReasonImmutableField)
	require.True(t, r.gateOpen())
}

func TestRestartsKeepTheContentAndAreNotDrift(t *testing.T) {
	r := running(t)
	for i, id := range list("one", "two", "three") {
		r.options.Restart = inplace.Restart{ID: id, Containers: list("b")}
		require.Equal(t, list(pathB+" Restart RestartRequested"), changes(r.aim().plan()))
		r.finish()
		require.Len(t, r.restarted(), i+1)
		require.Equal(t, "1", r.truth("b").Content)
		require.Equal(t, inplace.UpToDate, r.plan().Verdict)
	}
	r.options.Restart = inplace.Restart{}
	require.Equal(t, inplace.UpToDate, r.aim().plan().Verdict)
}

func TestARestartWithNoDigestToPullCannotBeDone(t *testing.T) {
	r := running(t, b(image("local")))
	r.options.Restart = inplace.Restart{ID: "1", Containers: list("b")}
	r.aim().expect(inplace.NeedsRecreate, inplace.ReasonNoDigest)
	require.Empty(t, r.requests())
}

func TestARestartNeverPinsTheOldContentUnderANewName(t *testing.T) {
	r := running(t).aim(b(image("2")))
	r.write()
	r.options.Restart = inplace.Restart{ID: "1", Containers: list("b")}
	r.aim(b(image("2"))).finish()
	require.Equal(t, "hub/app:2", r.truth("b").Content)
}

func TestAContainerRestartsWithTheNewValueInPlace(t *testing.T) {
	t.Run("by option", func(t *testing.T) {
		r := running(t, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvRestart
		for i, value := range list("x", "z", "db") {
			r.aim(labels("app: " + value)).finish()
			require.Equal(t, value, r.truth("b").Env["APP"])
			require.Len(t, r.restarted(), i+1)
		}
	})
	t.Run("for a resize", func(t *testing.T) {
		r := running(t, a(readsAppLabel+", "+restartsForCPU))
		r.aim(labels("app: x"), a(cpu("200m"))).finish()
		require.Equal(t, "x", r.truth("a").Env["APP"])
	})
	t.Run("by an agent", func(t *testing.T) {
		r := running(t, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvAgent
		r.aim(labels("app: x")).endsAs(inplace.Stalled, inplace.ReasonAwaitingAgent)
		require.True(t, r.gateOpen(), "no agent has come by the deadline")
		require.NoError(t, r.Kubelet().Crash(r.key, "b"))
		r.finish()
		require.Equal(t, "x", r.truth("b").Env["APP"])

		r.aim(labels("app: z")).endsAs(inplace.Stalled, inplace.ReasonAwaitingAgent)
		r.aim(labels("app: x")).finish()
	})
}

func TestEveryWriteNamesThePodAndTheVersionThatWasRead(t *testing.T) {
	r := running(t)
	uid := r.pod().UID
	r.TakeRequests()
	r.aim(a(cpu("200m")), b(image("2"))).finish()
	routes := map[string]bool{}
	for _, request := range r.TakeRequests() {
		if request.IsWrite() && !request.Kubelet {
			routes[request.Subresource] = true
			require.Contains(t, string(request.Body), `"uid":"`+string(uid)+`","resourceVersion":"`)
		}
	}
	require.Len(t, routes, 3)
}
