package kubeblocks_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
)

func TestAnUnfinishedUpdateKeepsItsPlaceInEachQuota(t *testing.T) {
	for name, test := range map[string]struct{ window, unavailable, members, want int }{
		"maxUnavailable 1": {3, 1, 3, 1},
		"maxUnavailable 2": {3, 2, 3, 2},
		"serial members":   {3, 3, 1, 1},
		"a window of two":  {2, 3, 3, 2},
		"no quota":         {3, 0, 3, 0},
	} {
		for change, apply := range map[string]func(*rig){"image": func(r *rig) { r.db.Image = "db:2" }, "size": func(r *rig) { r.resize("cpu", "500m") }} {
			t.Run(name+"/"+change, func(t *testing.T) {
				r := start(t, database(), 3)
				r.rollout.Window, r.rollout.UnavailableQuota, r.rollout.MemberQuota = test.window, test.unavailable, test.members
				apply(r)
				// The kubelet has not stirred, so every pod still shows as Ready.
				for range 4 {
					r.commit(r.plan())
				}
				begun := 0
				for _, pod := range r.Pods() {
					if inplace.NeedsReconcile(pod) {
						begun++
					}
				}
				assert.Equal(t, test.want, begun)
				r.run()
				for i := range 3 {
					assert.Equal(t, i < test.window && test.want > 0, r.isUpdated(i), i)
				}
			})
		}
	}
}

func TestABadTagHaltsTheRolloutAndItsRollbackNeedsNoQuota(t *testing.T) {
	r := start(t, database(), 3)
	r.db.Image = "db:missing"
	r.run()
	assert.Equal(t, []string{"db:missing", "db:1", "db:1"}, r.images())
	assert.Equal(t, inplace.ReasonImagePullFailed, r.restriction())

	r.db.Image, r.rollout.UnavailableQuota, r.rollout.MemberQuota, r.rollout.Window = "db:1", 0, 0, 0
	r.run()
	assert.Equal(t, "db:missing", r.images()[0], "it is outside the window")
	r.rollout.Window = 1
	r.run()
	assert.True(t, r.isUpdated(0))
	assert.Empty(t, r.restriction())
	assert.Equal(t, []string{"db-0"}, r.switchovers)
	assert.Equal(t, []string{"ImagePullFailed"}, r.warnings)
}

func TestAPodThatServesAgainWaitsWhileAnotherIsDown(t *testing.T) {
	r := start(t, database(), 2)
	r.db.Image = "db:2"
	r.commit(r.plan())
	r.Pass(time.Second)
	require.True(t, kubeblocks.TakenDown(r.Pod(key(0))))
	require.Equal(t, "db:2", r.Truth(key(0), "db").Image)

	r.edit(1, func(pod *corev1.Pod) { pod.Spec.Containers[1].Image = "db:missing" })
	r.Pass(time.Second)
	r.db.Image = "db:3"
	r.run()
	assert.Equal(t, "db:2", r.images()[0])
	assert.False(t, kubeblocks.TakenDown(r.Pod(key(0))))
}

func TestAnUpdateEndsAlthoughNothingIsPlanned(t *testing.T) {
	r := start(t, database(), 2)
	r.db.Image = "db:2"
	r.commit(r.plan())
	for range 3 {
		r.Pass(time.Second)
		r.commit(kubeblocks.Pass{})
	}
	assert.True(t, r.isUpdated(0))
	assert.Equal(t, []string{"db:2", "db:1"}, r.images())
}

func TestARecordThatCannotBeReadIsReported(t *testing.T) {
	r := start(t, database(), 2)
	r.edit(0, func(pod *corev1.Pod) { pod.Annotations = map[string]string{"podupdate.io/progress": "{"} })
	r.db.Image = "db:2"
	_, err := r.tryCommit(r.plan())
	require.ErrorContains(t, err, "corrupt")
	assert.Equal(t, inplace.ReasonInvalid, r.restriction())
	assert.Equal(t, []string{"db:1", "db:1"}, r.images())
}
