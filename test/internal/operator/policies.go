package operator

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

// Keep applies the admission policies of the example in source until the test ends: all that the cluster's
// version has. It reports whether they give pods the readiness gate.
func Keep(t testing.TB, c *cluster.Cluster, source string) (addsGates bool) {
	objects := Manifest(t, source+"/deploy/policies/keep.yaml")
	if addsGates = c.Minor >= 36; addsGates {
		objects = append(objects, Manifest(t, source+"/deploy/policies/gates.yaml")...)
	}
	for _, object := range objects {
		text, err := object.MarshalJSON()
		require.NoError(t, err)
		require.NoError(t, c.Client.Patch(cluster.Context(t), object, client.RawPatch(types.ApplyPatchType, text), client.FieldOwner("test"), client.ForceOwnership))
	}
	t.Cleanup(func() { Suspend(t, c) })
	time.Sleep(policyDelay)
	return addsGates
}

// policyDelay is how long a change of policies may take. The server looks once a second, and no status tells of it.
const policyDelay = 3 * time.Second

// Suspend keeps the policies from mattering to a later test. It leaves those that have parameters: once they are
// deleted, the server would never refresh its parameters again (kubernetes/kubernetes#130887).
func Suspend(t testing.TB, c *cluster.Cluster) {
	binding := func(kind, name string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(registrationv1.SchemeGroupVersion.WithKind(kind + "AdmissionPolicyBinding"))
		object.SetName(name)
		return object
	}
	audit := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"validationActions":["Audit"]}}`))
	assert.NoError(t, c.Client.Patch(context.Background(), binding("Validating", "podupdate-keep-pods"), audit))
	if c.Minor >= 36 {
		assert.NoError(t, c.Client.Delete(context.Background(), binding("Mutating", "podupdate-open-gate")))
	}
	time.Sleep(policyDelay)
}
