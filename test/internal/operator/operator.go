// Package operator runs the binary of an example controller against a cluster, under the role that
// its manifests give it.
package operator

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

// Build compiles the command in the directory source.
func Build(t testing.TB, source string) (binary string) {
	binary = filepath.Join(t.TempDir(), "controller")
	out, err := exec.CommandContext(cluster.Context(t), "go", "build", "-buildvcs=false", "-o", binary, source).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// A Request has the code 0 if it got no answer.
type Request struct {
	Method, Path string
	Code         int
}

// A Process is the controller's process, behind a proxy that records its requests.
type Process struct {
	t       testing.TB
	command []string
	log     *os.File
	process *exec.Cmd

	mu       sync.Mutex
	requests []Request
}

// Start runs the binary until the test ends.
func Start(t testing.TB, c *cluster.Cluster, binary, token string, flags ...string) *Process {
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	o := &Process{t: t, command: append([]string{binary, "--kubeconfig", kubeconfig, "--metrics-address", "0"}, flags...)}
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: o.startProxy(c.Config), InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	}, kubeconfig))
	var err error
	o.log, err = os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	o.Start()
	t.Cleanup(func() {
		o.Kill()
		require.NoError(t, o.log.Close())
		if text, err := os.ReadFile(o.log.Name()); err == nil && t.Failed() {
			t.Logf("the controller's log ends with:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return o
}

// startProxy adds no credentials: the server sees the controller's own token.
func (o *Process) startProxy(config *rest.Config) string {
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

func (o *Process) record(r *http.Request, code int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.requests = append(o.requests, Request{r.Method, r.URL.Path, code})
}

// Start starts the process again after Kill.
func (o *Process) Start() {
	o.process = exec.CommandContext(context.Background(), o.command[0], o.command[1:]...)
	o.process.Stderr = o.log
	require.NoError(o.t, o.process.Start())
}

// Kill gives the process no chance to tidy up.
func (o *Process) Kill() {
	require.NoError(o.t, o.process.Process.Kill())
	require.EqualError(o.t, o.process.Wait(), "signal: killed", "the controller should have been running")
}

// TakeRequests returns those that were made since the last call.
func (o *Process) TakeRequests() (requests []Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	requests, o.requests = o.requests, nil
	return requests
}

// Deletes returns the names of what the requests asked to delete, sorted.
func Deletes(requests []Request) (names []string) {
	for _, r := range requests {
		if r.Method == http.MethodDelete {
			names = append(names, path.Base(r.Path))
		}
	}
	slices.Sort(names)
	return names
}

// Refused leaves out conflicts and missing objects, which only say that a cache was behind.
func Refused(requests []Request) []Request {
	return slices.DeleteFunc(slices.Clone(requests), func(r Request) bool {
		return r.Code < http.StatusBadRequest || r.Code == http.StatusConflict || r.Code == http.StatusNotFound
	})
}
