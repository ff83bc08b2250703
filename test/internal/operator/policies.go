package operator

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		require.NoError(t, c.Client.Create(cluster.Context(t), object))
		t.Cleanup(func() { assert.NoError(t, c.Client.Delete(context.Background(), object)) })
	}
	// The server compiles its policies once a second, and then lists their parameters. No status tells of that.
	time.Sleep(3 * time.Second)
	return addsGates
}
