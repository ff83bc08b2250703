package workload_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func TestARefusedImageHoldsUpNoEviction(t *testing.T) {
	r := newRig(t)
	r.guard(atMost(1))
	r.rounds(2)
	r.Admit(func(a fake.Admission) error {
		if a.Pod.Spec.Containers[0].Image == "db:v2" {
			return apierrors.NewForbidden(corev1.Resource("pods"), a.Pod.Name, errors.New("unsigned"))
		}
		return nil
	})
	r.mayFail = true
	r.edit(image("db:v2"))
	r.rounds(40)
	for range 30 {
		r.rounds(1)
		require.Equal(t, inplace.ReasonWriteDenied, r.result.Reason)
		require.Empty(t, r.guardStatus().DisruptedPods)
	}
	require.NoError(t, r.evict(r.pod("db-0")))
}
