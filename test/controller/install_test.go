package controller

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

const (
	account  = "podset-controller"
	patience = 3 * time.Minute
	tick     = 100 * time.Millisecond
)

func manifest(t testing.TB, name string) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile(source + "/config/" + name)
	require.NoError(t, err)
	for _, document := range strings.Split(string(text), "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document), object))
		objects = append(objects, object)
	}
	return objects
}

// install applies the manifests, and leaves them for the next run.
func install(t testing.TB, c *cluster.Cluster) {
	ctx := cluster.Context(t)
	for _, object := range slices.Concat(manifest(t, "crd.yaml"), manifest(t, "rbac.yaml")) {
		require.NoError(t, client.IgnoreAlreadyExists(c.Client.Create(ctx, object)))
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		sample := manifest(t, "sample.yaml")[0]
		sample.SetNamespace(metav1.NamespaceDefault)
		assert.NoError(collect, c.Client.Create(ctx, sample, client.DryRunAll))
	}, patience, tick)
}

func tokenOf(t testing.TB, c *cluster.Cluster, namespace string) string {
	token, err := c.Clientset.CoreV1().ServiceAccounts(namespace).
		CreateToken(cluster.Context(t), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	return token.Status.Token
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
	return tokenOf(t, c, namespace), func() {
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
