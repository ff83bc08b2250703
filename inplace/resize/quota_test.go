package resize_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/resize"
)

func TestACPULimitThatNothingEnforcesIsDoneAfterAWhile(t *testing.T) {
	f, request := newFixture(t, fake.Options{Kubelet: fake.KubeletOptions{NoCPUQuota: true}}), ask("app", "limits.cpu=3")
	f.expect(request, "InProgress", 1)
	f.settle(0)
	pod, sent := f.pod(), f.clock.Now()
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: ptr.To(metav1.NewTime(sent))}}
	for age, want := range map[time.Duration]resize.State{time.Second: resize.InProgress, 2 * time.Minute: resize.Done} {
		result, err := resize.Plan(pod, request, f.options.Cluster, sent.Add(age))
		require.NoError(t, err)
		require.Equal(t, want, result.State, result.String())
	}
}
