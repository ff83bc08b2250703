// Package adopting_test checks, on a real node, that pods which another controller made and
// updated can be taken on as they are.
package adopting_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A fixture has one pod in a namespace of its own.
type fixture struct {
	*testing.T
	*rig.Rig
	// first is the pod as it was when it first turned Ready.
	first *corev1.Pod
}

// template has containers a, b and so on, with the tags given.
func template(tags ...string) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{}
	for i, tag := range tags {
		t.Spec.Containers = append(t.Spec.Containers, corev1.Container{Name: string(rune('a' + i)), Image: cluster.Image(tag)})
	}
	return t
}

// start runs a pod with no stamp. It has one container more than made, as after injection.
func start(t *testing.T, made *corev1.PodTemplateSpec, gated bool) *fixture {
	f := &fixture{T: t, Rig: rig.New(t)}
	f.first = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "web"}, Spec: *made.Spec.DeepCopy()}
	f.first.Spec.Containers = append(f.first.Spec.Containers, corev1.Container{Name: "injected", Image: cluster.Image("v1")})
	if gated {
		f.first.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	}
	require.NoError(t, f.Client.Create(f.Ctx, f.first))
	if gated {
		f.setGate(corev1.ConditionTrue)
	}
	f.first = f.WaitForPod(t, f.first, "Ready", rig.IsReady)
	return f
}

func (f *fixture) setGate(status corev1.ConditionStatus) {
	_, err := condition.NewWriter(f.Adapter, condition.Options{}).Set(f.Ctx, f.first, corev1.PodCondition{Type: inplace.DefaultGate, Status: status})
	require.NoError(f, err)
}

func (f *fixture) pod() *corev1.Pod { return f.Read(f.first) }

// until calls pass with a fresh read of the pod, over and over, until it says that it is done.
func (f *fixture) until(pass func(*corev1.Pod) bool) {
	f.Helper()
	f.Eventually("the pod", func() bool { return pass(f.pod()) })
}

func (f *fixture) reconcile(pod *corev1.Pod, target *inplace.Target) inplace.Result {
	result, err := f.Updater.Reconcile(f.Ctx, pod, target)
	require.NoError(f, err)
	require.Contains(f, []inplace.Phase{inplace.Waiting, inplace.Done}, result.Phase, result.String())
	return result
}

// runs checks what each container has inside and how often it has restarted, such as "v2×1",
// and then that the same pod turns Ready.
func (f *fixture) runs(want ...string) {
	pod := f.pod()
	var got []string
	for _, status := range pod.Status.ContainerStatuses {
		got = append(got, fmt.Sprintf("%s×%d", f.Content(pod, status.Name), status.RestartCount))
	}
	require.Equal(f, want, got)
	require.Equal(f, f.first.UID, f.WaitForPod(f, pod, "Ready", rig.IsReady).UID)
}
