package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// drained returns a set whose pod db-2 is behind its gate, that many rounds into its update.
func drained(t *testing.T, rounds int) *rig {
	r := newRig(t)
	r.options.Target.Deadline = 30 * time.Second
	r.edit(image("db:v2"))
	r.rounds(rounds)
	require.Equal(t, []string{"db-0", "db-1"}, r.ready())
	return r
}

// release is a round of a controller that has no set to pass.
func (r *rig) release() time.Duration {
	after, err := r.roller.Release(r.Ctx, r.set, r.options.Target)
	require.NoError(r.t, err)
	r.pass(time.Second)
	r.catchUp()
	return after
}

func TestADrainedPodServesAgainWhateverBecomesOfItsSet(t *testing.T) {
	reconcile := func(r *rig) { r.catchUp(); r.reconcile() }
	release := func(r *rig) { r.release() }
	keep := func(r *rig) { r.patch(r.set, `{"metadata":{"finalizers":["example.test/keep"]}}`) }
	for name, c := range map[string]struct{ mishap, round func(*rig) }{
		"deleted with its pods orphaned": {(*rig).orphan, release},
		"the same, across a restart":     {func(r *rig) { r.orphan(); r.restart() }, release},
		"no longer served":               {func(*rig) {}, release},
		"kept by a finalizer": {func(r *rig) {
			keep(r)
			require.NoError(t, r.Client().Delete(r.Ctx, r.set))
			r.sync()
		}, reconcile},
		"kept while its pods are orphaned": {func(r *rig) { keep(r); r.orphan(); r.sync(); r.restart() }, reconcile},
		"without its revisions": {func(r *rig) {
			require.NoError(t, r.Client().DeleteAllOf(r.Ctx, &appsv1.ControllerRevision{}, client.InNamespace("default")))
		}, reconcile},
		"without the pod, which has lost its label": {func(r *rig) {
			r.patch(r.pod("db-2"), `{"metadata":{"labels":{"app":null},"ownerReferences":null}}`)
		}, reconcile},
	} {
		t.Run(name, func(t *testing.T) {
			// The first round closes the gate, and the third writes the image.
			for rounds := 1; rounds <= 3; rounds++ {
				r := drained(t, rounds)
				c.mishap(r)
				for range 6 {
					c.round(r)
				}
				assert.Len(t, r.ready(), 3, "after %d rounds", rounds)
				assert.Equal(t, []string{"db:v1", "db:v1"}, r.images()[:2])
			}
		})
	}
}

func TestReleaseLeavesAnotherControllersDrainAloneUntilItIsOverdue(t *testing.T) {
	r := drained(t, 1)
	r.restart()
	r.catchUp()
	after := r.release()
	require.Equal(t, 29*time.Second, after)
	require.True(t, inplace.Unavailable(r.pod("db-2")))
	r.Clock.Step(after)
	r.release()
	assert.Len(t, r.ready(), 3)

	r.TakeRequests()
	assert.Zero(t, r.release())
	for _, request := range r.TakeRequests() {
		assert.True(t, request.Kubelet, "%+v", request)
	}
}
