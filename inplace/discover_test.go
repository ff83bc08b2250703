package inplace_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func serverOfVersion(t *testing.T, reply string) *discovery.DiscoveryClient {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, map[string]string{"/version": reply, "/api/v1": `{"resources":[{"name":"pods/resize"}]}`}[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	return discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL})
}

func TestDiscoveryGoesByTheEmulatedVersion(t *testing.T) {
	for reply, want := range map[string]string{
		`{"gitVersion":"v1.36.2-gke.1","emulationMajor":"1","emulationMinor":"35"}`: "1.35",
		`{"gitVersion":"v1.36.2","emulationMajor":"1","emulationMinor":"36"}`:       "1.36.2",
		`{"gitVersion":"v1.36.2"}`: "1.36.2",
		`{"gitVersion":"v1.36.2","emulationMajor":"1","emulationMinor":"x"}`: "",
		`{"gitVersion":"unknown"}`: "",
		`<html>`:                   "",
	} {
		cluster, err := inplace.Discover(context.Background(), serverOfVersion(t, reply))
		if want == "" {
			require.ErrorContains(t, err, "reading the server's version", reply)
			continue
		}
		require.NoError(t, err, reply)
		require.Equal(t, want, cluster.Version.String())
		require.Equal(t, inplace.ResizeSubresource, cluster.Resize)
	}
}

func TestAnEmulatingServerHasTheEarlierRules(t *testing.T) {
	const podLevel = "resources: {limits: {cpu: 2}}"
	from, to := newTarget(t, inplace.TargetOptions{}, spec(podLevel)), newTarget(t, inplace.TargetOptions{}, spec(podLevel), a(cpu("200m")))
	for minor, want := range map[string]inplace.Verdict{"35": inplace.Recreate, "36": inplace.InPlace} {
		cluster, err := inplace.Discover(context.Background(), fake.New(t, fake.Options{Version: "1." + minor, BinaryVersion: "1.36"}).Clientset().Discovery())
		require.NoError(t, err)
		plan, err := inplace.Compare(from, to, cluster)
		require.NoError(t, err)
		require.Equal(t, want, plan.Verdict)
	}
}

func TestDiscoveryEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := inplace.Discover(ctx, serverOfVersion(t, `{"gitVersion":"v1.34.0"}`))
	require.ErrorIs(t, err, context.Canceled)
	_, err = inplace.Discover(ctx, nil)
	require.ErrorContains(t, err, "nil")
}
