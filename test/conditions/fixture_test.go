package conditions

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A fixture is a namespace whose pods no scheduler takes, so that the test alone writes their status.
type fixture struct{ *rig.Rig }

func newFixture(t *testing.T) *fixture { return &fixture{rig.New(t)} }

func (f *fixture) createPod(t *testing.T, edits ...func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, GenerateName: "pod-", Labels: map[string]string{"old": "yes"}},
		Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{
			Name:      "app",
			Image:     cluster.Image("v1"),
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}},
		}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	require.NoError(t, f.Client.Create(f.Ctx, pod))
	return pod
}

func (f *fixture) delete(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, f.Client.Delete(f.Ctx, pod.DeepCopy(), client.GracePeriodSeconds(0)))
}

func (f *fixture) replace(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	f.delete(t, pod)
	f.createPod(t, func(next *corev1.Pod) { next.Name = pod.Name })
}
