package conditions

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

// bench is a namespace whose pods no scheduler takes, so that the test alone writes their status.
type bench struct {
	*cluster.Cluster
	ctx       context.Context
	namespace string
}

func newBench(t *testing.T) *bench {
	t.Helper()
	c := cluster.Connect(t)
	return &bench{Cluster: c, ctx: cluster.Context(t), namespace: c.Namespace(t)}
}

func (b *bench) createPod(t *testing.T, edits ...func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, GenerateName: "pod-", Labels: map[string]string{"old": "yes"}},
		Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{
			Name:      "app",
			Image:     cluster.Image("v1"),
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m")}},
		}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	require.NoError(t, b.Client.Create(b.ctx, pod))
	return pod
}

func (b *bench) read(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	live := &corev1.Pod{}
	require.NoError(t, b.Client.Get(b.ctx, client.ObjectKeyFromObject(pod), live))
	return live
}

func (b *bench) delete(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, b.Client.Delete(b.ctx, pod.DeepCopy(), client.GracePeriodSeconds(0)))
}

func (b *bench) replace(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	b.delete(t, pod)
	b.createPod(t, func(next *corev1.Pod) { next.Name = pod.Name })
}
