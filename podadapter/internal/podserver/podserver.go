// Package podserver is an HTTP server for the adapters' tests. It gives one answer to every
// request and records what the clients put on the wire.
package podserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Request is what the server received.
type Request struct {
	Method, URL, ContentType, Body string
}

// Server has a client of each library.
type Server struct {
	Client    client.Client
	Clientset kubernetes.Interface
	requests  chan Request
}

// Start serves body with the status code: as JSON if it is an object, and as text otherwise.
func Start(t *testing.T, code int, body string) *Server {
	t.Helper()
	s := &Server{requests: make(chan Request, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		s.requests <- Request{r.Method, r.URL.String(), r.Header.Get("Content-Type"), string(sent)}
		if strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(code)
		_, err = io.WriteString(w, body)
		assert.NoError(t, err)
	}))
	t.Cleanup(server.Close)

	config := &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	var err error
	s.Client, err = client.New(config, client.Options{Mapper: mapper})
	require.NoError(t, err)
	s.Clientset, err = kubernetes.NewForConfig(config)
	require.NoError(t, err)
	return s
}

// Requests returns those that have arrived since the last call.
func (s *Server) Requests() []Request {
	var requests []Request
	for len(s.requests) > 0 {
		requests = append(requests, <-s.requests)
	}
	return requests
}
