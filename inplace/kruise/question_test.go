package kruise_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/internal/ack"
)

func TestAPodWithNoGateIsAskedByTolerationOnlyInDoubt(t *testing.T) {
	for name, asked := range map[string]bool{"a:2": false, "a:alias": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, false)
			from, to := revision(1), revision(2, image(0, name))
			result := f.update(from, to)
			// The clock stands still, so no timer can end this.
			for passes := 0; result.Phase != inplace.Done; passes++ {
				require.Less(t, passes, 5, result.String())
				f.Settle()
				var err error
				result, err = f.control().Refresh(f.Ctx, f.pod(), []*appsv1.ControllerRevision{from, to}, kruise.Workload{})
				require.NoError(t, err)
			}
			require.Equal(t, []string{name}, f.starts())
			require.False(t, kruise.Updating(f.pod()))
			require.Equal(t, asked, slices.ContainsFunc(f.pod().Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == ack.TolerationKey }))

			next := revision(3, image(0, name), label("tier", "next"))
			require.Equal(t, inplace.Done, f.update(to, next).Phase)
		})
	}
}
