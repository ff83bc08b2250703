package inplace_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// outOfMemory returns a rig whose container a has just been killed once more, and shows that exit or the back-off.
func outOfMemory(t *testing.T, options fake.Options, showsExit bool) *rig {
	r := newRig(t, options)
	r.setImage("hungry", fake.Image{MemoryBytes: 400 << 20})
	r.launch(true, limited(a(image("hungry")))...)
	for range 3 {
		r.pass(time.Minute)
	}
	if showsExit {
		r.clock.Step(2 * time.Minute)
		for r.pod().Status.ContainerStatuses[0].State.Terminated == nil {
			moved, err := r.Kubelet().Step(r.ctx, r.key)
			require.True(t, moved, err)
		}
	}
	return r.aim(a(limits(moreMemory)))
}

func TestAnOOMLoopEndsInPlaceWhereTheKubeletKeepsARaise(t *testing.T) {
	for kubelet, keeps := range map[string]bool{
		"1.34.9": false, "1.35.10": false, "1.35.11": true, "1.36.3": false, "1.36.4-gke.1": true, "1.37.0": true,
	} {
		for _, showsExit := range []bool{false, true} {
			for _, systemd := range []bool{false, true} {
				r := outOfMemory(t, fake.Options{Version: "1.37", Kubelet: fake.KubeletOptions{Version: kubelet, Systemd: systemd}}, showsExit)
				if !keeps {
					r.expect(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize)
					continue
				}
				r.finishesTruly()
				require.Equal(t, "512Mi", r.memoryInForce(), kubelet)
			}
		}
	}
}

// kill ends the next run of container a, as someone on the node would.
func (r *rig) kill() {
	r.t.Helper()
	for moves := 0; !r.truth("a").Running; moves++ {
		require.Less(r.t, moves, 500, "the container does not start")
		r.inch()
	}
	require.NoError(r.t, r.Kubelet().Exit(r.key, "a", 137))
}

func TestAKillAfterTheCrashLoopOfAnEarlierImageCostsNoPod(t *testing.T) {
	r := running(t, limited()...)
	r.setImage("broken", fake.Image{Crashes: true})
	r.aim(a(image("broken"))).reaches(inplace.Stalled, inplace.ReasonContainerCrashed)
	for range 4 {
		r.pass(time.Minute)
	}
	r.aim(a(image("2")+", "+limits(moreMemory))).reaches(inplace.Waiting, inplace.ReasonResizing)
	require.Greater(t, r.shown("a").RestartCount, int32(4))

	r.kill()
	r.finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
}

func TestTheRestartsOfUpdatesDoNotMakeTwoKillsALoop(t *testing.T) {
	r := running(t, limited()...)
	for _, tag := range list("2", "3", "1") {
		r.aim(a(image(tag))).reaches(inplace.Done, "")
	}
	r.kill()
	r.kill()
	r.settle()

	r.aim(a(limits(moreMemory))).finishesTruly()
	require.Equal(t, "512Mi", r.memoryInForce())
}

func TestAKubeletOfUnknownVersionIsTakenToLoseARaise(t *testing.T) {
	r := outOfMemory(t, fake.Options{Version: "1.37"}, false)
	r.updater = inplace.NewUpdater(podadapter.NewRuntime(r.Client()), inplace.Options{Cluster: r.Capabilities(), Clock: r.clock})
	require.Contains(t, r.expect(inplace.NeedsRecreate, inplace.ReasonDownAtOldSize).Message, "Options.KubeletVersion")
}

func TestAFailedLookupCostsNoPod(t *testing.T) {
	r := outOfMemory(t, fake.Options{Version: "1.37"}, false)
	working := r.updater
	r.updater = inplace.NewUpdater(podadapter.NewRuntime(r.Client()), inplace.Options{
		Cluster: r.Capabilities(), Clock: r.clock, KubeletVersion: func(context.Context, string) (string, error) { return "", assert.AnError },
	})
	result, err := r.try()
	require.ErrorIs(t, err, assert.AnError)
	require.NotEqual(t, inplace.NeedsRecreate, result.Phase)
	r.updater = working
	r.finishesTruly()
}

func TestACPULimitThatNothingEnforcesIsDoneAndHoldsNothingUp(t *testing.T) {
	r := newRig(t, fake.Options{Kubelet: fake.KubeletOptions{NoCPUQuota: true}}).start(limited()...)
	began := r.clock.Now()
	r.aim(a(limits(moreCPU))).finish()
	require.LessOrEqual(t, r.clock.Since(began), 100*time.Second)
	require.Equal(t, "200m", r.pod().Status.ContainerStatuses[0].Resources.Limits.Cpu().String())
	r.aim(a(limits(moreCPU + ", " + moreMemory))).finish()
	require.Equal(t, "512Mi", r.memoryInForce())
	require.Empty(t, r.restarted())
}

func TestACPULimitIsNotDoneOnANodeThatHasFallenSilent(t *testing.T) {
	r := running(t, limited()...)
	r.aim(a(limits(moreCPU))).send()
	r.clock.Step(time.Minute)
	r.expect(inplace.Waiting, inplace.ReasonResizing)
	r.patch(`status: {conditions: [{type: Ready, status: "False"}]}`, "status")
	for range 3 {
		r.clock.Step(5 * time.Minute)
		r.expect(inplace.Stalled, inplace.ReasonResizing)
	}
}

func TestThePodsOwnSizeIsDoneHoweverItsCgroupShowsIt(t *testing.T) {
	const size = "requests: {cpu: 333m, memory: 200M}, limits: {cpu: 1333m, memory: 500M}"
	for _, version := range list("1.36", "1.37") {
		for _, overhead := range []corev1.ResourceList{nil, template(t, a(limits("cpu: 25m, memory: 10M"))).Spec.Containers[0].Resources.Limits} {
			r := newRig(t, fake.Options{Version: version, Kubelet: fake.KubeletOptions{Systemd: true}})
			r.startWhole("limits: {cpu: 1, memory: 256Mi}", func(pod *corev1.Pod) { pod.Spec.Overhead = overhead })
			if r.aim(whole(size)).typesHideIt() {
				continue
			}
			r.send()
			r.expect(inplace.Waiting, inplace.ReasonResizing)
			r.settle()
			r.expect(inplace.Done, "")
			inForce := r.truth("b").LimitsInForce
			require.Equal(t, "1333m 500M", inForce.Cpu().String()+" "+inForce.Memory().String())
		}
	}
}

func TestOnANewerKubeletOnlyALostSandboxCastsDoubtOnARaise(t *testing.T) {
	raising := func() *rig {
		r := newRig(t, fake.Options{Version: "1.37"}).start(limited(spec("initContainers: null"))...)
		r.pass(time.Second)
		r.aim(a(limits(moreMemory))).send()
		return r
	}
	r := raising()
	r.crash("a")
	r.move(fake.Observe)
	r.finishesTruly()

	r = raising()
	require.NoError(t, r.Kubelet().KillSandbox(r.key))
	r.move(fake.Observe, fake.Publish)
	r.reaches(inplace.Stalled, inplace.ReasonLimitInDoubt)
	podLimits := r.truth("a").PodLimits
	require.Equal(t, "144Mi", podLimits.Memory().String())
}

func TestALimitThatGoesDownAndBackUnderABadTagIsInForceAtDone(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.37"}).start(limited()...)
	r.aim(a(image("bad"))).reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
	r.aim(a(image("bad") + ", " + limits("memory: 64Mi"))).send()
	r.pass(time.Minute)
	r.aim(a(image("bad"))).run()
	r.aim(a(image("2"))).finishesTruly()
}
