package inplace_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// These tests share the pod with an autoscaler, admission, a person or another owner.

func (r *rig) vouch(patches ...string) *rig {
	r.target = r.aim(patches...).target.Vouched()
	return r
}

// failToWrite has the server deny whatever the target asks for, once.
func (r *rig) failToWrite() {
	r.t.Helper()
	defer r.Admit(func(a fake.Admission) error {
		if a.Pod.Spec.String() == a.Old.Spec.String() && a.Pod.Labels["role"] == a.Old.Labels["role"] {
			return nil
		}
		return apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New("exceeded quota"))
	})()
	result, _ := r.try()
	if result.Reason == inplace.ReasonDraining {
		r.settle()
		result, _ = r.try()
	}
	require.Equal(r.t, inplace.ReasonWriteDenied, result.Reason, result.Message)
}

// autoscaled returns a pod whose CPU request is no longer the template's.
func autoscaled(r *rig) *rig {
	r.patch(a(cpu("700m")), "resize")
	r.settle()
	r.Kubelet().TakeEvents()
	return r
}

func TestRevertingAChangeThatNeverLandedLeavesOthersValues(t *testing.T) {
	request := func(r *rig) string { return r.pod().Spec.Containers[0].Resources.Requests.Cpu().String() }
	t.Run("an autoscaler's", func(t *testing.T) {
		r := autoscaled(running(t, a(restartsForCPU)))
		r.aim(a(cpu("2"))).failToWrite()
		r.aim().finish()
		require.Empty(t, r.restarted())
		require.Equal(t, "700m", request(r))
	})
	t.Run("an autoscaler's, with the stamp ahead", func(t *testing.T) {
		r := autoscaled(running(t, a(restartsForCPU)))
		r.options.Priorities = map[string]int{"b": 1}
		r.aim(a(cpu("2")), b(image("2"))).write()
		r.aim(b(image("2"))).finish()
		require.Equal(t, list("b"), r.restarted())
		require.Equal(t, "700m", request(r))
	})
	t.Run("but not one that did land", func(t *testing.T) {
		r := autoscaled(running(t))
		r.aim(a(cpu("2"))).expect(inplace.Waiting, inplace.ReasonResizing)
		r.settle()
		r.aim(a(cpu("3"))).failToWrite()
		r.aim().finish()
		require.Equal(t, "100m", request(r))
	})
	t.Run("a limit that admission added", func(t *testing.T) {
		r := running(t)
		r.patch(a("resources: {limits: {cpu: 1}}"), "resize")
		r.aim(a("resources: {limits: {cpu: 2}}")).failToWrite()
		r.aim().finish()
		require.Equal(t, "1", r.pod().Spec.Containers[0].Resources.Limits.Cpu().String())
	})
	t.Run("with no stamp", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped(a(restartsForCPU), labels("role: none"), spec("activeDeadlineSeconds: 9000"))
		first := r.aim().target
		r.patch(labels("role: primary"))
		r.patch(spec("activeDeadlineSeconds: 8000"))
		autoscaled(r).target = r.aim(a(cpu("2")), labels("role: x"), spec("activeDeadlineSeconds: 7000, tolerations: [{key: k}]")).target.From(first)
		r.failToWrite()
		r.target = first.From(first)
		require.Equal(t, inplace.UpToDate, r.plan().Verdict, r.plan())
		r.finish()
		require.Empty(t, r.restarted())
		require.Equal(t, "primary", r.pod().Labels["role"])
	})
	t.Run("a label of a vouched pod", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped()
		r.patch(labels("role: primary"))
		r.vouch(labels("role: none")).failToWrite()
		r.vouch().finish()
		require.Equal(t, "primary", r.pod().Labels["role"])
	})
	t.Run("a vouched pod's mirror", func(t *testing.T) {
		r := admitting(t, mirror).unstamped()
		r.options.SameImage = func(pod, template string) bool { return pod == "mirror/"+template }
		r.vouch(a(image("2"))).failToWrite()
		require.Empty(t, r.vouch().plan().Restarts)

		r.options.Priorities = map[string]int{"b": 1}
		r.vouch(a(image("2")), b(image("2"))).expect(inplace.Waiting, inplace.ReasonRestarting)
		r.vouch(b(image("2"))).finish()
		require.Equal(t, list("b"), r.restarted())
	})
}

func TestARequestAndALimitNeverClash(t *testing.T) {
	r := running(t, a("resources: {limits: {cpu: 1}}"))
	r.patch(a("resources: {requests: {cpu: 3}, limits: {cpu: 4}}"), "resize")
	r.aim(a("resources: {limits: {cpu: 2}}")).finish()
	require.Equal(t, "100m", r.pod().Spec.Containers[0].Resources.Requests.Cpu().String())

	r = newRig(t, fake.Options{}).unstamped()
	r.vouch(a("resources: {requests: {memory: 1Gi}, limits: null}")).expect(inplace.Stalled, inplace.ReasonInvalid)
}

func TestAValueThatSomeoneElseWroteIsNotDoneUntilItRuns(t *testing.T) {
	t.Run("an infeasible size", func(t *testing.T) {
		r := running(t)
		r.patch(a(cpu("8")), "resize")
		r.settle()
		r.aim(a(cpu("8"))).endsAs(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
		r.aim().finish()
	})
	t.Run("an old container that is still stopping", func(t *testing.T) {
		r := running(t, a(image("slow")))
		r.patch(a(image("2")))
		r.settle()
		r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonSettling)
		require.True(t, r.gateOpen(), "no plan named a restart")
		require.True(t, inplace.Unavailable(r.pod()))
		r.finish()
		require.Equal(t, "hub/app:2", r.truth("a").Image)
	})
	t.Run("an unpullable image", func(t *testing.T) {
		r := running(t)
		r.patch(a(image("bad")))
		r.settle()
		r.aim(a(image("bad"))).endsAs(inplace.Stalled, inplace.ReasonImagePullFailed)
		r.aim(a(image("2"))).finish()
	})
	t.Run("an image that runs already", func(t *testing.T) {
		r := running(t)
		r.patch(a(image("2")))
		r.settle()
		r.aim(a(image("2"))).expect(inplace.Done, "")
	})
}

func TestAnAddedTolerationGoesAheadOfThoseThatWouldOverruleIt(t *testing.T) {
	r := running(t, spec("tolerations: [{key: ours, operator: Exists, effect: NoExecute}]"))
	r.aim(spec("tolerations: [{key: ours, operator: Exists, effect: NoExecute}, {operator: Exists}]")).finish()
	var keys []string
	for _, toleration := range r.pod().Spec.Tolerations {
		keys = append(keys, toleration.Key)
	}
	require.Equal(t, list("ours", "", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"), keys)
}

func (r *rig) aimAsMesh(template string) *rig {
	r.t.Helper()
	target, err := inplace.NewTargetFromJSON(toJSON(r.t, template), inplace.TargetOptions{Owner: "mesh"})
	require.NoError(r.t, err)
	r.target = target.Vouched()
	return r
}

func TestAnotherOwnersDrainIsWaitedForAndNamed(t *testing.T) {
	r := running(t)
	r.aimAsMesh(b(image("2"))).write()
	r.aim().expect(inplace.Waiting, inplace.ReasonOtherOwner)
	r.pass(time.Hour)
	require.Contains(t, r.expect(inplace.Stalled, inplace.ReasonOtherOwner).Message, progressKey+".mesh")
	r.patch(annotate(progressKey + ".mesh: null"))
	r.finish()
}

func TestAnOwnerMayHaveOnlyASidecar(t *testing.T) {
	r := running(t)
	for _, tag := range list("2", "3") {
		r.aimAsMesh(side(image(tag) + ", restartPolicy: Always")).finish()
	}
	require.Equal(t, list("side", "side"), r.restarted())
}

func TestAnotherOwnersRestartIsNoDrift(t *testing.T) {
	r := running(t)
	r.options.Restart = inplace.Restart{ID: "1", Containers: list("b")}
	r.aim().finish()
	require.Equal(t, inplace.UpToDate, r.aimAsMesh(b(image("1"))).plan().Verdict)
}
