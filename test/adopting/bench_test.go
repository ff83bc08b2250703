// Package adopting_test checks, on a real node, that pods which another controller made and
// updated can be taken on as they are.
package adopting_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A bench has one pod in a namespace of its own.
type bench struct {
	*testing.T
	*cluster.Cluster
	ctx          context.Context
	pods         podadapter.AdapterWithPatch
	capabilities inplace.Cluster
	updater      *inplace.Updater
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
func start(t *testing.T, made *corev1.PodTemplateSpec, gated bool) *bench {
	b := &bench{T: t, Cluster: cluster.Connect(t), ctx: cluster.Context(t)}
	var err error
	b.capabilities, err = inplace.Discover(b.Clientset.Discovery())
	require.NoError(t, err)
	b.pods = podadapter.NewRuntime(b.Client)
	b.updater = inplace.NewUpdater(b.pods, inplace.Options{Cluster: b.capabilities})

	b.first = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace(t), Name: "web"}, Spec: *made.Spec.DeepCopy()}
	b.first.Spec.Containers = append(b.first.Spec.Containers, corev1.Container{Name: "injected", Image: cluster.Image("v1")})
	if gated {
		b.first.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	}
	require.NoError(t, b.Client.Create(b.ctx, b.first))
	if gated {
		b.setGate(corev1.ConditionTrue)
	}
	b.first = b.WaitForPod(t, b.first, "Ready", isReady)
	return b
}

func isReady(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) }

func (b *bench) setGate(status corev1.ConditionStatus) {
	_, err := condition.NewWriter(b.pods, condition.Options{}).Set(b.ctx, b.first, corev1.PodCondition{Type: inplace.DefaultGate, Status: status})
	require.NoError(b, err)
}

func (b *bench) pod() *corev1.Pod {
	pod, err := b.pods.GetPod(b.ctx, b.first.Namespace, b.first.Name)
	require.NoError(b, err)
	return pod
}

func (b *bench) target(template *corev1.PodTemplateSpec, options inplace.TargetOptions) *inplace.Target {
	target, err := inplace.NewTarget(template, options)
	require.NoError(b, err)
	return target
}

// until calls pass with a fresh read of the pod, over and over, until it says that it is done.
func (b *bench) until(pass func(*corev1.Pod) bool) {
	err := wait.PollUntilContextTimeout(b.ctx, 100*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return pass(b.pod()), nil })
	require.NoError(b, err, "annotations: %v", b.pod().Annotations)
}

func (b *bench) reconcile(pod *corev1.Pod, target *inplace.Target) inplace.Result {
	result, err := b.updater.Reconcile(b.ctx, pod, target)
	require.NoError(b, err)
	require.Contains(b, []inplace.Phase{inplace.Waiting, inplace.Done}, result.Phase, result.String())
	return result
}

// runs checks what each container has inside and how often it has restarted, such as "v2×1",
// and then that the same pod turns Ready.
func (b *bench) runs(want ...string) {
	pod := b.pod()
	var got []string
	for _, status := range pod.Status.ContainerStatuses {
		got = append(got, fmt.Sprintf("%s×%d", b.Exec(b, pod, status.Name, "cat", "/version"), status.RestartCount))
	}
	require.Equal(b, want, got)
	require.Equal(b, b.first.UID, b.WaitForPod(b, pod, "Ready", isReady).UID)
}
