package inplace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func TestARollbackThatOvertakesTheKubelet(t *testing.T) {
	for _, mode := range []inplace.StaleEnv{inplace.StaleEnvRecreate, inplace.StaleEnvRestart, inplace.StaleEnvAgent} {
		t.Run("of image and label restarts nothing under "+string(mode), func(t *testing.T) {
			r := running(t, b(readsAppLabel))
			r.options.StaleEnv = mode
			r.aim(b(image("2")), labels("app: x")).write()
			r.aim(b(image("1")), labels("app: db")).sendAhead()
			r.finish()
			require.Empty(t, r.restarted())
		})
	}
	t.Run("of the image alone ends once an agent has restarted the container", func(t *testing.T) {
		r := running(t, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvAgent
		r.aim(b(image("2")), labels("app: x")).write()
		r.aim(b(image("1")), labels("app: x")).sendAhead()
		r.settle()
		require.NoError(t, r.Kubelet().Crash(r.key, "b"))
		r.finish()
		require.Equal(t, "x", r.truth("b").Env["APP"])
	})
	t.Run("of the image alone trusts the container that replaces one in between", func(t *testing.T) {
		r := running(t, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvRestart
		r.aim(b(image("2")), labels("app: x")).write()
		r.move(fake.Observe)
		r.aim(b(image("1")), labels("app: z")).sendAhead()
		r.finishesTruly()
		require.Equal(t, "z", r.truth("b").Env["APP"])
		require.Equal(t, list("b", "b"), r.restarted())
	})
	for name, second := range map[string]func(*rig){
		"two crashes":                func(r *rig) { r.crash("b") },
		"a crash and a lost sandbox": func(r *rig) { require.NoError(r.t, r.Kubelet().KillSandbox(r.key)) },
	} {
		t.Run("of the image alone does not trust "+name+" to bring the label", func(t *testing.T) {
			r := running(t, b(readsAppLabel))
			r.options.StaleEnv = inplace.StaleEnvRestart
			r.aim(b(image("2")), labels("app: x")).write()
			r.aim(b(image("1")), labels("app: x")).sendAhead()
			r.crash("b")
			r.move(fake.Act)
			second(r)
			for range 5 {
				r.clock.Step(time.Minute)
				r.move(fake.Act)
			}
			require.EqualValues(t, 2, r.truth("b").RestartCount)
			require.Equal(t, "db", r.truth("b").Env["APP"])
			r.finish()
			require.Equal(t, "x", r.truth("b").Env["APP"])
		})
	}
	t.Run("of the image alone does not trust a crash to bring the label", func(t *testing.T) {
		r := running(t, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvRestart
		r.aim(b(image("2")), labels("app: x")).write()
		require.NoError(t, r.Kubelet().Crash(r.key, "b"))
		r.aim(b(image("1")), labels("app: x")).sendAhead()
		r.move(fake.Act)
		require.Equal(t, "db", r.truth("b").Env["APP"])
		r.finish()
		require.Equal(t, "x", r.truth("b").Env["APP"])
	})
}

// The label stays changed, so only a container from the very first spec would lack it.
func TestARollbackOfTheImageAloneTrustsAContainerOnceTheKubeletHasMovedOn(t *testing.T) {
	const lively = `livenessProbe: {exec: {command: ["true"]}}`
	start := func(t *testing.T, gated bool, base ...string) *rig {
		r := newRig(t, fake.Options{}).launch(gated, append(base, b(readsAppLabel))...)
		r.options.StaleEnv = inplace.StaleEnvRestart
		r.aim(b(image("2")), labels("app: x")).send()
		r.move(fake.Observe)
		return r
	}
	rollBack := func(r *rig) { r.aim(b(image("1")), labels("app: x")).sendAhead() }
	endsAfter := func(r *rig, wantedRestarts int) {
		r.finishesTruly()
		require.Equal(r.t, "x", r.truth("b").Env["APP"])
		require.EqualValues(r.t, wantedRestarts, r.truth("b").RestartCount)
	}
	t.Run("a container in between shows ahead of the rollback", func(t *testing.T) {
		r := start(t, false)
		r.aim(b(image("3")), labels("app: x")).sendAhead()
		r.move(fake.Act, fake.Act, fake.Observe, fake.Publish)
		require.Equal(t, "hub/app:2", r.truth("b").Image)
		rollBack(r)
		endsAfter(r, 3)
	})
	t.Run("three images lie in between", func(t *testing.T) {
		r := start(t, false)
		r.aim(b(image("3")), labels("app: x")).sendAhead()
		r.aim(b(image("4")), labels("app: x")).sendAhead()
		rollBack(r)
		endsAfter(r, 2)
	})
	t.Run("a probe might have stopped the one in between, but the gate has an echo", func(t *testing.T) {
		r := start(t, true, b(lively))
		r.aim(b(image("3")), labels("app: x")).sendAhead()
		r.move(fake.Act, fake.Act, fake.Publish)
		rollBack(r)
		r.move(fake.Observe, fake.Publish)
		require.Equal(t, "hub/app:2", r.truth("b").Image)
		endsAfter(r, 2)
	})
	t.Run("the gate has an echo, and a witness speaks too", func(t *testing.T) {
		r := start(t, true, b(lively))
		r.options.Witness = func(pod *corev1.Pod, name string) bool {
			return r.truth(name).Running && r.truth(name).Image == pod.Spec.Containers[1].Image
		}
		r.aim(b(image("3")), labels("app: x")).sendAhead()
		r.move(fake.Act, fake.Act, fake.Publish)
		rollBack(r)
		r.move(fake.Observe, fake.Publish)
		endsAfter(r, 2)
	})
}

func TestAContainerThatCrashesAheadOfAnOvertakingRollbackIsRestartedWhateverItsValues(t *testing.T) {
	for _, label := range list("x", "db") {
		r := newRig(t, fake.Options{}).launch(false, b(readsAppLabel))
		r.options.StaleEnv = inplace.StaleEnvRestart
		r.aim(b(image("2")), labels("app: x")).send()
		r.crash("b")
		r.move(fake.Act, fake.Publish)
		require.Equal(t, "db", r.truth("b").Env["APP"], "the kubelet has not seen the write")
		r.aim(b(image("1")), labels("app: "+label)).sendAhead()
		r.finishesTruly()
		require.Equal(t, label, r.truth("b").Env["APP"])
		require.EqualValues(t, 2, r.truth("b").RestartCount)
	}
}

func TestALostSandboxAheadOfARollbackIsNoSignThatTheKubeletHasMovedOn(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(false, b(readsAppLabel))
	r.options.StaleEnv = inplace.StaleEnvRestart
	r.aim(b(image("2")), labels("app: x")).send()
	r.aim(b(image("3")), labels("app: x")).sendAhead()
	r.crash("b")
	r.move(fake.Act)
	require.NoError(t, r.Kubelet().KillSandbox(r.key))
	for range 5 {
		r.clock.Step(time.Minute)
		r.move(fake.Act)
	}
	r.move(fake.Publish)
	require.EqualValues(t, 2, r.truth("b").RestartCount)
	require.Equal(t, "db", r.truth("b").Env["APP"])
	r.aim(b(image("1")), labels("app: x")).sendAhead()
	r.finishesTruly()
	require.Equal(t, "x", r.truth("b").Env["APP"])
}

// restartFromOldSpec lets the kubelet bring back what has exited, and publish that, without seeing any write.
func (r *rig) restartFromOldSpec(backOff time.Duration) {
	r.t.Helper()
	for range 2 {
		r.clock.Step(backOff)
		r.move(fake.Act)
	}
	r.move(fake.Publish)
}

// The kubelet sees no write until the container has exited twice, so every start has the first value.
func TestExitsAroundARollbackAreNoSignThatTheKubeletHasMovedOn(t *testing.T) {
	crash := func(r *rig) { r.crash("b") }
	loseSandbox := func(r *rig) {
		r.clock.Step(2 * time.Second)
		require.NoError(r.t, r.Kubelet().KillSandbox(r.key))
	}
	type exits []func(*rig)
	for name, c := range map[string]struct {
		label         string
		tags          []string
		before, after exits
	}{
		"a crash on each side":                  {"x", list("2"), exits{crash}, exits{crash}},
		"a crash, then a lost sandbox":          {"x", list("2"), exits{crash}, exits{loseSandbox}},
		"a lost sandbox, then a crash":          {"x", list("2"), exits{loseSandbox}, exits{crash}},
		"both before, and it is still down":     {"x", list("2", "3"), exits{crash, loseSandbox}, nil},
		"both before, and the label comes last": {"db", list("2", "3"), exits{crash, loseSandbox}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(true, b(readsAppLabel))
			r.options.StaleEnv = inplace.StaleEnvRestart
			r.aim(b(image(c.tags[0])), labels("app: "+c.label)).send()
			for _, tag := range c.tags[1:] {
				r.aim(b(image(tag)), labels("app: "+c.label)).sendAhead()
			}
			for _, exit := range c.before {
				exit(r)
				r.move(fake.Act, fake.Publish)
			}
			r.aim(b(image("1")), labels("app: x")).sendAhead()
			for _, exit := range c.after {
				exit(r)
			}
			r.restartFromOldSpec(15 * time.Second)
			require.EqualValues(t, 2, r.truth("b").RestartCount)
			require.Equal(t, "db", r.truth("b").Env["APP"])
			r.finishesTruly()
			require.Equal(t, "x", r.truth("b").Env["APP"])
		})
	}
}

// The crash leaves the resize's restart unfinished, so the image is not the first write of that restart.
func TestExitsAroundARollbackCountFromTheImageAndNotFromAResizeBeforeIt(t *testing.T) {
	for name, crashesBefore := range map[string]bool{"a crash on each side": true, "one crash after the rollback": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{}).launch(true, b(readsAppLabel), b(restartsForCPU), b(cpu("100m")))
			r.options.StaleEnv = inplace.StaleEnvRestart
			crash := func() {
				r.crash("b")
				r.restartFromOldSpec(45 * time.Second)
			}
			r.aim(b(cpu("200m"))).send()
			r.settle()
			crash()
			r.aim(b(image("2")), b(cpu("200m")), labels("app: x")).send()
			if crashesBefore {
				crash()
			}
			r.aim(b(image("1")), b(cpu("200m")), labels("app: x")).sendAhead()
			crash()
			require.Equal(t, "db", r.truth("b").Env["APP"])
			r.finishesTruly()
			require.Equal(t, "x", r.truth("b").Env["APP"])
		})
	}
}

// The priority gives the label time to reach the kubelet while b still has its first image.
func TestARollbackDoubtsAContainerWhoseImageWentWithTwoValues(t *testing.T) {
	r := newRig(t, fake.Options{}).launch(true, b(readsAppLabel))
	r.options.StaleEnv = inplace.StaleEnvRestart
	r.options.Priorities = map[string]int{"a": 1}
	r.aim(a(image("2")), b(image("2")), labels("app: x")).send()
	r.settle()
	r.aim(a(image("2")), b(image("2")), labels("app: db")).send()
	r.crash("b")
	r.move(fake.Act, fake.Publish)
	require.Equal(t, "x", r.truth("b").Env["APP"])
	r.aim(a(image("2")), b(image("1")), labels("app: db")).sendAhead()
	r.finishesTruly()
	require.Equal(t, "db", r.truth("b").Env["APP"])
}

// Each step is a tag and a label. The kubelet acts on the spec of one step, and then only on the last.
// Nothing tells which step a container is from, so one restart is for the doubt.
func TestARollbackToAnyUnfinishedTemplateLeavesTheRightValue(t *testing.T) {
	for name, c := range map[string]struct {
		steps        []string
		acted, stops int
	}{
		"the label changes with the third image":  {list("2 db", "3 x", "2 db"), 0, 2},
		"the label changes with the second image": {list("2 x", "3 x", "2 x"), 0, 2},
		"the label changes with both":             {list("2 x", "3 z", "2 x"), 0, 2},
		"the kubelet has seen the third image":    {list("2 db", "3 x", "2 db"), 1, 3},
		"there and back twice":                    {list("2 x", "1 db", "2 x", "1 db"), 0, 3},
		"the label does not go back":              {list("2 x", "3 z", "2 z"), 0, 2},
		"one image has had two labels":            {list("2 x", "3 z", "2 z", "3 z", "2 z"), 0, 2},
		"the later of two labels has come back":   {list("2 x", "3 z", "2 z", "3 z", "2 x"), 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, b(readsAppLabel))
			r.options.StaleEnv = inplace.StaleEnvRestart
			var tag, label string
			for i, step := range c.steps {
				tag, label, _ = strings.Cut(step, " ")
				if r.aim(b(image(tag)), labels("app: "+label)); i == 0 {
					r.write()
				} else {
					r.sendAhead()
				}
				if i == c.acted {
					r.move(fake.Observe, fake.Act)
				}
			}
			r.finish()
			require.Equal(t, label, r.truth("b").Env["APP"])
			require.Len(t, r.restarted(), c.stops)
		})
	}
}

func TestARollbackToAnUnfinishedImageKeepsTheSizeThatWentAheadOfIt(t *testing.T) {
	for name, c := range map[string]struct {
		write  func(*rig)
		phase  inplace.Phase
		reason inplace.Reason
		stops  int
	}{
		"the kubelet answers each write": {(*rig).send, inplace.Done, "", 3},
		"it answers none":                {(*rig).sendAhead, inplace.Stalled, inplace.ReasonStaleEnv, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, b(readsCPUOfA))
			r.aim(a(cpu("200m")), b(image("2")))
			for r.reconcile(); r.pod().Spec.Containers[1].Image != "hub/app:2"; r.reconcile() {
				require.Equal(t, inplace.Waiting, r.reconcile().Phase)
				r.settle()
			}
			r.move(fake.Observe, fake.Act)
			c.write(r.aim(a(cpu("200m")), b(image("3"))))
			c.write(r.aim(a(cpu("200m")), b(image("2"))))
			r.endsAs(c.phase, c.reason)
			r.requireServing()
			require.Equal(t, "200", r.truth("b").Env["CPU"])
			require.Len(t, r.restarted(), c.stops)
		})
	}
}

// The container may have crashed unseen, and be starting with the value in between.
func TestALabelThatHasJustGoneBackIsNotDoneAtOnce(t *testing.T) {
	r := running(t, b(readsAppLabel))
	r.options.StaleEnv = inplace.StaleEnvAgent
	r.aim(labels("app: x")).reaches(inplace.Waiting, inplace.ReasonAwaitingAgent)
	r.aim(labels("app: db")).reaches(inplace.Waiting, inplace.ReasonSettling)
	require.Contains(t, r.reconcile().Message, "has changed back")
	r.finish()
	require.Empty(t, r.restarted())
}

func TestARollbackThatTheKubeletSawRestartsOnce(t *testing.T) {
	for _, tag := range list("bad", "crash") {
		for _, label := range list("db", "x") {
			t.Run(tag+" to "+label, func(t *testing.T) {
				r := running(t, b(readsAppLabel))
				require.Equal(t, inplace.Stalled, r.aim(b(image(tag)), labels("app: x")).run().Phase)
				r.aim(b(image("1")), labels("app: "+label)).finish()
				require.Equal(t, label, r.truth("b").Env["APP"])
				require.Equal(t, "hub/app:1", r.pod().Spec.Containers[1].Image, "it was respelled")
			})
		}
	}
}
