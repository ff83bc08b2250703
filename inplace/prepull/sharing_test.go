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
			f := newFixture(t, nil)
			first, second := f.workload("a", secrets("x", "y")), f.workload("b", secrets("y", "x"), tt.edit)
			f.pull(first, "app:2")
			f.pull(second, "app:2")
			if tt.shared {
				assert.Equal(t, [][]string{{"a", "b"}}, f.owners())
			} else {
				assert.Equal(t, [][]string{{"a"}, {"b"}}, f.owners())
			}
			f.release(first)
			assert.Equal(t, [][]string{{"b"}}, f.owners())
			f.release(second)
			assert.Empty(t, f.owners())
		})
	}
}

func TestRacesLoseNoPullAndLeaveNone(t *testing.T) {
	tests := map[string]struct {
		race func(f *fixture, first, second *corev1.Pod)
		want [][]string
	}{
		"both create": {func(f *fixture, first, second *corev1.Pod) {
			f.before("create", func() { f.pull(second, "app:2") })
			f.pull(first, "app:2")
		}, [][]string{{"a", "b"}}},
		"one joins as the other deletes": {func(f *fixture, first, second *corev1.Pod) {
			f.pull(first, "app:2")
			f.before("delete", func() { f.pull(second, "app:2") })
			f.release(first)
		}, [][]string{{"b"}}},
		"one deletes as the other joins": {func(f *fixture, first, second *corev1.Pod) {
			f.pull(first, "app:2")
			f.before("patch", func() { f.release(first) })
			f.pull(second, "app:2")
		}, [][]string{{"b"}}},
		"both leave": {func(f *fixture, first, second *corev1.Pod) {
			f.pull(first, "app:2")
			f.pull(second, "app:2")
			f.before("patch", func() { f.release(second) })
			f.release(first)
		}, nil},
		"another's pod takes the name before the delete": {func(f *fixture, first, second *corev1.Pod) {
			f.pull(first, "app:2")
			f.before("delete", func() {
				f.release(first)
				f.pull(second, "app:2")
			})
			f.release(first)
		}, [][]string{{"b"}}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nil)
			tt.race(f, f.workload("a"), f.workload("b"))
			assert.Equal(t, tt.want, f.owners())
		})
	}
}

func TestALatecomerDoesNotInheritAFailure(t *testing.T) {
	f := newFixture(t, nil)
	first, second := f.workload("a"), f.workload("b")
	f.pull(first, "app:typo")
	f.Settle()
	assert.Equal(t, inplace.Waiting, f.pull(second, "app:typo").Phase)
	assert.Equal(t, inplace.Stalled, f.pull(first, "app:typo").Phase)
	assert.Equal(t, [][]string{{"a"}, {"b"}}, f.owners())
}

func TestAPodThatIsStuckTerminatingDoesNotHangARetry(t *testing.T) {
	f := newFixture(t, nil)
	pod := f.workload("a")
	f.pull(pod, "app:2")
	stuck := f.only()
	stuck.Finalizers = []string{"example.com/audit"}
	_, err := f.pods.Update(f.Ctx, stuck, metav1.UpdateOptions{})
	require.NoError(t, err)
	f.release(pod)

	f.pull(pod, "app:2")
	f.Settle()
	assert.Equal(t, inplace.Done, f.pull(pod, "app:2").Phase)
	f.release(pod)
	assert.Equal(t, stuck.UID, f.only().UID)
}
