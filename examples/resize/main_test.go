package main

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/podupdate/podupdate/fake"
)

// test/resize runs the command on a real node too.

// twoPods returns a kubeconfig for a node of 4 cores, whose pods web and neighbour ask for one each.
func twoPods(t *testing.T) (*fake.Cluster, string) {
	t.Helper()
	cores := func(n string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(n)}
	}
	c := fake.New(t, fake.Options{Listen: true, RunKubelet: true, Kubelet: fake.KubeletOptions{Capacity: cores("4")}})
	for _, name := range []string{"web", "neighbour"} {
		require.NoError(t, c.Client().Create(context.Background(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: "app", Image: "app:v1", Resources: corev1.ResourceRequirements{Requests: cores("1"), Limits: cores("8")},
			}}},
		}))
	}
	require.NoError(t, c.Kubelet().Settle(context.Background()))
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(api.Config{
		CurrentContext: "c", Contexts: map[string]*api.Context{"c": {Cluster: "c"}}, Clusters: map[string]*api.Cluster{"c": {Server: c.Config().Host}},
	}, path))
	return c, path
}

func TestEachEndHasItsExitCode(t *testing.T) {
	const app = "--pod web --container app "
	for _, tc := range []struct {
		args         string
		code, writes int
		says         string
	}{
		{"-h", 0, 0, "-allow-restart"},
		{app + "--requests cpu=2,memory=1Gi", 0, 1, "s Done"},
		{app + "--requests cpu=1000m", 0, 0, "s Done"},
		{"--pod absent --container app --limits cpu=1", 1, 0, "not found"},
		{"--pod web --limits cpu=1", 2, 0, "both needed"},
		{app, 2, 0, "--requests, --limits or both"},
		{app + "--limits cpu=1 extra", 2, 0, "extra"},
		{app + "--limits cpu=1 --timeout 0s", 2, 0, "--timeout"},
		{app + "--limits gpu=1", 2, 0, "neither cpu nor memory"},
		{app + "--limits cpu=1 --limits cpu=2", 2, 0, "twice"},
		{app + "--limits cpu", 2, 0, "needs a quantity"},
		{app + "--limits memory=1GB", 2, 0, "needs a quantity"},
		{app + "--limits cpu=1e-999999999", 2, 0, "needs a quantity"},
		{"--pod web --container nope --limits cpu=1", 2, 0, `no container "nope"`},
		{app + "--requests cpu=9", 2, 0, "above the limit"},
		{app + "--requests cpu=2,memory=1Gi --limits cpu=2,memory=1Gi", 3, 0, "QoS class"},
		{app + "--requests cpu=6", 3, 1, "can never fit"},
		{app + "--requests cpu=3500m --timeout 3s", 4, 1, "timed out after 3s: Deferred"},
	} {
		t.Run(tc.args, func(t *testing.T) {
			c, kubeconfig := twoPods(t)
			c.TakeRequests()
			var out bytes.Buffer
			code := run(context.Background(), append([]string{"--kubeconfig", kubeconfig}, strings.Fields(tc.args)...), &out, &out)
			assert.Equal(t, tc.code, code, out.String())
			assert.Contains(t, out.String(), tc.says)
			writes := 0
			for _, request := range c.TakeRequests() {
				if request.IsWrite() && !request.Kubelet && request.Code == 200 {
					writes++
				}
			}
			assert.Equal(t, tc.writes, writes)
		})
	}
}
