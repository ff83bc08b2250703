package inplace_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const restartsForMemory = `resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]`

// A muddle leaves a status that looks finished while the kubelet is not.
type muddle struct {
	base []string
	make func(r *rig)
	// want is the image that has to run in the end, and stops the most planned stops on the way.
	want  string
	stops int
}

func muddles() map[string]muddle {
	slow := list(a(image("slow")))
	killedAsWritten := func(kill func(r *rig), tag string) func(r *rig) {
		return func(r *rig) {
			r.beforeWriteOf(`"image":"hub/app:`+tag, func() {
				kill(r)
				r.move(fake.Act)
			})
			r.aim(a(image(tag))).send()
		}
	}
	crash := func(r *rig) { r.crash("a") }
	return map[string]muddle{
		"another name for the same content": {nil, func(r *rig) { r.aim(a(image("alias"))).send() }, "alias", 1},
		"a third image while the first stops": {slow, func(r *rig) {
			r.setImage("2", fake.Image{StopTime: 20 * time.Second})
			r.aim(a(image("2"))).send()
			r.settle()
			r.aim(a(image("3"))).send()
		}, "3", 2},
		"a rollback while the first stops": {slow, func(r *rig) {
			r.setImage("2", fake.Image{StopTime: 20 * time.Second})
			r.aim(a(image("2"))).send()
			r.settle()
			r.aim().send()
		}, "slow", 2},
		"a rollback that the kubelet never sees": {nil, func(r *rig) {
			r.aim(a(image("2"))).send()
			r.aim().sendAhead()
		}, "1", 0},
		"a rollback during a slow pull": {nil, func(r *rig) {
			r.setImage("2", fake.Image{PullTime: 80 * time.Second})
			r.aim(a(image("2"))).send()
			r.settle()
			r.aim().send()
		}, "1", 2},
		"a rollback while the kubelet is paused": {nil, func(r *rig) {
			r.aim(a(image("2"))).send()
			r.move(fake.Observe)
			r.aim().sendAhead()
			for range 10 {
				r.clock.Step(tick)
				require.Equal(r.t, inplace.Waiting, r.reconcile().Phase)
			}
		}, "1", 2},
		"a restarting resize there and back": {list(a(image("slow") + ", " + restartsForMemory)), func(r *rig) {
			r.aim(a(limits("memory: 192Mi"))).send()
			r.settle()
			r.aim().send()
		}, "slow", 2},
		"a crash just before the write": {slow, killedAsWritten(crash, "2"), "2", 1},
		"a crash just before the write, with a tag that has moved": {list(a(image("slow") + ", imagePullPolicy: Always")), func(r *rig) {
			r.setImage("slow", fake.Image{Content: "moved", StopTime: 20 * time.Second})
			killedAsWritten(crash, "2")(r)
		}, "2", 1},
		"a crash just before the write of an image that is slow to pull": {nil, func(r *rig) {
			r.setImage("2", fake.Image{PullTime: 80 * time.Second})
			killedAsWritten(crash, "2")(r)
		}, "2", 1},
		"a sandbox killed just before the write": {slow, killedAsWritten(func(r *rig) {
			require.NoError(r.t, r.Kubelet().KillSandbox(r.key))
		}, "2"), "2", 1},
		"back to a tag that has moved": {list(a(image("latest") + ", imagePullPolicy: Always")), func(r *rig) {
			r.setImage("latest", fake.Image{Content: "moved"})
			r.aim(a(image("bad"))).reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
			r.aim().send()
		}, "latest", 1},
	}
}

func (m muddle) requireEnd(r *rig) {
	r.t.Helper()
	require.Less(r.t, r.finishesTruly(), 5*time.Minute)
	require.Equal(r.t, "hub/app:"+m.want, r.truth("a").Image)
	require.LessOrEqual(r.t, len(r.restarted()), m.stops)
}

func TestDoneWaitsForTheRightContainer(t *testing.T) {
	for name, m := range muddles() {
		t.Run(name, func(t *testing.T) {
			eachGating(t, func(_ *testing.T, r *rig, begin func(...string)) {
				begin(m.base...)
				m.make(r)
				m.requireEnd(r)
			})
			t.Run("another gate closed", func(t *testing.T) {
				r := newRig(t, fake.Options{}).launch(true, append(list(spec("readinessGates: [{conditionType: other}]")), m.base...)...)
				m.make(r)
				m.requireEnd(r)
			})
		})
	}
}

func TestAProofSurvivesARestartOfTheKubelet(t *testing.T) {
	for _, name := range list("a third image while the first stops", "a rollback while the first stops", "a crash just before the write") {
		for moves := 0; moves < 24; moves += 2 {
			t.Run(fmt.Sprint(name, "/after ", moves), func(t *testing.T) {
				m := muddles()[name]
				r := running(t, m.base...)
				m.make(r)
				for i := 0; i < moves && r.reconcile().Phase != inplace.Done; i++ {
					r.inch()
				}
				r.Kubelet().Restart()
				m.requireEnd(r)
			})
		}
	}
}

func TestTheEchoProvesWithNoTimePassing(t *testing.T) {
	for name, base := range map[string][]string{"our gate alone": nil, "another gate closed": list(spec("readinessGates: [{conditionType: other}]"))} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(true, base...)
			require.Zero(t, r.aim(a(image("alias"))).finishesTruly())
			writes := r.writesSent()
			require.LessOrEqual(t, len(writes), 6, writes)
			require.False(t, r.hasQuestion())
		})
	}
}

func TestAnImageThatMendsAFailedPullNeedsNoProof(t *testing.T) {
	eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
		begin()
		r.aim(a(image("bad"))).reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
		r.aim(a(image("2"))).send()
		require.Zero(t, r.finishesTruly())
	})
}

func TestTwoDigestsOfOneImageCanReplaceEachOther(t *testing.T) {
	eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
		index, platform := "hub/app@sha256:"+strings.Repeat("a", 64), "hub/app@sha256:"+strings.Repeat("b", 64)
		for _, name := range list(index, platform) {
			require.NoError(t, r.Kubelet().SetImage(name, fake.Image{Content: "one"}))
		}
		begin(a(`image: "` + index + `"`))
		r.aim(a(`image: "` + platform + `"`)).finishesTruly()
		require.Equal(t, platform, r.truth("a").Image)
		require.Equal(t, list("a"), r.restarted())
	})
}

func TestAMistypedTagIsStalledForOneReasonThroughout(t *testing.T) {
	eachGating(t, func(_ *testing.T, r *rig, begin func(...string)) {
		begin()
		r.aim(a(image("bad"))).reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
		for start := r.clock.Now(); r.clock.Since(start) < 3*time.Minute; r.inch() {
			r.expect(inplace.Stalled, inplace.ReasonImagePullFailed)
		}
	})
}

func TestABadTagBehindASlowStopTakesOnePodDown(t *testing.T) {
	first := newRig(t, fake.Options{})
	first.setImage("2", fake.Image{StopTime: 20 * time.Second})
	var rigs []*rig
	for _, name := range list("db-0", "db-1", "db-2") {
		r := *first
		r.key.Name = name
		rigs = append(rigs, r.launch(false, a(image("slow"))))
	}
	budget := inplace.NewBudget(first.Client(), inplace.BudgetOptions{Clock: first.clock})
	roll := func(tag string, passes int) (reasons []inplace.Reason) {
		target := rigs[0].aim(a(image(tag))).target
		for range passes {
			pods, down := first.Pods(), 0
			require.NoError(t, budget.Refresh(first.ctx, pods, len(pods), 1))
			reasons = nil
			for _, pod := range pods {
				result, err := budget.Reconcile(first.ctx, first.updater, pod, target)
				require.NoError(t, err)
				reasons = append(reasons, result.Reason)
			}
			first.pass(tick)
			for _, r := range rigs {
				if truth := r.truth("a"); truth.Stopping || !truth.Running {
					down++
				}
			}
			require.Equal(t, 1, down)
		}
		return reasons
	}
	roll("2", 2)
	require.Equal(t, []inplace.Reason{inplace.ReasonImagePullFailed, inplace.ReasonHeld, inplace.ReasonHeld}, roll("bad", 40))
}

func TestALiveResizeIsNotUndoneBeforeTheKubeletAnswersIt(t *testing.T) {
	r := running(t)
	r.aim(a(cpu("200m"))).send()
	r.move(fake.Observe)
	r.aim().expect(inplace.Waiting, inplace.ReasonResizing)
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonResizing)
	require.Equal(t, "200m", r.pod().Spec.Containers[0].Resources.Requests.Cpu().String())
	r.finishesTruly()
	request := r.truth("a").Resources.Requests[corev1.ResourceCPU]
	require.Equal(t, "100m", request.String())
}

func TestAMomentOfACrashLoopIsNotDone(t *testing.T) {
	r := running(t)
	r.aim(a(image("later"))).send()
	r.pass(time.Second)
	require.True(t, r.truth("a").Running)
	require.EqualValues(t, 2, r.truth("a").RestartCount)
	r.reaches(inplace.Stalled, inplace.ReasonContainerCrashed)
}

func TestTheOldImagesCrashIsNotHeldAgainstItsMend(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(true, a(image("crash")))
	r.aim(a(image("2"))).send()
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonRestarting)
	r.finishesTruly()
}
