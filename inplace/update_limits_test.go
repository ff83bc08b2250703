package inplace_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// limited gives every container limits, so that the pod's own cgroup has them too.
func limited(more ...string) []string {
	small := limits("cpu: 50m, memory: 16Mi")
	return append(list(a(limits("cpu: 200m")), b(small), side(small), initial(small)), more...)
}

const moreMemory, moreCPU = "memory: 512Mi", "cpu: 1"

func (r *rig) memoryInForce() string {
	limit := r.truth("a").LimitsInForce[corev1.ResourceMemory]
	return limit.String()
}

func TestAHigherLimitIsInForceAtDone(t *testing.T) {
	stalledOn := func(tag string, reason inplace.Reason) func(*rig) {
		return func(r *rig) {
			r.aim(a(image(tag))).reaches(inplace.Stalled, reason)
			r.pass(time.Second)
		}
	}
	for name, before := range map[string]func(*rig){
		"with a new image":       func(*rig) {},
		"after a bad tag":        stalledOn("bad", inplace.ReasonImagePullFailed),
		"after a crashing image": stalledOn("crash", inplace.ReasonContainerCrashed),
		"while the old image stops": func(r *rig) {
			r.aim(a(image("2"))).send()
			r.settle()
		},
		"before the kubelet has seen the image": func(r *rig) { r.aim(a(image("2"))).send() },
	} {
		for kind, c := range map[string]struct{ policy, limit string }{
			"memory": {"", moreMemory}, "CPU": {"", moreCPU}, "memory with a restart": {restartsForMemory, moreMemory},
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
					begin(limited(a(image("slow") + ", " + c.policy))...)
					before(r)
					r.aim(a(image("2") + ", " + limits(c.limit))).finishesTruly()
					require.Equal(t, "hub/app:2", r.truth("a").Image)
					want := template(t, a(limits(c.limit)))
					require.Equal(t, want.Spec.Containers[0].Resources.Limits.Memory().String(), r.memoryInForce())
				})
			})
		}
	}
}

func TestAContainerThatCannotRunAtItsOldSizeNeedsANewPod(t *testing.T) {
	for name, c := range map[string]struct {
		first string
		lasts time.Duration
	}{
		"it is killed at once":         {"hungry", 0},
		"it is killed after a moment":  {"hungry", 3 * time.Second},
		"the mend of a bad tag is too": {"bad", 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
				r.setImage("hungry", fake.Image{MemoryBytes: 400 << 20, CrashAfter: c.lasts})
				begin(limited(a(image(c.first)))...)
				r.pass(c.lasts)
				r.aim(a(image("hungry")+", "+limits(moreMemory))).reaches(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
				require.Equal(t, "128Mi", r.pod().Spec.Containers[0].Resources.Limits.Memory().String())
			})
		})
	}
}

func TestFailedStartsCostThePodOnlyOnceTheyLast(t *testing.T) {
	const command = "command: [/dev/null/none]"
	eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
		begin(limited(a(command))...)
		require.NotEqual(t, inplace.NeedsRecreate, r.aim(a(limits(moreMemory))).reconcile().Phase)
		r.pass(2 * time.Minute)
		r.reaches(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
	})
}

func TestACrashOfTheSupersededImageDoesNotCostThePod(t *testing.T) {
	eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
		begin(limited()...)
		r.aim(a(image("crash"))).reaches(inplace.Stalled, inplace.ReasonContainerCrashed)
		r.pass(time.Second)
		r.aim(a(image("2") + ", " + limits(moreMemory))).send()
		// The kubelet has yet to see the fix, and starts the old image once more.
		r.clock.Step(time.Minute)
		r.move(fake.Act, fake.Publish, fake.Act, fake.Publish)
		r.finishesTruly()
		require.Equal(t, "512Mi", r.memoryInForce())
	})
}

func TestAPodThatNeverStartedGetsItsImageBeforeItsLimit(t *testing.T) {
	for _, tag := range list("bad", "crash") {
		t.Run(tag, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(true, limited(a(image(tag)))...)
			r.aim(a(image("2") + ", " + limits(moreMemory))).finishesTruly()
			require.Equal(t, "512Mi", r.memoryInForce())
		})
	}
}

// raising returns a rig whose container has crashed just after a higher limit was written.
func raising(t *testing.T, fields string) *rig {
	r := running(t, limited(a(fields))...)
	r.pass(time.Minute)
	r.aim(a(limits(moreMemory))).send()
	r.crash("a")
	return r
}

func TestALimitThatMayHaveMissedIsInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		fields string
		// unwatched says that the updater never sees the container down.
		unwatched bool
	}{
		"live": {"", false}, "live and unwatched": {"", true},
		"restarting": {restartsForMemory, false}, "restarting and unwatched": {restartsForMemory, true},
		"restarting with a probe": {restartsForMemory + ", " + probed, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := raising(t, c.fields)
			if r.move(fake.Observe); c.unwatched {
				r.settle()
			}
			r.reaches(inplace.Stalled, inplace.ReasonLimitInDoubt)
			r.pass(time.Hour)
			r.endsAs(inplace.Stalled, inplace.ReasonLimitInDoubt)
			require.NotEqual(t, "512Mi", r.memoryInForce())
			r.requireServing()
		})
	}
}

func TestAFastClockDoesNotMakeTheKubeletsOwnKillLookEarly(t *testing.T) {
	const skew = 5 * time.Second
	r := newRig(t, fake.Options{})
	r.setImage("stubborn", fake.Image{StopTime: time.Hour})
	r.start(limited(a(image("stubborn") + ", " + restartsForMemory))...)
	r.pass(time.Hour)
	r.aim(a(limits(moreMemory))).send()
	r.clock.SetTime(r.clock.Now().Add(-skew))
	r.settle()
	r.reconcile()
	r.pass(corev1.DefaultTerminationGracePeriodSeconds * time.Second)
	r.finish()
	require.Equal(t, "512Mi", r.memoryInForce())
}

func TestTheDoubtAboutALimitEndsWithItsNextChange(t *testing.T) {
	for name, c := range map[string]struct {
		fields, next string
		down         bool
	}{
		"raised further":                 {"", "640Mi", false},
		"raised further, with a restart": {restartsForMemory, "640Mi", false},
		"lowered a little":               {"", "384Mi", false},
		"lowered a little while down":    {"", "384Mi", true},
		"taken back":                     {restartsForMemory, "128Mi", false},
		"taken back while down":          {"", "128Mi", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := raising(t, c.fields)
			r.move(fake.Observe)
			r.reaches(inplace.Stalled, inplace.ReasonLimitInDoubt)
			if r.pass(time.Hour); c.down {
				// The second crash meets a back-off.
				r.crash("a")
				r.pass(15 * time.Second)
				r.crash("a")
				r.settle()
				require.False(t, r.truth("a").Running)
			}
			r.aim(a(limits("memory: " + c.next))).reconcile()
			r.move(fake.Observe)
			r.finishesTruly()
			require.Equal(t, c.next, r.memoryInForce())
		})
	}
}

func TestACPULimitThatKeepsAContainerDownGoesBackBeforeMemoryRises(t *testing.T) {
	for name, c := range map[string]struct{ fields, next string }{
		"live":                  {"", ""},
		"restarting for CPU":    {restartsForCPU, ""},
		"restarting for memory": {restartsForMemory, ""},
		"with a new image":      {"", image("2") + ", "},
	} {
		t.Run(name, func(t *testing.T) {
			eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
				begin(limited(a(c.fields))...)
				r.pass(time.Minute)
				r.aim(a(limits(moreCPU))).send()
				r.crash("a")
				r.move(fake.Observe)
				r.reaches(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)

				r.aim(a(c.next + limits("cpu: 200m, "+moreMemory)))
				require.NotEqual(t, inplace.ReasonChangeDropped, r.reconcile().Reason, "the memory was not sent")
				r.finishesTruly()
				require.Equal(t, "512Mi", r.memoryInForce())
			})
		})
	}
}

func TestAHigherCPULimitGoesAheadOfARestartThatLowersMemory(t *testing.T) {
	const restartsForBoth = `resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}, {resourceName: memory, restartPolicy: RestartContainer}]`
	for policy, twice := range map[string]bool{restartsForMemory: false, restartsForCPU: false, restartsForBoth: true} {
		eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
			r.setImage("hungry", fake.Image{MemoryBytes: 400 << 20})
			begin(limited(a(image("hungry") + ", " + limits("cpu: 200m, "+moreMemory) + ", " + policy))...)
			r.pass(time.Minute)
			// The usage falls with the restart, as a cache's does.
			r.setImage("hungry", fake.Image{})
			notes := r.aim(a(limits(moreCPU + ", memory: 256Mi"))).reconcile().Plan.Notes
			require.Equal(t, twice, len(notes) == 1 && notes[0].Code == inplace.NoteRestartsTwice)
			r.finishesTruly()
			require.Equal(t, twice, r.truth("a").RestartCount == 2)
		})
	}
}

func TestCPUThatRestartsNothingGoesAheadOfTheDrainInThePodsOrder(t *testing.T) {
	r := running(t, limited(a(restartsForMemory))...)
	r.aim(a(limits(moreCPU+", "+moreMemory)), b(cpu("20m"))).send()
	require.True(t, r.gateOpen())
	sent := r.pod().Spec.Containers[0].Resources.Limits
	require.Equal(t, list("1", "128Mi"), list(sent.Cpu().String(), sent.Memory().String()))
	r.finishesTruly()
	require.EqualValues(t, 1, r.truth("a").RestartCount)
}

func TestAResizeInTwoWritesLeavesNoStaleEnv(t *testing.T) {
	reads := func(resource, divisor string) string {
		return `env: [{name: V, valueFrom: {resourceFieldRef: {containerName: a, resource: limits.` + resource + `, divisor: ` + divisor + `}}}]`
	}
	for name, c := range map[string]struct {
		base         []string
		choice       inplace.StaleEnv
		reader, want string
	}{
		"another container reads the CPU": {list(a(restartsForMemory), b(reads("cpu", "1m"))), inplace.StaleEnvRestart, "b", "1000"},
		"it reads its own CPU":            {list(a(restartsForMemory), a(reads("cpu", "1m"))), inplace.StaleEnvRecreate, "a", "1000"},
		"only CPU restarts it":            {list(a(restartsForCPU), a(reads("memory", "1Mi"))), inplace.StaleEnvRecreate, "a", "256"},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, limited(append(c.base, a(limits(moreMemory)))...)...)
			r.options.StaleEnv = c.choice
			r.aim(a(limits(moreCPU + ", memory: 256Mi"))).finish()
			require.Equal(t, c.want, r.truth(c.reader).Env["V"])
			require.Equal(t, list(c.reader), slices.DeleteFunc(r.restarted(), func(name string) bool { return name != c.reader }))
		})
	}
}

func TestACPULimitThatKeepsAContainerDownAndStaysNeedsANewPod(t *testing.T) {
	r := running(t, limited()...)
	r.pass(time.Minute)
	r.patch(a(limits(moreCPU)), "resize")
	r.crash("a")
	r.move(fake.Observe)
	r.settle()
	r.aim(a(limits(moreMemory))).reaches(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
}

func TestAnInfeasibleResizeIsReplacedInOneWrite(t *testing.T) {
	r := running(t, limited(a(restartsForCPU))...)
	r.options.StuckResize.Infeasible = inplace.RemedyStall
	r.aim(a("resources: {requests: {memory: 1Ti}, limits: {memory: 1Ti}}")).reaches(inplace.Stalled, inplace.ReasonResizeInfeasible)
	r.TakeRequests()
	r.aim(a("resources: {requests: {memory: 64Mi}, limits: {cpu: 1, memory: 128Mi}}")).finishesTruly()
	require.Len(t, slices.DeleteFunc(r.TakeRequests(), func(sent fake.Request) bool { return sent.Subresource != "resize" }), 1)
}

func TestAContainerThatIsBackAtItsOldSizeStillGetsTheLimit(t *testing.T) {
	r := raising(t, "")
	r.move(fake.Act, fake.Publish)
	require.Equal(t, "128Mi", r.memoryInForce())
	r.finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
}

func TestARequestAboveADefaultedLimitIsInvalidAndCostsNoPod(t *testing.T) {
	r := admitting(t, func(admission fake.Admission) error {
		if admission.Old == nil {
			admission.Pod.Spec.Containers[0].Resources.Limits[corev1.ResourceCPU] = resource.MustParse("200m")
		}
		return nil
	}).start()
	r.aim(a(cpu("300m"))).reaches(inplace.Stalled, inplace.ReasonInvalid)
	r.requireServing()
}

func TestTheCallerChoosesTheRemedyForAStuckResize(t *testing.T) {
	infeasible := func(s *inplace.StuckResize) *inplace.Remedy { return &s.Infeasible }
	for name, c := range map[string]struct {
		prepare   func(*rig)
		to        string
		field     func(*inplace.StuckResize) *inplace.Remedy
		byDefault inplace.Remedy
		reason    inplace.Reason
		after     time.Duration
	}{
		"infeasible": {func(*rig) {}, cpu("8"), infeasible, inplace.RemedyRecreate, inplace.ReasonResizeInfeasible, 0},
		"refused as beyond the node": {
			func(r *rig) {
				r.refuseSpecChanges(statusError(403, "Forbidden", metav1.StatusCause{Type: "NodeCapacity"}))
			},
			cpu("8"), infeasible, inplace.RemedyRecreate, inplace.ReasonResizeInfeasible, 0,
		},
		"deferred": {
			func(r *rig) { r.crowd() }, cpu("3"), func(s *inplace.StuckResize) *inplace.Remedy { return &s.Deferred },
			inplace.RemedyStall, inplace.ReasonResizeDeferred, 5 * time.Minute,
		},
		"failing": {
			func(*rig) {}, limits("memory: 80Mi"), func(s *inplace.StuckResize) *inplace.Remedy { return &s.Failing },
			inplace.RemedyStall, inplace.ReasonResizing, 5 * time.Minute,
		},
	} {
		for _, remedy := range []inplace.Remedy{"", inplace.RemedyRecreate, inplace.RemedyStall} {
			t.Run(name+"/"+cmp.Or(string(remedy), "default"), func(t *testing.T) {
				r := newRig(t, fake.Options{})
				r.setImage("1", fake.Image{MemoryBytes: 100 << 20})
				c.prepare(r.start(a(restartsForCPU)))
				// The other two fields say the opposite, and must not count.
				phase, other := inplace.Stalled, inplace.RemedyRecreate
				if cmp.Or(remedy, c.byDefault) == inplace.RemedyRecreate {
					phase, other = inplace.NeedsRecreate, inplace.RemedyStall
				}
				r.options.StuckResize = inplace.StuckResize{Infeasible: other, Deferred: other, Failing: other}
				*c.field(&r.options.StuckResize) = remedy
				start := r.clock.Now()
				r.aim(a(c.to)).endsAs(phase, c.reason)
				require.GreaterOrEqual(t, r.clock.Since(start), c.after)
				r.settle()
				require.Equal(t, c.reason != inplace.ReasonResizeDeferred, r.ready(), "only a restart that may yet come keeps the pod drained")
				require.Empty(t, r.restarted())
				require.Equal(t, "128Mi", r.memoryInForce())
			})
		}
	}
}

func TestAnUnknownRemedyIsRefused(t *testing.T) {
	for _, stuck := range []inplace.StuckResize{{Infeasible: "Evict"}, {Deferred: "Evict"}, {Failing: "Evict"}} {
		_, err := inplace.NewTarget(template(t), inplace.TargetOptions{StuckResize: stuck})
		require.ErrorContains(t, err, `"Evict" in StuckResize`)
	}
}
