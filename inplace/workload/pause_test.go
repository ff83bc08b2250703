package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// pausedEviction returns a set in which the eviction of db-2 waits for a resume.
func pausedEviction(t *testing.T) *rig {
	r := newRig(t)
	r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{
		Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}, PauseDeadline: 10 * time.Second,
	}}
	r.edit(restartedAt)
	r.until(inplace.Waiting, inplace.ReasonPaused)
	require.Len(t, r.result.Paused, 1)
	return r
}

func TestAnEvictionThatLosesItsTurnPausesAgain(t *testing.T) {
	r := pausedEviction(t)
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.options.Rank = func(pod *corev1.Pod) int { return map[string]int{"db-2": 1}[pod.Name] }
	r.rounds(1)
	r.options.Rank = nil
	r.rounds(3)
	assert.Empty(t, r.stops)
	require.Len(t, r.result.Paused, 1)
	assert.Equal(t, "db-2", r.result.Paused[0].Pod.Name)
}

func TestAnEvictionsPauseNamesTheContainersAndStallsAtItsDeadline(t *testing.T) {
	r := pausedEviction(t)
	first := r.result.Paused[0].Pause
	assert.Equal(t, []string{r.template.Spec.Containers[0].Name}, first.Containers)
	r.rounds(9)
	assert.Equal(t, inplace.Waiting, r.result.Phase)
	for range 3 {
		r.rounds(1)
		assert.Equal(t, []any{inplace.Stalled, inplace.ReasonPaused}, []any{r.result.Phase, r.result.Reason})
	}
	require.Len(t, r.result.Paused, 1)
	assert.Equal(t, first, r.result.Paused[0].Pause)
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.rounds(1)
	assert.Len(t, r.result.Deleted, 1)
}

func TestAPodThatHasToBeReplacedCanStillPassItsPauseBeforeOpen(t *testing.T) {
	r := newRig(t)
	r.options.Target.Pauses = []inplace.PausePoint{inplace.PauseBeforeOpen}
	r.edit(image("db:v2"))
	r.until(inplace.Waiting, inplace.ReasonPaused)
	r.remake(addClaim)
	r.rounds(3)
	require.Len(t, r.result.Paused, 1)
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.rounds(5)
	assert.Empty(t, r.result.Paused)
	assert.False(t, inplace.Unavailable(r.pod("db-2")))
}

// A caller switches over at the pause, and needs another pod to hand over to.
func TestAnEvictionPausesOnlyOnceThereIsRoomForIt(t *testing.T) {
	r := pausedEviction(t)
	var order []string
	for range 60 {
		for _, paused := range r.result.Paused {
			assert.Equal(t, 3, r.result.Available, "at the pause of %s", paused.Pod.Name)
			order = append(order, paused.Pod.Name)
			require.NoError(t, r.roller.Resume(r.Ctx, paused))
		}
		// The second pass runs ahead of the StatefulSet controller, and finds the evicted pod missing.
		r.rounds(1)
		if len(r.result.Deleted) > 0 {
			var err error
			r.cache.snapshot, err = r.Snapshot()
			require.NoError(t, err)
			r.reconcile()
		}
	}
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, order)
	assert.Equal(t, inplace.Done, r.result.Phase)
}

func TestAnEvictionDoesNotPauseWhileADisruptionBudgetForbidsIt(t *testing.T) {
	r := newRig(t)
	r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}}}
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: r.stateful().Spec.Selector, MinAvailable: ptr.To(intstr.FromInt32(3))},
	}
	require.NoError(t, r.Client().Create(r.Ctx, budget))
	r.edit(restartedAt)
	r.rounds(5)
	assert.Empty(t, r.result.Paused)

	require.NoError(t, r.Client().Get(r.Ctx, client.ObjectKeyFromObject(budget), budget))
	budget.Spec.MinAvailable = ptr.To(intstr.FromInt32(2))
	require.NoError(t, r.Client().Update(r.Ctx, budget))
	r.until(inplace.Waiting, inplace.ReasonPaused)
	r.rounds(5)
	require.Len(t, r.result.Paused, 1, "the pod keeps its place while it waits")
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.rounds(1)
	assert.Len(t, r.result.Deleted, 1)
}
