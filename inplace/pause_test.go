package inplace_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func everyPause() []inplace.PausePoint {
	return []inplace.PausePoint{inplace.PauseBeforeDrain, inplace.PauseBeforeRestart, inplace.PauseBeforeOpen}
}

func pausing(t *testing.T) *rig {
	r := running(t)
	r.options.Pauses = everyPause()
	return r
}

// runToPause returns the first result that has a pause, or that is not Waiting.
func (r *rig) runToPause() inplace.Result {
	r.t.Helper()
	for range 40 {
		before := r.pod().ResourceVersion
		result := r.reconcile()
		if r.settle(); r.pod().ResourceVersion != before {
			continue
		}
		if result.Pause != nil || result.Phase != inplace.Waiting {
			return result
		}
		r.pass(min(result.RequeueAfter, time.Minute))
	}
	require.FailNow(r.t, "the update neither pauses nor ends", r.reconcile().String())
	return inplace.Result{}
}

func (r *rig) resume(point inplace.PausePoint) {
	r.t.Helper()
	_, err := r.updater.Resume(r.ctx, r.pod(), r.target, point)
	require.NoError(r.t, err)
}

// reach resumes every pause ahead of point.
func (r *rig) reach(point inplace.PausePoint) inplace.Result {
	r.t.Helper()
	for {
		result := r.runToPause()
		require.NotNil(r.t, result.Pause, result.String())
		if result.Pause.Point == point {
			return result
		}
		r.resume(result.Pause.Point)
	}
}

// passAll resumes each pause up to the end of the update, and spells it as "point containers".
func (r *rig) passAll() (met []string) {
	r.t.Helper()
	for result := r.runToPause(); result.Pause != nil; result = r.runToPause() {
		require.Less(r.t, len(met), 10, met)
		met = append(met, string(result.Pause.Point)+" "+strings.Join(result.Pause.Containers, ","))
		r.resume(result.Pause.Point)
	}
	return met
}

func allThree(containers string) []string {
	return list("BeforeDrain "+containers, "BeforeRestart "+containers, "BeforeOpen "+containers)
}

func TestAnUpdateMeetsEachPauseOnce(t *testing.T) {
	for name, c := range map[string]struct {
		base, change, want []string
		priorities         map[string]int
	}{
		"an image":                        {change: list(a(image("2"))), want: allThree("a")},
		"a name that only an echo proves": {change: list(a(image("alias"))), want: allThree("a")},
		"two batches":                     {change: list(a(image("2")), b(image("2"))), priorities: map[string]int{"b": 1}, want: allThree("a,b")},
		"a resize that restarts":          {base: list(a(restartsForCPU)), change: list(a(cpu("200m"))), want: allThree("a")},
		"a resize and then an image":      {base: list(a(restartsForCPU)), change: list(a(cpu("200m")), b(image("2"))), want: allThree("a,b")},
		"a resize that restarts nothing":  {change: list(a(cpu("200m")))},
		"a label":                         {change: list(labels("tier: gold"))},
	} {
		for _, gated := range []bool{true, false} {
			t.Run(name+map[bool]string{false: ", no gate"}[gated], func(t *testing.T) {
				r := newRig(t, fake.Options{})
				r.base, r.options = c.base, inplace.TargetOptions{Pauses: everyPause(), Priorities: c.priorities}
				pod, err := r.aim().target.Stamp(r.newPod())
				require.NoError(t, err)
				if !gated {
					pod.Spec.ReadinessGates = nil
				}
				r.create(pod)
				require.Empty(t, r.passAll(), "a new pod does not pause")

				assert.Equal(t, c.want, r.aim(c.change...).passAll())
				r.finish()
				assert.NotContains(t, r.pod().Annotations[progressKey], "pauses")
			})
		}
	}
}

func TestAPauseHoldsThePodWhereItSaysAndStallsAtItsDeadline(t *testing.T) {
	for point, want := range map[inplace.PausePoint]struct {
		open      bool
		restarted []string
	}{
		inplace.PauseBeforeDrain:   {open: true},
		inplace.PauseBeforeRestart: {},
		inplace.PauseBeforeOpen:    {restarted: list("a")},
	} {
		t.Run(string(point), func(t *testing.T) {
			r := pausing(t)
			r.options.PauseDeadline = time.Hour
			since := r.aim(a(image("2"))).reach(point).Pause.Since
			r.TakeRequests()
			r.pass(59 * time.Minute)
			assert.Equal(t, time.Minute, r.expect(inplace.Waiting, inplace.ReasonPaused).RequeueAfter)
			progress, err := inplace.Progress(r.pod(), r.clock.Now())
			require.NoError(t, err)
			assert.Equal(t, r.reconcile().Status, progress)

			r.pass(time.Minute)
			assert.Equal(t, &inplace.Pause{Point: point, Containers: list("a"), Since: since}, r.expect(inplace.Stalled, inplace.ReasonPaused).Pause)
			assert.Empty(t, r.requests())
			assert.Equal(t, want.open, r.gateOpen())
			assert.Equal(t, !want.open, inplace.Unavailable(r.pod()))
			assert.Equal(t, want.restarted, r.restarted())
			r.passAll()
			r.finish()
		})
	}
}

func TestAPauseGivesWayToANewTarget(t *testing.T) {
	for name, c := range map[string]struct {
		at         inplace.PausePoint
		next, want []string
	}{
		"a rollback before the drain":   {at: inplace.PauseBeforeDrain},
		"a rollback before the restart": {at: inplace.PauseBeforeRestart},
		"a rollback before the opening": {at: inplace.PauseBeforeOpen, want: allThree("a")},
		"another container":             {at: inplace.PauseBeforeRestart, next: list(b(image("2"))), want: allThree("b")},
		"a label after the restart":     {at: inplace.PauseBeforeOpen, next: list(a(image("2")), labels("tier: gold")), want: list("BeforeOpen a")},
		"more after the restart": {
			at: inplace.PauseBeforeOpen, next: list(a(image("2")), b(image("2"))), want: list("BeforeDrain b", "BeforeRestart b", "BeforeOpen a,b"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := pausing(t)
			r.aim(a(image("2"))).reach(c.at)
			assert.Equal(t, c.want, r.aim(c.next...).passAll())
			r.finish()
		})
	}
}

func TestHoldCallsOffAPauseUnlessAContainerHasRestarted(t *testing.T) {
	for _, point := range everyPause() {
		t.Run(string(point), func(t *testing.T) {
			r := pausing(t)
			r.aim(a(image("2"))).reach(point)
			result, err := r.updater.Hold(r.ctx, r.pod(), r.target)
			require.NoError(t, err)
			if point == inplace.PauseBeforeOpen {
				assert.Equal(t, inplace.ReasonPaused, result.Reason)
				assert.False(t, r.gateOpen())
				return
			}
			assert.Equal(t, inplace.ReasonHeld, result.Reason)
			assert.Nil(t, result.Pause)
			assert.True(t, r.gateOpen())
			assert.Equal(t, allThree("a"), r.passAll(), "the pod has served since")
		})
	}
}

func TestARefusalAfterAPauseOpensTheGate(t *testing.T) {
	r := pausing(t)
	r.aim(a(image("2"))).reach(inplace.PauseBeforeRestart)
	r.resume(inplace.PauseBeforeRestart)
	remove := r.Admit(func(admission fake.Admission) error {
		admission.Pod.Spec.Containers[0].Image = "hub/app:1"
		return nil
	})
	assert.Nil(t, r.expect(inplace.Stalled, inplace.ReasonChangeDropped).Pause)
	assert.True(t, r.gateOpen())

	remove()
	r.pass(time.Minute)
	assert.Equal(t, allThree("a"), r.passAll())
	r.finish()
}

func TestAnErrorDoesNotHideThePauseThatKeepsTheGateClosed(t *testing.T) {
	for name, breakIt := range map[string]func(*rig){
		"a webhook is down": func(r *rig) {
			r.Admit(func(admission fake.Admission) error {
				if admission.Pod.Labels["tier"] == "" {
					return nil
				}
				return apierrors.NewInternalError(errors.New("failed calling webhook"))
			})
			_, err := r.aim(a(image("2")), labels("tier: gold")).try()
			require.Error(r.t, err)
		},
		"there is no plan": func(r *rig) {
			r.aim(a(image("2") + ", " + cpu("200m"))).use(inplace.Options{})
		},
		"there is no Puller": func(r *rig) {
			r.options.PrePull = true
			r.aim(a(image("3")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := pausing(t)
			r.aim(a(image("2"))).reach(inplace.PauseBeforeOpen)
			breakIt(r)
			require.NotNil(t, r.reconcile().Pause)
			r.resume(inplace.PauseBeforeOpen)
			_, err := r.try()
			assert.Error(t, err)
			assert.True(t, r.gateOpen())
		})
	}
}

func TestThePauseBeforeOpenDoesNotWaitForReadiness(t *testing.T) {
	r := pausing(t)
	assert.Equal(t, inplace.ReasonPaused, r.aim(a(image("unready"))).reach(inplace.PauseBeforeOpen).Reason)
	r.resume(inplace.PauseBeforeOpen)
	r.endsAs(inplace.Stalled, inplace.ReasonContainerNotReady)
	assert.True(t, r.gateOpen())
}

func TestARollbackOfABrokenImageIsPausedAndNotStalled(t *testing.T) {
	r := pausing(t)
	assert.Equal(t, allThree("a")[:2], r.aim(a(image("bad"))).passAll())
	assert.Equal(t, inplace.ReasonPaused, r.aim().reach(inplace.PauseBeforeDrain).Reason)
	assert.Equal(t, allThree("a"), r.passAll())
	r.finish()
}

func TestDroppingTheOptionEndsAPause(t *testing.T) {
	for _, point := range everyPause() {
		r := pausing(t)
		r.aim(a(image("2"))).reach(point)
		r.options.Pauses = nil
		r.aim(a(image("2"))).finish()
	}
}

func TestResumePassesOnlyThePauseThatTheCallerSaw(t *testing.T) {
	r := pausing(t)
	other := newTarget(t, r.options, a(image("3")))
	seen := r.aim(a(image("2"))).reach(inplace.PauseBeforeDrain).Pod
	resume := func(target *inplace.Target, point inplace.PausePoint) []string {
		r.TakeRequests()
		_, err := r.updater.Resume(r.ctx, seen, target, point)
		require.NoError(t, err)
		return r.requests()
	}
	assert.Empty(t, resume(other, inplace.PauseBeforeDrain))
	assert.Empty(t, resume(r.target, inplace.PauseBeforeRestart))

	_, err := r.updater.Hold(r.ctx, seen, r.target)
	require.NoError(t, err)
	r.pass(time.Second)
	again := r.reach(inplace.PauseBeforeDrain).Pod
	assert.Equal(t, list("patch/ refused", "get/"), resume(r.target, inplace.PauseBeforeDrain), "a pause that was called off since")

	seen = again
	r.patch(labels("theirs: x"))
	assert.Equal(t, list("patch/ refused", "get/", "patch/"), resume(r.target, inplace.PauseBeforeDrain))
	assert.Equal(t, list("patch/ refused", "get/"), resume(r.target, inplace.PauseBeforeDrain), "a second time")
}

func TestPausesWorkThroughNextStep(t *testing.T) {
	r := pausing(t).aim(a(image("2")))
	var met []inplace.PausePoint
	for range 20 {
		step, err := inplace.NextStep(r.pod(), r.target, clusterOf(t, "1.34"), r.clock.Now())
		require.NoError(t, err)
		if step.Write == nil && step.Pause != nil {
			met = append(met, step.Pause.Point)
			step.Write, err = inplace.Resume(step.Pod, r.target, step.Pause.Point)
			require.NoError(t, err)
		}
		_, err = step.Write.Send(r.ctx, r.Adapter, step.Pod)
		require.NoError(t, err)
		r.settle()
	}
	assert.Equal(t, everyPause(), met)
	r.expect(inplace.Done, "")
}

func TestAnUnknownPauseIsAnError(t *testing.T) {
	_, err := inplace.NewTarget(template(t), inplace.TargetOptions{Pauses: []inplace.PausePoint{"Later"}})
	assert.ErrorContains(t, err, `pause "Later" is none of`)
	r := running(t)
	_, err = r.updater.Resume(r.ctx, r.pod(), r.target, "")
	assert.ErrorContains(t, err, `pause "" is none of`)
	_, err = r.updater.Resume(r.ctx, nil, r.target, inplace.PauseBeforeOpen)
	assert.ErrorContains(t, err, "nil")
	_, err = inplace.Resume(r.pod(), nil, inplace.PauseBeforeOpen)
	assert.ErrorContains(t, err, "nil")
}
