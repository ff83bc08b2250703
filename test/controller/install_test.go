// Package controller runs the binary of examples/controller against a real cluster, under the role
// that its manifests give it.
package controller

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

const (
	source   = "../../examples/controller"
	account  = "podset-controller"
	patience = 3 * time.Minute
	tick     = 100 * time.Millisecond
)

// install applies the manifests, and leaves them for the next run.
func install(t testing.TB, c *cluster.Cluster) {
	ctx := cluster.Context(t)
	for _, object := range slices.Concat(operator.Manifest(t, source+"/config/crd.yaml"), operator.Manifest(t, source+"/config/rbac.yaml")) {
		require.NoError(t, client.IgnoreAlreadyExists(c.Client.Create(ctx, object)))
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		sample := operator.Manifest(t, source+"/config/sample.yaml")[0]
		sample.SetNamespace(metav1.NamespaceDefault)
		assert.NoError(collect, c.Client.Create(ctx, sample, client.DryRunAll))
	}, patience, tick)
}

// tokenWithout returns the token of an account whose role lacks one resource, and the function
// that gives it back.
func tokenWithout(t testing.TB, c *cluster.Cluster, namespace, resource string) (token string, restore func()) {
	ctx := cluster.Context(t)
	full := &rbacv1.ClusterRole{}
	require.NoError(t, c.Client.Get(ctx, client.ObjectKey{Name: account}, full))
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Rules:      slices.DeleteFunc(slices.Clone(full.Rules), func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, resource) }),
	}
	require.Len(t, role.Rules, len(full.Rules)-1)
	create(t, c, role, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
	})
	return operator.Token(t, c, namespace, account), func() {
		role.Rules = full.Rules
		require.NoError(t, c.Client.Update(ctx, role))
	}
}

// create makes objects that go when the test ends.
func create(t testing.TB, c *cluster.Cluster, objects ...client.Object) {
	for _, object := range objects {
		require.NoError(t, c.Client.Create(cluster.Context(t), object))
		t.Cleanup(func() { assert.NoError(t, client.IgnoreNotFound(c.Client.Delete(context.Background(), object))) })
	}
}
