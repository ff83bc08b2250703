// Package pauses tests, on a real node, updates that wait: for their caller, and for a
// PodDisruptionBudget.
package pauses

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

func template(tag string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: cluster.Image(tag)}}},
	}
}

func TestAnUpdateWaitsAtEachPause(t *testing.T) {
	t.Parallel()
	// Only the gate's echo can prove that the container of another name for the same content has arrived.
	for tag, content := range map[string]string{"v2": "v2", "v1-alias": "v1"} {
		t.Run(tag, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			pod := r.Start("db", template("v1"), true)
			// The start time of its first process tells a container from the next.
			process := func() string { return strings.Fields(r.Exec(t, pod, "app", "cat", "/proc/1/stat"))[21] }
			first := process()
			points := []inplace.PausePoint{inplace.PauseBeforeDrain, inplace.PauseBeforeRestart, inplace.PauseBeforeOpen}
			target := r.Target(template(tag), inplace.TargetOptions{Pauses: points})

			for _, point := range points {
				r.Eventually("the pause", func() bool { return r.Reconcile(pod, target).Pause != nil })
				time.Sleep(1500 * time.Millisecond) // for a sync of the kubelet, which must change nothing
				result := r.Reconcile(pod, target)
				require.Equal(t, inplace.ReasonPaused, result.Reason)
				assert.Equal(t, point, result.Pause.Point)
				assert.Equal(t, []string{"app"}, result.Pause.Containers)
				assert.Equal(t, point == inplace.PauseBeforeDrain, rig.IsReady(result.Pod), "Ready at %s", point)
				assert.Equal(t, point == inplace.PauseBeforeOpen, process() != first, "restarted at %s", point)
				_, err := r.Updater.Resume(r.Ctx, result.Pod, target, point)
				require.NoError(t, err)
			}
			last := process()
			require.Equal(t, inplace.Done, r.Update(pod, target).Phase)
			r.WaitForPod(t, pod, "Ready", rig.IsReady)
			assert.Equal(t, content, r.Content(pod, "app"))
			assert.Equal(t, last, process())
		})
	}
}
