package workload_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// pausedEviction returns a set in which the eviction of db-2 waits for a resume.
func pausedEviction(t *testing.T) *rig {
	r := newRig(t)
	r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{
		Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}, PauseDeadline: 10 * time.Second,
	}}
	r.edit(checksum)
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
	r.stateful().Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	r.edit()
	r.rounds(3)
	require.Len(t, r.result.Paused, 1)
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.rounds(5)
	assert.Empty(t, r.result.Paused)
	assert.False(t, inplace.Unavailable(r.pod("db-2")))
}
