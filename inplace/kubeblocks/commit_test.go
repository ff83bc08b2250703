package kubeblocks_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/inplace"
)

func TestACommitOutlivesANewRoleButNotANewPlan(t *testing.T) {
	r := start(t, database(), 1)
	r.db.Image = "db:2"
	r.rollout.Switchover = func(*corev1.Pod) error {
		r.edit(0, func(pod *corev1.Pod) { pod.Labels["role"] = "replica" })
		return nil
	}
	r.commit(r.plan())
	assert.Equal(t, []string{"db:2"}, r.images())
	assert.Equal(t, "replica", r.Pod(key(0)).Labels["role"])
	r.run()

	r.goal.Desired.Labels["app"] = "next"
	r.rollout.Reconfigure = func(*corev1.Pod) error {
		r.edit(0, func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "db:debug" })
		return nil
	}
	assert.Positive(t, r.commit(r.plan()))
	assert.Equal(t, []string{"db:debug"}, r.images(), "it restarted a container with no switchover")
}

func TestAStalePodOrARefusedWriteCostsNoSwitchoverAndNoReload(t *testing.T) {
	r := start(t, database(), 2)
	r.db.Image, r.goal.Desired.Labels["app"], r.rollout.UnavailableQuota, r.rollout.MemberQuota = "db:2", "next", 2, 1
	stale := r.plan()
	r.edit(0, func(pod *corev1.Pod) { pod.Labels["role"] = "replica" })
	assert.Positive(t, r.commit(stale))

	allow := r.refuse("db:2", apierrors.NewBadRequest("unsigned image"))
	assert.Positive(t, r.commit(r.plan()))
	// A field that cannot change in place does not make it a new target.
	r.goal.Desired.Spec.Volumes, r.rollout.MemberQuota = []corev1.Volume{{Name: "data"}}, 2
	refused := r.Pod(key(0)).ResourceVersion
	r.run()
	assert.Positive(t, r.commit(r.plan()))
	assert.Equal(t, refused, r.Pod(key(0)).ResourceVersion, "each write brings another pass")
	assert.False(t, inplace.NeedsReconcile(r.Pod(key(1))), "the rollout went on")
	assert.Equal(t, []string{"WriteDenied"}, r.warnings)
	assert.Contains(t, (*r.rollout.Conditions)[0].Message, "unsigned image")
	assert.Empty(t, append(r.switchovers, r.reloads...))
	assert.False(t, r.isUpdated(0))

	allow()
	r.run()
	assert.Equal(t, []string{"db:2", "db:2"}, r.images())
	assert.ElementsMatch(t, []string{"db-0", "db-1"}, r.switchovers)
	assert.ElementsMatch(t, []string{"db-0", "db-1"}, r.reloads)
	assert.Empty(t, r.restriction())
}

func TestAFailedReloadHoldsBackTheHashButNotAFix(t *testing.T) {
	r := start(t, database(), 1)
	// This is no answer of the server's to a write, and must not pass for a refusal.
	failure := apierrors.NewBadRequest("the agent is down")
	r.rollout.Reconfigure = func(*corev1.Pod) error { return failure }
	r.goal.Desired.Labels["app"] = "next"
	_, err := r.tryCommit(r.plan())
	require.ErrorIs(t, err, failure)
	assert.Equal(t, "db", r.Pod(key(0)).Labels["app"])
	assert.False(t, inplace.NeedsReconcile(r.Pod(key(0))))

	r.goal.Desired.Labels["app"], r.db.Image = "db", "db:missing"
	r.run()
	r.goal.Desired.Labels["app"], r.db.Image = "next", "db:2"
	r.run()
	assert.True(t, r.isUpdated(0))
}

func TestOnePodsFailureHoldsUpNoOther(t *testing.T) {
	r := start(t, database(), 2)
	r.db.Image, r.rollout.UnavailableQuota = "db:2", 2
	r.FailNextWrite(apierrors.NewInternalError(errors.New("etcd is away")))
	_, err := r.tryCommit(r.plan())
	require.ErrorContains(t, err, "etcd is away")
	assert.Equal(t, []string{"db:1", "db:2"}, r.images())
}

func TestAnUpdateHasOneSwitchoverBeforeTheDatabaseRestarts(t *testing.T) {
	agentImage := func(r *rig) { r.goal.Desired.Spec.Containers[1].Image = "agent:2" }
	agentSize := func(r *rig) { r.goal.Desired.Spec.Containers[1].Resources.Limits["cpu"] = resource.MustParse("2") }
	dbImage := func(r *rig) { r.db.Image = "db:3" }
	dbSize := func(r *rig) { r.resize("cpu", "2") }
	for name, test := range map[string]struct {
		first, then []func(*rig)
		want        int
	}{
		"the agent alone":               {first: []func(*rig){agentImage}},
		"a resize and an image":         {first: []func(*rig){dbSize, dbImage}, want: 1},
		"an image follows":              {first: []func(*rig){agentImage}, then: []func(*rig){dbImage}, want: 1},
		"a resize and an image follow":  {first: []func(*rig){agentImage}, then: []func(*rig){dbSize, dbImage}, want: 1},
		"the agent's resize goes first": {first: []func(*rig){agentSize, dbImage}, want: 1},
		"a second image follows":        {first: []func(*rig){agentImage, dbImage}, then: []func(*rig){func(r *rig) { r.db.Image = "db:4" }}, want: 1},
	} {
		for _, gates := range [][]corev1.PodReadinessGate{nil, {{ConditionType: inplace.DefaultGate}}} {
			pod := database()
			pod.Spec.ReadinessGates = gates
			pod.Spec.Containers[1].Resources = *pod.Spec.Containers[0].Resources.DeepCopy()
			for i := range pod.Spec.Containers {
				pod.Spec.Containers[i].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "cpu", RestartPolicy: corev1.RestartContainer}}
			}
			r := start(t, pod, 1)
			// An earlier update's restart must not pass for this one's.
			r.db.Image = "db:2"
			r.run()
			require.True(t, r.isUpdated(0), name)

			switchovers, before := 0, r.Pod(key(0)).Spec.Containers
			r.rollout.Switchover = func(pod *corev1.Pod) error {
				switchovers++
				assert.Equal(t, before[0], pod.Spec.Containers[0], "%s: the switchover comes too late", name)
				return nil
			}
			for _, change := range test.first {
				change(r)
			}
			untouched := func() bool {
				return slices.EqualFunc(before, r.Pod(key(0)).Spec.Containers, func(a, b corev1.Container) bool { return assert.ObjectsAreEqual(a, b) })
			}
			for i := 0; i < 10 && untouched(); i++ {
				r.Pass(10 * time.Second)
				r.commit(r.plan())
			}
			for _, change := range test.then {
				change(r)
			}
			r.run()
			assert.True(t, r.isUpdated(0), name)
			assert.Equal(t, test.want, switchovers, "%s, with the gates %v", name, gates)
		}
	}
}
