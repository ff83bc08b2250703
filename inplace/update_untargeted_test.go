package inplace_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimefake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func TestFinishOpensTheGateWithNoTarget(t *testing.T) {
	tests := map[string]struct {
		leave     func(*rig)
		phase     inplace.Phase
		restarted []string
	}{
		"a new pod with no stamp": {phase: inplace.Done},
		"a drain": {phase: inplace.Done, leave: func(r *rig) {
			r.aim(a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
		}},
		"a restart": {phase: inplace.Done, restarted: list("a"), leave: func(r *rig) { r.aim(a(image("2"))).write() }},
		"the first of two batches": {phase: inplace.Waiting, restarted: list("a"), leave: func(r *rig) {
			r.options.Priorities = map[string]int{"a": 1}
			r.aim(a(image("2")), b(image("2"))).write()
		}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{})
			if tt.leave == nil {
				pod := r.newPod()
				pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
				r.create(pod)
			} else {
				require.False(t, inplace.NeedsReconcile(r.start().pod()))
				tt.leave(r)
			}
			before := r.pod()
			require.True(t, inplace.NeedsReconcile(before))
			result, err := r.updater.Finish(r.ctx, before, inplace.TargetOptions{})
			require.NoError(t, err)
			require.Equal(t, tt.leave == nil, r.gateOpen(), result.String())
			r.settle()
			result, err = r.updater.Finish(r.ctx, r.pod(), inplace.TargetOptions{})
			require.NoError(t, err)
			require.Equal(t, tt.phase, result.Phase, result.String())
			require.True(t, r.gateOpen())
			require.Equal(t, tt.phase != inplace.Done, inplace.NeedsReconcile(r.pod()))
			require.Equal(t, tt.restarted, r.restarted())
			require.Equal(t, before.Spec, r.pod().Spec)
			require.Equal(t, before.Annotations[stampKey], r.pod().Annotations[stampKey])
		})
	}
}

func TestNoDrainRestartsAContainerWhileThePodServes(t *testing.T) {
	r := running(t)
	r.options.NoDrain, r.options.GracePeriod = true, time.Hour
	r.aim(b(image("2"))).expect(inplace.Waiting, inplace.ReasonRestarting)
	r.finish()
	require.Equal(t, "hub/app:2", r.truth("b").Image)
	require.NotContains(t, r.requests(), "patch/status")

	stamped, err := r.target.Stamp(r.newPod())
	require.NoError(t, err)
	require.Empty(t, stamped.Spec.ReadinessGates)
}

func TestNoDrainOpensAGateThatItsOwnerHasClosed(t *testing.T) {
	r := running(t)
	r.aim(b(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	r.options.NoDrain = true
	r.aim(b(image("2"))).finish()
	require.True(t, r.gateOpen())
}

// That client gives a pod no UID, and drops the annotations of a status patch.
func TestAGatedUpdateWorksOnControllerRuntimesFakeClient(t *testing.T) {
	ctx, first := context.Background(), template(t)
	first.Namespace, first.Name = "default", "db"
	pod, err := newTarget(t, inplace.TargetOptions{}).Stamp(&corev1.Pod{ObjectMeta: first.ObjectMeta, Spec: first.Spec})
	require.NoError(t, err)
	run := func(id, tag string, ready corev1.ConditionStatus) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "a", ContainerID: id, Image: "hub/app:" + tag, ImageID: "hub/app@sha256:" + tag, Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}
		pod.Status.Conditions[0].Status = ready
	}
	pod.Spec.NodeName = "node"
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}, {Type: inplace.DefaultGate, Status: corev1.ConditionTrue}}
	run("old", "1", corev1.ConditionTrue)
	c := runtimefake.NewClientBuilder().WithObjects(pod).Build()
	updater, wanted := inplace.NewUpdater(podadapter.NewRuntime(c), inplace.Options{}), newTarget(t, inplace.TargetOptions{}, a(image("2")))

	for _, step := range []struct {
		id, tag string
		ready   corev1.ConditionStatus
		want    inplace.Reason
	}{
		{"old", "1", corev1.ConditionTrue, inplace.ReasonDraining},
		{"old", "1", corev1.ConditionFalse, inplace.ReasonRestarting},
		{"new", "2", corev1.ConditionFalse, ""},
	} {
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(pod), pod))
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}, *condition.Get(pod, inplace.DefaultGate)}
		run(step.id, step.tag, step.ready)
		require.NoError(t, c.Status().Update(ctx, pod))
		result, err := updater.Reconcile(ctx, pod, wanted)
		require.NoError(t, err)
		require.Equal(t, step.want, result.Reason, result.String())
		pod = result.Pod
	}
	require.Equal(t, "hub/app:2", pod.Spec.Containers[0].Image)
	require.False(t, inplace.NeedsReconcile(pod))
}
