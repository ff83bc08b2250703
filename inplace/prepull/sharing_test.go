package prepull_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
)

func TestAPullIsSharedOnlyWithinOneNamespaceNodeAndSetOfCredentials(t *testing.T) {
	tests := map[string]struct {
		edit   func(*corev1.Pod)
		shared bool
	}{
		"alike":                   {func(*corev1.Pod) {}, true},
		"a secret repeated":       {secrets("x"), true},
		"one more secret":         {secrets("z"), false},
		"fewer secrets":           {func(pod *corev1.Pod) { pod.Spec.ImagePullSecrets = nil }, false},
		"another namespace":       {func(pod *corev1.Pod) { pod.Namespace = "kube-system" }, false},
		"another node":            {func(pod *corev1.Pod) { pod.Spec.NodeName = "other" }, false},
		"another service account": {func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "other" }, false},
		"another runtime class":   {func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = ptr.To("other") }, false},
		"another pull policy":     {func(pod *corev1.Pod) { pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways }, false},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			first, second := b.workload("a", secrets("x", "y")), b.workload("b", secrets("y", "x"), tt.edit)
			b.pull(first, "app:2")
			b.pull(second, "app:2")
			if tt.shared {
				assert.Equal(t, [][]string{{"a", "b"}}, b.owners())
			} else {
				assert.Equal(t, [][]string{{"a"}, {"b"}}, b.owners())
			}
			b.release(first)
			assert.Equal(t, [][]string{{"b"}}, b.owners())
			b.release(second)
			assert.Empty(t, b.owners())
		})
	}
}

func TestRacesLoseNoPullAndLeaveNone(t *testing.T) {
	tests := map[string]struct {
		race func(b *bench, first, second *corev1.Pod)
		want [][]string
	}{
		"both create": {func(b *bench, first, second *corev1.Pod) {
			b.before("create", func() { b.pull(second, "app:2") })
			b.pull(first, "app:2")
		}, [][]string{{"a", "b"}}},
		"one joins as the other deletes": {func(b *bench, first, second *corev1.Pod) {
			b.pull(first, "app:2")
			b.before("delete", func() { b.pull(second, "app:2") })
			b.release(first)
		}, [][]string{{"b"}}},
		"one deletes as the other joins": {func(b *bench, first, second *corev1.Pod) {
			b.pull(first, "app:2")
			b.before("patch", func() { b.release(first) })
			b.pull(second, "app:2")
		}, [][]string{{"b"}}},
		"both leave": {func(b *bench, first, second *corev1.Pod) {
			b.pull(first, "app:2")
			b.pull(second, "app:2")
			b.before("patch", func() { b.release(second) })
			b.release(first)
		}, nil},
		"another's pod takes the name before the delete": {func(b *bench, first, second *corev1.Pod) {
			b.pull(first, "app:2")
			b.before("delete", func() {
				b.release(first)
				b.pull(second, "app:2")
			})
			b.release(first)
		}, [][]string{{"b"}}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			tt.race(b, b.workload("a"), b.workload("b"))
			assert.Equal(t, tt.want, b.owners())
		})
	}
}

func TestALatecomerDoesNotInheritAFailure(t *testing.T) {
	b := newBench(t, nil)
	first, second := b.workload("a"), b.workload("b")
	b.pull(first, "app:typo")
	b.settle()
	assert.Equal(t, inplace.Waiting, b.pull(second, "app:typo").Phase)
	assert.Equal(t, inplace.Stalled, b.pull(first, "app:typo").Phase)
	assert.Equal(t, [][]string{{"a"}, {"b"}}, b.owners())
}

func TestAPodThatIsStuckTerminatingDoesNotHangARetry(t *testing.T) {
	b := newBench(t, nil)
	pod := b.workload("a")
	b.pull(pod, "app:2")
	stuck := b.only()
	stuck.Finalizers = []string{"example.com/audit"}
	_, err := b.pods.Update(b.ctx, stuck, metav1.UpdateOptions{})
	require.NoError(t, err)
	b.release(pod)

	b.pull(pod, "app:2")
	b.settle()
	assert.Equal(t, inplace.Done, b.pull(pod, "app:2").Phase)
	b.release(pod)
	assert.Equal(t, stuck.UID, b.only().UID)
}
