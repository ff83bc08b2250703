package kubeblocks_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
)

func TestWhatEachChangeComesToUnderEachPolicy(t *testing.T) {
	const done, replaced, blocked = "updated", "new pod", "StrictInPlace"
	claim := corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}
	for name, test := range map[string]struct {
		change func(*rig)
		// upgrade says which policy decides. The other one would give the wrong answer.
		upgrade                  bool
		prefer, strict, recreate string
	}{
		"nothing":      {func(*rig) {}, false, done, done, done},
		"a toleration": {func(r *rig) { r.goal.Desired.Spec.Tolerations = []corev1.Toleration{{Key: "k"}} }, false, done, done, done},
		"a label":      {func(r *rig) { r.goal.Desired.Labels["app"] = "next" }, false, done, done, replaced},
		"a deadline": {func(r *rig) {
			r.goal.Desired.Spec.ActiveDeadlineSeconds = new(int64)
			*r.goal.Desired.Spec.ActiveDeadlineSeconds = 9000
		}, false, done, done, replaced},
		"an image":         {func(r *rig) { r.db.Image = "db:2" }, true, done, done, replaced},
		"the tools' image": {func(r *rig) { r.goal.Desired.Spec.Containers[1].Image = "agent:2" }, true, done, done, done},
		"that, and a label": {func(r *rig) {
			r.goal.Desired.Spec.Containers[1].Image, r.goal.Desired.Labels["app"] = "agent:2", "next"
		}, true, done, done, replaced},
		"an image and a size":          {func(r *rig) { r.db.Image = "db:2"; r.resize("cpu", "2") }, true, done, done, replaced},
		"memory that an env var reads": {func(r *rig) { r.resize("memory", "2Gi") }, false, done, done, replaced},
		"a size, with the gate off":    {func(r *rig) { r.resize("cpu", "2"); r.updater.MayResize = nil }, false, replaced, blocked, replaced},
		"more CPUs than the node has":  {func(r *rig) { r.resize("cpu", "640") }, false, "ResizeInfeasible", "ResizeInfeasible", replaced},
		"a dropped limit":              {func(r *rig) { delete(r.db.Resources.Limits, "cpu") }, false, replaced, blocked, replaced},
		"a request above its limit": {
			func(r *rig) { r.db.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("2")} }, false, "Invalid", "Invalid", "Invalid",
		},
		"another revision": {func(r *rig) { r.goal.OldRevision = true }, false, replaced, blocked, replaced},
		"a container less": {func(r *rig) {
			r.goal.OldRevision, r.goal.Desired.Spec.Containers = true, r.goal.Desired.Spec.Containers[:1]
		}, true, replaced, blocked, replaced},
		"a restart and an image":         {func(r *rig) { r.goal.ConfigRestart, r.db.Image = true, "db:2" }, false, replaced, blocked, replaced},
		"a claim that moves no revision": {func(r *rig) { r.goal.Desired.Spec.Volumes = []corev1.Volume{claim} }, false, done, done, done},
	} {
		for policy, want := range map[string]string{"PreferInPlace": test.prefer, "StrictInPlace": test.strict, "ReCreate": test.recreate} {
			t.Run(name+"/"+policy, func(t *testing.T) {
				r, other := start(t, database(), 1), map[string]string{"PreferInPlace": "StrictInPlace", "StrictInPlace": "ReCreate", "ReCreate": "StrictInPlace"}[policy]
				if r.rollout.UpdatePolicy, r.rollout.UpgradePolicy = policy, other; test.upgrade {
					r.rollout.UpdatePolicy, r.rollout.UpgradePolicy = other, policy
				}
				test.change(r)
				assert.Equal(t, name == "nothing" || name == "a claim that moves no revision", r.isUpdated(0))
				r.run()
				got := r.warnings
				if r.isUpdated(0) {
					got = append(got, done)
				}
				if len(r.recreated) > 0 {
					got = append(got, replaced)
					assert.Len(t, r.switchovers, 1)
				}
				assert.Equal(t, []string{want}, got)
				assert.Equal(t, len(r.warnings) > 0, r.restriction() != "")
				assert.False(t, kubeblocks.TakenDown(r.Pod(key(0))))
			})
		}
	}
}

func TestAPodStaysUnlessItsReplacementWouldBeAdmitted(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "db-0", errors.New(why))
	}
	for name, test := range map[string]struct {
		refusal error
		want    inplace.Reason
	}{
		"a webhook denies":            {apierrors.NewBadRequest(strings.Repeat("unsigned image ", 5000)), inplace.ReasonWriteDenied},
		"a policy denies":             {forbidden("unsigned image"), inplace.ReasonWriteDenied},
		"the old pod fills the quota": {forbidden("exceeded quota: pods"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, database(), 2)
			r.rollout.UpgradePolicy, r.db.Image = "ReCreate", "db:2"
			allow := r.refuse("db:2", test.refusal)
			retry := r.commit(r.plan())
			assert.Equal(t, test.want, r.restriction())
			if test.want != "" {
				assert.Positive(t, retry)
				assert.Empty(t, append(r.recreated, r.switchovers...))
				assert.Less(t, len((*r.rollout.Conditions)[0].Message), 2000)
				allow()
				r.run()
			}
			assert.Equal(t, []string{"db-0"}, r.recreated)
			assert.Empty(t, r.restriction())
		})
	}
}

func TestAPodThatOnlyACacheStillShowsIsNotReplacedAgain(t *testing.T) {
	r := start(t, database(), 2)
	r.goal.OldRevision, r.rollout.Pods = true, r.Pods()
	gone := r.rollout.Pods[0]
	for state, reach := range []func(){
		func() { require.NoError(t, r.Client().Delete(r.Ctx, gone.DeepCopy())) },
		func() { r.Pass(time.Minute) },
		func() { successor := database(); successor.Name = gone.Name; r.Create(successor) },
	} {
		reach()
		pass, err := r.updater.Plan(r.Ctx, r.Client(), r.rollout)
		require.NoError(t, err)
		assert.Empty(t, pass.Recreate, state)
	}
	assert.Empty(t, r.switchovers)
}

func TestANewPodWithABadImageIsReportedAndReplacedUnderAnyPolicy(t *testing.T) {
	bad := database()
	bad.Spec.Containers[0].Image = "db:missing"
	r := start(t, bad, 2)
	r.rollout.UpgradePolicy = "StrictInPlace"
	r.run()
	assert.Equal(t, []string{"ImagePullFailed"}, r.warnings)
	assert.Contains(t, (*r.rollout.Conditions)[0].Message, "(and 1 more)")
	r.db.Image = "db:1"
	r.run()
	assert.Equal(t, []string{"db-0"}, r.recreated)
	assert.Empty(t, r.switchovers)
}

func TestAYesIsRememberedUntilThePodOrTheSpecChanges(t *testing.T) {
	r, built := start(t, database(), 1), 0
	goal := r.rollout.Goal
	r.rollout.Goal = func(pod *corev1.Pod) (kubeblocks.Goal, error) { built++; return goal(pod) }
	r.set.Generation, r.rollout.ObservedGeneration = 1, 1
	for range 3 {
		assert.True(t, r.isUpdated(0))
	}
	assert.Equal(t, 1, built)

	r.edit(0, func(pod *corev1.Pod) { pod.Labels["app"] = "other" })
	assert.False(t, r.isUpdated(0))
	r.edit(0, func(pod *corev1.Pod) { pod.Labels["app"] = "db" })
	assert.True(t, r.isUpdated(0))

	// The revisions in the status follow the spec, within the same generation.
	r.set.Generation = 2
	assert.True(t, r.isUpdated(0))
	r.rollout.ObservedGeneration, r.goal.OldRevision = 2, true
	assert.False(t, r.isUpdated(0))
}

func TestRelayWarnsOnceForEachSpecAndKindOfTrouble(t *testing.T) {
	r := start(t, database(), 1)
	relay := func(members ...metav1.Condition) { r.commit(kubeblocks.Relay(r.set, r.rollout.Conditions, members)) }
	relay(metav1.Condition{Reason: "ImagePullFailed", Message: "one"})
	relay(metav1.Condition{Reason: "ImagePullFailed", Message: "other"})
	r.set.Generation++
	relay(metav1.Condition{Reason: "ImagePullFailed"})
	relay(metav1.Condition{Reason: "InstanceUpdateRestricted"})
	assert.Equal(t, []string{"ImagePullFailed", "ImagePullFailed", "StrictInPlace"}, r.warnings)
	relay()
	assert.Empty(t, *r.rollout.Conditions)
}

func TestWhatIsMissingIsAnError(t *testing.T) {
	r := start(t, database(), 1)
	_, err := r.updater.IsUpdated(kubeblocks.Workload{}, database())
	require.ErrorContains(t, err, "Object")
	_, err = r.updater.IsUpdated(r.rollout.Workload, nil)
	require.ErrorContains(t, err, "nil")
	_, err = r.updater.Plan(r.Ctx, nil, kubeblocks.Rollout{Workload: r.rollout.Workload})
	require.ErrorContains(t, err, "CanUpdate")

	r.resize("cpu", "2")
	_, err = r.updater.Commit(r.Ctx, nil, r.plan(), nil)
	require.ErrorContains(t, err, "no client")
	r.updater.KubeVersion, r.rollout.Pods = nil, r.Pods()
	_, err = r.updater.Plan(r.Ctx, nil, r.rollout)
	require.ErrorContains(t, err, "KubeVersion")
}
