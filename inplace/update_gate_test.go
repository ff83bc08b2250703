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

// Were the gate opened and closed again, a late answer to the first close could pass for one to the second.
func TestADrainThatIsCalledOffKeepsTheGateClosedUntilItIsAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*rig)
		closed  corev1.ConditionStatus
	}{
		"a ready pod":    {func(*rig) {}, corev1.ConditionFalse},
		"under an agent": {func(r *rig) { r.options.StaleEnv = inplace.StaleEnvAgent }, corev1.ConditionFalse},
		"a gate that has just opened": {func(r *rig) {
			r.aim(b(image("2"))).reaches(inplace.Done, "")
			r.base = list(b(image("2")))
			r.move(fake.Observe)
		}, corev1.ConditionUnknown},
	} {
		for ending, last := range map[string][]string{"it stays off": nil, "it is wanted again": list(a(image("2")))} {
			t.Run(name+"/"+ending, func(t *testing.T) {
				r := running(t)
				c.prepare(r)
				r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
				if c.closed == corev1.ConditionUnknown {
					r.move(fake.Publish, fake.Act)
					require.True(t, r.ready(), "the kubelet answers the opening")
				}
				r.move(fake.Observe)
				for range 3 {
					for _, to := range [][]string{nil, list(a(image("2")))} {
						r.aim(to...).expect(inplace.Waiting, inplace.ReasonDraining)
						require.Equal(t, c.closed, condition.Get(r.pod(), inplace.DefaultGate).Status)
					}
				}
				require.Zero(t, r.aim(last...).finishesTruly(), "the echo needs no timer")
				require.EqualValues(t, len(last), r.truth("a").RestartCount)
			})
		}
	}
}

func TestADrainThatIsCalledOffAndNeverAnsweredEndsAtTheDeadline(t *testing.T) {
	r := running(t)
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	require.Equal(t, 10*time.Minute, r.aim().expect(inplace.Waiting, inplace.ReasonDraining).RequeueAfter)
	r.clock.Step(10 * time.Minute)
	r.expect(inplace.Done, "")
	require.True(t, r.gateOpen())
}

func TestACrashIsNoAnswerToAClosedGate(t *testing.T) {
	r := running(t)
	r.crash("a")
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Publish)
	require.False(t, r.ready(), "the kubelet has seen the crash, and not the gate")
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.move(fake.Act, fake.Publish)
	require.True(t, r.ready())
	r.finishesTruly()
}

// warmingUp returns a rig whose gate has just closed, on a new container that is not ready.
func warmingUp(t *testing.T, version string) *rig {
	r := newRig(t, fake.Options{Version: version}).start(a(probed))
	r.aim(a(image("unready"))).reaches(inplace.Waiting, inplace.ReasonContainerNotReady)
	r.settle()
	r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	return r
}

func TestADrainOfAContainerThatMayTurnReadyWaitsForTheKubeletAndNoTimer(t *testing.T) {
	r := warmingUp(t, "1.34")
	r.clock.Step(2 * time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonDraining)
	r.settle()
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
}

func TestWithNoGenerationADrainOfAnUnreadyPodWaitsTheSettlePeriod(t *testing.T) {
	r := warmingUp(t, "1.33")
	r.pass(4 * time.Second)
	require.Equal(t, time.Second, r.expect(inplace.Waiting, inplace.ReasonDraining).RequeueAfter)
	r.pass(time.Second)
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
}

func TestAContainerThatKeepsComingUpDoesNotKeepADrainWaiting(t *testing.T) {
	for _, version := range list("1.33", "1.34") {
		r := warmingUp(t, version)
		r.pass(5 * time.Second)
		r.crash("a")
		r.settle()
		r.reconcile()
		require.Equal(t, "hub/app:2", r.pod().Spec.Containers[0].Image, version)
	}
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
			r.settle()
			r.reconcile()
			require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
		})
	}
}

func TestADrainThatHasLedToARestartWaitsForNoOtherContainer(t *testing.T) {
	r := warmingUp(t, "1.34")
	r.setImage("2", fake.Image{NeverReady: true})
	r.settle()
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	r.settle()
	r.aim(a(image("3"))).reconcile()
	require.Equal(t, "hub/app:3", r.pod().Spec.Containers[0].Image)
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
	// The question that is out has to come back, and no other follows it.
	r.settle()
	r.reconcile()
	require.True(t, r.gateOpen())
	r.finishesTruly()
}
