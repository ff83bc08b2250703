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

func TestTheGateOpensAsSoonAsTheRightContainerRuns(t *testing.T) {
	r := running(t, a(probed))
	r.aim(a(image("unready"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	require.Equal(t, "hub/app:unready", r.truth("a").Image)
	require.True(t, r.gateOpen())
	r.settle()
	require.False(t, r.ready(), "the probe keeps the pod out of service")
	r.aim(a(image("2"))).finishesTruly()
}

func TestTheGateStaysClosedBetweenBatches(t *testing.T) {
	r := running(t, a(probed))
	r.options.Priorities = map[string]int{"a": 1}
	r.aim(a(image("unready")), b(image("2"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	require.False(t, r.gateOpen())
}

func TestAPlainImageChangeWithAProbeCostsNoReadAndFourWrites(t *testing.T) {
	r := running(t, a(probed))
	require.Zero(t, r.aim(a(image("2"))).finishesTruly())
	requests := r.requests()
	require.Subset(t, list("patch/", "patch/status"), requests)
	require.LessOrEqual(t, len(requests), 4)
}

func TestADrainJustAfterTheGateOpenedWaitsForTheEchoAndNoTimer(t *testing.T) {
	for name, moves := range map[string][]fake.Move{"unseen": nil, "seen": {fake.Observe}} {
		t.Run(name, func(t *testing.T) {
			r := running(t)
			r.aim(a(image("2"))).reaches(inplace.Done, "")
			r.move(moves...)
			require.False(t, r.ready())
			r.aim(a(image("3"))).expect(inplace.Waiting, inplace.ReasonDraining)
			require.Zero(t, r.finishesTruly())
			require.Equal(t, list("a", "a"), r.restarted())
		})
	}
}

func TestALateAnswerToADrainThatWasCalledOffRestartsNothing(t *testing.T) {
	r := running(t)
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Observe)
	r.aim().expect(inplace.Done, "")
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Publish)
	require.False(t, r.ready(), "the kubelet answers the first closing, and may take up the opening next")
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	require.Zero(t, r.finishesTruly(), "the echo needs no timer")
}

func TestALateAnswerToAnUnknownGateThatWasCalledOffRestartsNothing(t *testing.T) {
	r := running(t)
	r.aim(a(image("2"))).reaches(inplace.Done, "")
	r.move(fake.Observe)
	r.aim(a(image("3"))).expect(inplace.Waiting, inplace.ReasonDraining)
	require.Equal(t, corev1.ConditionUnknown, condition.Get(r.pod(), inplace.DefaultGate).Status)
	r.move(fake.Publish)
	require.True(t, r.ready(), "the kubelet answers the opening")
	r.move(fake.Act, fake.Observe)
	r.aim(a(image("2"))).expect(inplace.Done, "")
	r.aim(a(image("3"))).reconcile()
	r.move(fake.Publish)
	require.False(t, r.ready(), "the kubelet answers the first closing, and may take up the opening next")
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.finishesTruly()
}

func TestALateAnswerIsRememberedThroughTheDrainsThatAreCalledOffAfterIt(t *testing.T) {
	for name, c := range map[string]struct{ observed, published int }{
		"the Unknown is answered in the fourth drain":                          {observed: 2, published: 4},
		"the first False is answered in the third drain, and nothing after it": {observed: 1, published: 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t)
			for drain := 1; ; drain++ {
				r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
				if drain == c.observed {
					r.move(fake.Observe)
				}
				if drain == c.published {
					r.move(fake.Publish)
					require.False(t, r.ready())
					require.NotEqual(t, inplace.ReasonRestarting, r.reconcile().Reason)
				}
				if drain == 4 {
					break
				}
				r.aim().expect(inplace.Done, "")
				if drain >= 2 {
					require.Equal(t, "UnknownDrainCalledOff", condition.Get(r.pod(), inplace.DefaultGate).Reason)
				}
			}
			r.finishesTruly()
		})
	}
}

// An agent needs the gate to be False both times, so the two answers look alike.
func TestUnderAnAgentALateAnswerToADrainIsWaitedOut(t *testing.T) {
	r := running(t)
	r.options.StaleEnv = inplace.StaleEnvAgent
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Observe)
	r.aim().expect(inplace.Done, "")
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Publish)
	r.expect(inplace.Waiting, inplace.ReasonGracePeriod)
	r.finishesTruly()
}

func TestACrashIsNoAnswerToAClosedGate(t *testing.T) {
	r := running(t)
	r.crash("a")
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Publish)
	require.False(t, r.ready(), "the kubelet has seen the crash, and not the gate")
	r.expect(inplace.Waiting, inplace.ReasonGracePeriod)
	r.move(fake.Act, fake.Publish)
	require.True(t, r.ready())
	r.finishesTruly()
}

// warmingUp returns a rig whose gate has just closed, on a new container that is not ready.
func warmingUp(t *testing.T, options inplace.TargetOptions) *rig {
	r := running(t, a(probed))
	r.aim(a(image("unready"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	r.settle()
	r.options = options
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonGracePeriod)
	return r
}

func TestADrainWaitsAMinuteAtMostForAContainerThatMayTurnReady(t *testing.T) {
	r := warmingUp(t, inplace.TargetOptions{Deadline: 10 * time.Second})
	r.clock.Step(20 * time.Second)
	require.Equal(t, 40*time.Second, r.expect(inplace.Waiting, inplace.ReasonDraining).RequeueAfter)
	r.clock.Step(40 * time.Second)
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
}

func TestAContainerThatKeepsComingUpDoesNotKeepADrainWaiting(t *testing.T) {
	r := warmingUp(t, inplace.TargetOptions{})
	r.pass(50 * time.Second)
	r.crash("a")
	r.settle()
	require.Equal(t, 15*time.Second, r.expect(inplace.Waiting, inplace.ReasonDraining).RequeueAfter)
}

func TestAContainerThatComesUpAgainDoesNotCallOffAPause(t *testing.T) {
	r := running(t, a(probed))
	r.aim(a(image("unready"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	r.pass(time.Minute)
	r.options.Pauses = []inplace.PausePoint{inplace.PauseBeforeRestart}
	r.aim().reconcile()
	r.pass(5 * time.Second)
	paused := r.reconcile().Pause
	require.NotNil(t, paused)
	r.crash("a")
	r.settle()
	require.Equal(t, paused, r.reconcile().Pause)
}

func TestAContainerThatIsUnlikelyToTurnReadyHoldsBackNoRollback(t *testing.T) {
	for tag, after := range map[string]time.Duration{"unready": time.Minute, "later": 2 * time.Second, "crash": 0, "bad": 0} {
		t.Run(tag, func(t *testing.T) {
			r := running(t, a(probed))
			r.aim(a(image(tag))).send()
			r.settle()
			r.reconcile()
			r.pass(after)
			r.pass(after)
			r.aim().reconcile()
			r.clock.Step(5 * time.Second)
			r.reconcile()
			require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
		})
	}
}

func TestADrainThatHasLedToARestartWaitsForNoOtherContainer(t *testing.T) {
	r := warmingUp(t, inplace.TargetOptions{})
	r.setImage("2", fake.Image{NeverReady: true})
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	r.settle()
	r.aim(a(image("3"))).reconcile()
	require.Equal(t, "hub/app:3", r.pod().Spec.Containers[0].Image)
}

func TestTheLastQuestionOfAProofOpensTheGate(t *testing.T) {
	r := running(t)
	r.aim(a(image("alias"))).reaches(inplace.Done, "")
	require.True(t, r.ready(), "the pod has to wait for one more sync")
}

func TestAContainerThatReplacedOneShownForTheSpecNeedsNoMoreProof(t *testing.T) {
	r := running(t)
	r.aim(a(image("alias"))).send()
	r.crash("a")
	r.move(fake.Act, fake.Publish)
	r.expect(inplace.Waiting, inplace.ReasonSettling)
	for range 20 {
		if truth := r.truth("a"); truth.Image == "hub/app:alias" && truth.ID == r.pod().Status.ContainerStatuses[0].ContainerID {
			break
		}
		require.False(t, r.gateOpen())
		r.inch()
		r.reconcile()
	}
	require.True(t, r.gateOpen())
	r.finishesTruly()
}
