// Package cluster connects the suites under test/ to a real Kubernetes cluster.
//
// It uses only a cluster that is named for the purpose, never the one that KUBECONFIG or
// ~/.kube/config happens to point at:
//
//	PODUPDATE_KUBECONFIG       the kubeconfig file; without it, tests skip
//	PODUPDATE_CONTEXT          a context in that file; by default the file's own current one
//	PODUPDATE_REQUIRE_CLUSTER  if not empty, tests fail instead of skipping
//	PODUPDATE_IMAGE            repository of the test images that are already on the node
//	PODUPDATE_PULL_IMAGE       repository of the same images in a registry
package cluster

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a connection to the cluster under test.
type Cluster struct {
	// Kubeconfig is a file whose current context is this cluster, for programs that a test starts.
	Kubeconfig string
	// Config has no client-side rate limit.
	Config    *rest.Config
	Clientset *kubernetes.Clientset
	// Client has no cache.
	Client client.WithWatch
	// Version is the API server's, and Minor its minor part, such as 34.
	Version *version.Version
	Minor   int
}

// Connect returns the cluster that PODUPDATE_KUBECONFIG names, or skips the test if there is none.
func Connect(t testing.TB) *Cluster {
	t.Helper()
	path := os.Getenv("PODUPDATE_KUBECONFIG")
	if path == "" {
		Unavailable(t, "PODUPDATE_KUBECONFIG names no cluster; run the test under hack/real-node")
	}
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())

	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	require.NoError(t, err, "load PODUPDATE_KUBECONFIG")
	if name := os.Getenv("PODUPDATE_CONTEXT"); name != "" {
		require.NotNil(t, file.Contexts[name], "PODUPDATE_CONTEXT: %s has no context %q", path, name)
		file.CurrentContext = name
	}
	c := &Cluster{Kubeconfig: t.TempDir() + "/kubeconfig"}
	require.NoError(t, clientcmd.WriteToFile(*file, c.Kubeconfig))
	c.Config, err = clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	require.NoError(t, err, "read PODUPDATE_KUBECONFIG")
	c.Config.QPS = -1
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	require.NoError(t, err)
	c.Client, err = client.NewWithWatch(c.Config, client.Options{})
	require.NoError(t, err)

	info, err := c.Clientset.Discovery().ServerVersion()
	require.NoError(t, err, "reach the cluster of PODUPDATE_KUBECONFIG")
	c.Version, err = version.ParseGeneric(info.GitVersion)
	require.NoError(t, err)
	c.Minor = int(c.Version.Minor())
	return c
}

// Unavailable ends a test that lacks something it needs from its surroundings. It skips the test,
// or fails it if PODUPDATE_REQUIRE_CLUSTER is set, so that CI cannot pass by running nothing.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("PODUPDATE_REQUIRE_CLUSTER") != "" {
		t.Fatalf("PODUPDATE_REQUIRE_CLUSTER is set, but %s", why)
	}
	t.Skip(why)
}

// Context returns a context that ends with the test, or after five minutes.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Namespace creates a namespace that is ready for pods and is deleted after the test.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	ctx := Context(t)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "podupdate-"}}
	require.NoError(t, c.Client.Create(ctx, ns))
	t.Cleanup(func() {
		ctx := context.Background()
		// The namespace controller is slow to start, and pods hold the node's capacity meanwhile.
		require.NoError(t, c.Clientset.CoreV1().Pods(ns.Name).DeleteCollection(ctx,
			metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}, metav1.ListOptions{}))
		require.NoError(t, client.IgnoreNotFound(c.Client.Delete(ctx, ns)))
	})
	// Admission refuses pods until this exists, and a bare API server has no controller to make it.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "default"}}
	require.NoError(t, client.IgnoreAlreadyExists(c.Client.Create(ctx, account)))
	return ns.Name
}

// KeepsRaises reports whether a kubelet of the server's version raises a pod's cgroup for a container that is down.
func (c *Cluster) KeepsRaises() bool {
	firstPatch := map[int]uint{35: 11, 36: 4}
	return c.Minor >= 35 && c.Version.Patch() >= firstPatch[c.Minor]
}

// HasResize reports whether discovery lists pods/resize.
func (c *Cluster) HasResize(t testing.TB) bool {
	t.Helper()
	list, err := c.Clientset.Discovery().ServerResourcesForGroupVersion("v1")
	require.NoError(t, err)
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" })
}
