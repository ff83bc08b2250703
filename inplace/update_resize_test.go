package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// eachForm runs a test with resize progress as status.resize and as conditions.
func eachForm(t *testing.T, test func(*testing.T, *rig)) {
	for _, version := range list("1.30", "1.32", "1.34") {
		t.Run(version, func(t *testing.T) { test(t, newRig(t, fake.Options{Version: version, ResizeGate: ptr.To(true)})) })
	}
}

// crowd takes 2 of the node's 4 CPUs, and returns the function that frees them.
func (r *rig) crowd() (free func()) {
	pod := (&rig{t: r.t, key: r.key, base: list(a(cpu("2")))}).newPod()
	pod.Name = "crowd"
	r.create(pod)
	return func() {
		require.NoError(r.t, r.Client().Delete(r.ctx, pod))
		r.settle()
	}
}

func (r *rig) ready() bool { return condition.IsTrue(r.pod(), "Ready") }

func TestADeferredResizeWaitsStallsAndResumesWhileThePodServes(t *testing.T) {
	eachForm(t, func(t *testing.T, r *rig) {
		free := r.start().crowd()
		start := r.clock.Now()
		r.aim(a(cpu("3")), b(image("2"))).expect(inplace.Waiting, inplace.ReasonResizing)
		r.settle()
		require.Equal(t, start, r.expect(inplace.Waiting, inplace.ReasonResizeDeferred).Since)

		// The deadline is on the pod, so another leader with other options keeps to it.
		r.options.ResizeDeadline = time.Hour
		r.aim(a(cpu("3")), b(image("2")))
		require.Equal(t, start.Add(5*time.Minute), r.endsAs(inplace.Stalled, inplace.ReasonResizeDeferred).Since)
		require.False(t, inplace.Unavailable(r.pod()))
		require.Empty(t, r.restarted())

		free()
		r.finish()
		require.Equal(t, list("b"), r.restarted())
	})
}

func TestADeferredResizeThatWouldRestartKeepsThePodDrainedUntilItIsTakenBack(t *testing.T) {
	r := running(t, a(restartsForCPU))
	r.crowd()
	r.aim(a(cpu("3")), b(image("2"))).endsAs(inplace.Stalled, inplace.ReasonResizeDeferred)
	require.False(t, r.ready(), "the kubelet may restart it at any moment")
	require.True(t, inplace.Unavailable(r.pod()))

	r.aim().finish()
	require.Empty(t, r.restarted())
}

func TestAnInfeasibleResizeNeedsRecreationForThatTargetOnly(t *testing.T) {
	for name, policy := range map[string]string{"free": "tty: false", "restarting": restartsForCPU} {
		t.Run(name, func(t *testing.T) {
			eachForm(t, func(t *testing.T, r *rig) {
				r.start(a(policy), a(readsCPUOfA)).aim(a(cpu("8") + ", " + image("2")))
				result := r.endsAs(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
				require.NotZero(t, result.Since)
				require.Contains(t, changes(result.Plan), pathA+".resources Recreate ResizeInfeasible")
				require.Equal(t, inplace.NeedsRecreate, r.progress().Phase)
				require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
				require.True(t, r.gateOpen())
				// Up to 1.31, an infeasible resize freezes the pod's status as the drain left it.
				frozen := name == "restarting" && r.Capabilities().Version.Minor() <= 31
				require.Equal(t, !frozen, r.ready())

				r.options.Policy = inplace.InPlaceOnly
				r.aim(a(cpu("8")+", "+image("2"))).expect(inplace.BlockedByPolicy, inplace.ReasonResizeInfeasible)
				r.aim().finish()
				require.Empty(t, r.restarted())
			})
		})
	}
}

func TestAStaleInfeasibleIsNotHeldAgainstTheNextResize(t *testing.T) {
	r := running(t).aim(a(cpu("8")))
	r.endsAs(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
	require.Equal(t, inplace.Waiting, r.aim(a(cpu("1"))).reconcile().Phase)
	r.finish()
}

func TestAPassingResizeErrorIsNotFinal(t *testing.T) {
	r := running(t).aim(a(cpu("1")))
	require.NoError(t, r.Kubelet().FailNextResize(r.key, "cgroup is busy"))
	r.reconcile()
	r.settle()
	require.Contains(t, r.expect(inplace.Waiting, inplace.ReasonResizing).Message, "cgroup is busy")
	r.finish()
}

func TestAResizeThatStaysInProgressBefore133CountsAsFailing(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.32", ResizeGate: ptr.To(true)}).start()
	r.options.StuckResize.Failing = inplace.RemedyRecreate
	for range 100 {
		require.NoError(t, r.Kubelet().FailNextResize(r.key, "cgroup is busy"))
	}
	r.aim(a(cpu("1"))).endsAs(inplace.NeedsRecreate, inplace.ReasonResizing)
}

func TestAResizeThatHasStalledInProgressCanBeTakenBack(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.32", ResizeGate: ptr.To(true)}).start()
	for range 100 {
		require.NoError(t, r.Kubelet().FailNextResize(r.key, "cgroup is busy"))
	}
	r.aim(a(cpu("1"))).endsAs(inplace.Stalled, inplace.ReasonResizing)
	r.aim().finish()
}

func TestAnUnansweredResizeIsNotUndoneJustAsANewImageArrives(t *testing.T) {
	for _, tag := range list("2", "unready") {
		t.Run(tag, func(t *testing.T) {
			r := newRig(t, fake.Options{Version: "1.33"}).start(limited(a(image("slow")))...)
			r.aim(a(image(tag))).send()
			r.settle()
			r.aim(a(image(tag) + ", " + limits("cpu: 100m"))).send()
			r.clock.Step(20 * time.Second)
			r.move(fake.Act, fake.Observe, fake.Publish)
			require.Equal(t, "docker.io/hub/app:"+tag, r.pod().Status.ContainerStatuses[0].Image)

			r.aim(a(image(tag))).expect(inplace.Waiting, inplace.ReasonResizing)
			require.Equal(t, "100m", r.pod().Spec.Containers[0].Resources.Limits.Cpu().String())
			r.aim(a(image("2"))).finishesTruly()
			limit := r.truth("a").LimitsInForce[corev1.ResourceCPU]
			require.Equal(t, "200m", limit.String())
		})
	}
}

func TestAResizeCompletesBesideAGPUAndBelowTheCPUFloors(t *testing.T) {
	r := running(t, b("resources: {limits: {example.test/gpu: 1}}"))
	r.aim(a("resources: {requests: {cpu: 1m}, limits: {cpu: 5m}}")).reconcile()
	r.settle()
	r.expect(inplace.Done, "")
}

func TestAResizeThatRestartsComesBeforeTheImage(t *testing.T) {
	r := running(t, a(restartsForCPU)).aim(a(cpu("200m") + ", " + image("2")))
	start := r.clock.Now()
	r.finish()
	require.Equal(t, list("a", "a"), r.restarted())
	require.Equal(t, [2]int32{2, 0}, r.restarts("a"))
	require.Equal(t, start, r.clock.Now())
}

func TestAnAmountOfZeroIsTheSameAsNone(t *testing.T) {
	r := running(t, b(cpu("0")))
	require.Equal(t, inplace.UpToDate, r.aim(b("resources: null"), initial("resources: {limits: {cpu: 0}}")).plan().Verdict)
	r.aim(a("resources: {requests: {memory: 0}, limits: {memory: 0}}")).expect(inplace.NeedsRecreate, inplace.ReasonResourceRemoved)
	r.aim(a(cpu("0"))).expect(inplace.Waiting, inplace.ReasonResizing)
	r.finish()
}
