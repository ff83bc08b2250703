// Package controller runs the binary of examples/controller against a real cluster, under the role
// that its manifests give it.
package controller

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

const source = "../../examples/controller"

func build(t testing.TB) (binary string) {
	binary = filepath.Join(t.TempDir(), "controller")
	out, err := exec.CommandContext(cluster.Context(t), "go", "build", "-buildvcs=false", "-o", binary, source).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

type request struct {
	method, path string
	code         int
}

// An operator is the controller's process, behind a proxy that records its requests.
type operator struct {
	t       testing.TB
	command []string
	log     *os.File
	process *exec.Cmd

	mu       sync.Mutex
	requests []request
}

func startOperator(t testing.TB, c *cluster.Cluster, binary, token string, flags ...string) *operator {
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	o := &operator{t: t, command: append([]string{binary, "--kubeconfig", kubeconfig, "--metrics-address", "0"}, flags...)}
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: o.startProxy(c.Config), InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	}, kubeconfig))
	var err error
	o.log, err = os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	o.start()
	t.Cleanup(func() {
		o.kill()
		require.NoError(t, o.log.Close())
		if text, err := os.ReadFile(o.log.Name()); err == nil && t.Failed() {
			t.Logf("the controller's log ends with:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return o
}

// startProxy adds no credentials: the server sees the controller's own token.
func (o *operator) startProxy(config *rest.Config) string {
	server, err := url.Parse(config.Host)
	require.NoError(o.t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	require.NoError(o.t, err)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(answer *http.Response) error {
		o.record(answer.Request, answer.StatusCode)
		return nil
	}
	// A kill cuts requests short that the server may have carried out.
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) {
		o.record(r, 0)
		w.WriteHeader(http.StatusBadGateway)
	}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client that is refused stops sending its body, for which the proxy would wait for ever.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2, front.Config.ErrorLog = true, proxy.ErrorLog
	front.StartTLS()
	o.t.Cleanup(front.Close)
	return front.URL
}

func (o *operator) record(r *http.Request, code int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.requests = append(o.requests, request{r.Method, r.URL.Path, code})
}

func (o *operator) start() {
	o.process = exec.CommandContext(context.Background(), o.command[0], o.command[1:]...)
	o.process.Stderr = o.log
	require.NoError(o.t, o.process.Start())
}

// kill gives the process no chance to tidy up.
func (o *operator) kill() {
	require.NoError(o.t, o.process.Process.Kill())
	require.EqualError(o.t, o.process.Wait(), "signal: killed", "the controller should have been running")
}

func (o *operator) takeRequests() (requests []request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	requests, o.requests = o.requests, nil
	return requests
}

// deletes returns the names of what the requests asked to delete, sorted.
func deletes(requests []request) (names []string) {
	for _, r := range requests {
		if r.method == http.MethodDelete {
			names = append(names, path.Base(r.path))
		}
	}
	slices.Sort(names)
	return names
}

// refused leaves out conflicts and missing objects, which only say that a cache was behind.
func refused(requests []request) []request {
	return slices.DeleteFunc(slices.Clone(requests), func(r request) bool {
		return r.code < http.StatusBadRequest || r.code == http.StatusConflict || r.code == http.StatusNotFound
	})
}
