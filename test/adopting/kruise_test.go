package adopting_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// asKruise drains the pod and makes the write with which Kruise begins revision 2. With a tag,
// that write has a's new image; without, it starts a grace period. more adds to the record.
func (f *fixture) asKruise(tag, more string) {
	f.setGate(corev1.ConditionFalse)
	before := f.WaitForPod(f, f.first, "the drain", func(pod *corev1.Pod) bool { return !rig.IsReady(pod) })
	pod, now := before.DeepCopy(), time.Now().UTC().Format(time.RFC3339)
	pod.Labels = map[string]string{"controller-revision-hash": "web-2"}
	state := fmt.Sprintf(`{"revision":"web-2","updateTimestamp":%q,"updateImages":true`, now)
	if tag == "" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "apps.kruise.io/inplace-update-grace", `{"revision":"web-2"`+more+`}`)
	} else {
		pod.Spec.Containers[0].Image = cluster.Image(tag)
		state += fmt.Sprintf(`,"lastContainerStatuses":{"a":{"imageID":%q}},"containerBatchesRecord":[{"timestamp":%q,"containers":["a"]}]%s`,
			pod.Status.ContainerStatuses[0].ImageID, now, more)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "apps.kruise.io/inplace-update-state", state+"}")
	require.NoError(f, f.Client.Patch(f.Ctx, pod, client.StrategicMergeFrom(before)))
}

// send asks for a write again for as long as the kubelet's own writes get in first.
func (f *fixture) send(ask func(*corev1.Pod) (*inplace.Write, error)) {
	f.until(func(pod *corev1.Pod) bool {
		write, err := ask(pod)
		require.NoError(f, err)
		if _, err = write.Send(f.Ctx, f.Adapter, pod); apierrors.IsConflict(err) {
			return false
		}
		require.NoError(f, err)
		return true
	})
}

func TestAPodOfKruisesIsTakenOverFinishedAndHandedBack(t *testing.T) {
	t.Parallel()
	v2 := cluster.Image("v2")
	tests := map[string]struct {
		kruise func(*fixture)
		tags   []string
		want   []string
		// order gives two events that must come one after the other.
		order func(taken *corev1.Pod, a, b corev1.ContainerStatus) (earlier, later time.Time)
	}{
		"settled": {
			kruise: func(f *fixture) {
				f.asKruise("v2", "")
				f.until(func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].RestartCount > 0 })
				f.setGate(corev1.ConditionTrue)
			},
			tags: []string{"v2", "v1"}, want: []string{"v2×1", "v1×0", "v1×0"},
		},
		"in its grace period": {
			kruise: func(f *fixture) {
				f.asKruise("", fmt.Sprintf(`,"graceSeconds":5,"containerImages":{"a":%q,"b":%q}`, v2, v2))
			},
			tags: []string{"v2", "v2"}, want: []string{"v2×1", "v2×1", "v1×0"},
			order: func(taken *corev1.Pod, a, _ corev1.ContainerStatus) (earlier, later time.Time) {
				drained := condition.Get(taken, inplace.DefaultGate).LastTransitionTime
				return drained.Add(5 * time.Second), a.LastTerminationState.Terminated.FinishedAt.Time
			},
		},
		"waiting for a container": {
			kruise: func(f *fixture) { f.asKruise("v2", "") },
			tags:   []string{"v2", "v1"}, want: []string{"v2×1", "v1×0", "v1×0"},
		},
		"waiting for a container with the same content": {
			kruise: func(f *fixture) { f.asKruise("v1-alias", "") },
			tags:   []string{"v1-alias", "v1"}, want: []string{"v1×1", "v1×0", "v1×0"},
		},
		"between batches": {
			kruise: func(f *fixture) {
				f.asKruise("v2", fmt.Sprintf(`,"nextContainerImages":{"b":%q},"preCheckBeforeNext":{"containersRequiredReady":["a"]}`, v2))
			},
			tags: []string{"v2", "v2"}, want: []string{"v2×1", "v2×1", "v1×0"},
			order: func(_ *corev1.Pod, a, b corev1.ContainerStatus) (earlier, later time.Time) {
				return a.State.Running.StartedAt.Time, b.LastTerminationState.Terminated.FinishedAt.Time
			},
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, template("v1", "v1"), true)
			target := f.Target(template(tt.tags...), inplace.TargetOptions{
				Labels: map[string]string{"controller-revision-hash": "web-2"}, Priorities: map[string]int{"a": 1}, Witness: kruise.Witness,
			})
			tt.kruise(f)
			f.send(func(pod *corev1.Pod) (*inplace.Write, error) { return kruise.TakeOver(pod, target, time.Now()) })
			taken := f.pod()
			f.until(func(pod *corev1.Pod) bool { return f.reconcile(pod, target).Phase == inplace.Done })
			f.runs(tt.want...)
			if statuses := f.pod().Status.ContainerStatuses; tt.order != nil {
				earlier, later := tt.order(taken, statuses[0], statuses[1])
				assert.False(t, later.Before(earlier), "%s is before %s", later, earlier)
			}

			f.send(kruise.HandBack)
			assert.Empty(t, f.pod().Annotations)
			f.runs(tt.want...)
		})
	}
}
