package claims

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/storage"
)

// apply sends the one patch of a verdict, and returns the claim as the server then has it.
func (f *fixture) apply(t *testing.T, result storage.Result) *corev1.PersistentVolumeClaim {
	t.Helper()
	require.Len(t, result.Patches, 1)
	claim, err := f.send(result.Patches[0])
	require.NoError(t, err)
	return claim
}

func TestAGrownClaimTakesTheTemplatesMetadataAndKeepsItsSize(t *testing.T) {
	f := newFixture(t)
	claim := f.createClaim(t, func(c *corev1.PersistentVolumeClaim) { c.Labels = map[string]string{"other": "kept"} }, true)
	template := &corev1.PersistentVolumeClaim{Spec: *claim.Spec.DeepCopy()}
	template.Labels = map[string]string{"backup": "daily"}
	// The server would refuse the second.
	template.Annotations = map[string]string{"example.test/note": `"quoted"`, corev1.BetaStorageClassAnnotation: f.expandable}
	require.NoError(t, f.change(claim, size("3Gi")))
	require.Equal(t, storage.Impossible, f.check(t, claim, template).Action)

	f.workload = storage.Workload{AcceptGrown: true, CopyMetadata: true}
	claim = f.apply(t, f.check(t, claim, template))
	require.Equal(t, map[string]string{"other": "kept", "backup": "daily"}, claim.Labels)
	require.Equal(t, `"quoted"`, claim.Annotations["example.test/note"])
	require.Equal(t, "3Gi", claim.Spec.Resources.Requests.Storage().String())
	require.Equal(t, storage.Result{Action: storage.None}, f.check(t, claim, template))
}

func TestDroppingARejectedAttributesClassCancelsIt(t *testing.T) {
	f := newFixture(t)
	if !f.hasAttributes {
		t.Skip("the server has no attributes classes")
	}
	claim := f.createClaim(t, nil, true)
	template := claim.DeepCopy()
	require.NoError(t, f.change(claim, attributes("gold")))
	// No driver runs here, so the test writes its answer.
	rejected := claim.DeepCopy()
	rejected.Status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: "gold", Status: "Infeasible"}
	require.NoError(t, f.Client.Status().Patch(f.Ctx, rejected, client.MergeFrom(claim)))

	result := f.check(t, rejected, template)
	if f.Minor < 34 {
		require.Equal(t, storage.Result{Action: storage.None}, result)
		return
	}
	claim = f.apply(t, result)
	require.Empty(t, *claim.Spec.VolumeAttributesClassName)
	require.Equal(t, storage.Result{Action: storage.None}, f.check(t, claim, template))
}
