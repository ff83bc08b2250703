package apiserver

import (
	"bytes"
	"cmp"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Config connects to the server with no socket.
func (s *Server) Config() *rest.Config { return s.configAt(0) }

// SnapshotConfig is like Config, but reads the objects as they are now, whatever is written later.
func (s *Server) SnapshotConfig() (*rest.Config, error) {
	select {
	case <-s.closed:
		return nil, errClosed
	default:
		return s.configAt(s.store.version()), nil
	}
}

// configAt reads the resourceVersion asOf, or the latest for 0.
func (s *Server) configAt(asOf int) *rest.Config {
	return &rest.Config{
		Host:          "http://fake.invalid",
		Transport:     memoryTransport{server: s, asOf: asOf},
		QPS:           -1,
		ContentConfig: kube.JSONContent(),
	}
}

func (r response) contentType() string { return cmp.Or(r.mediaType, runtime.ContentTypeJSON) }

// memoryTransport serves each request on the caller's goroutine.
type memoryTransport struct {
	server *Server
	asOf   int
}

func (t memoryTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer func() { _ = r.Body.Close() }()
	}
	answer, err := t.server.serve(r, t.asOf)
	if err != nil {
		return nil, err
	}
	reply := &http.Response{
		StatusCode: answer.code, Status: http.StatusText(answer.code), Request: r,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {answer.contentType()}},
		Body:   answer.stream, ContentLength: -1,
	}
	if answer.stream == nil {
		reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(answer.body)), int64(len(answer.body))
	}
	return reply, nil
}

// ServeHTTP serves the loopback listener. A failed write means that the client has gone.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, err := s.serve(r, 0)
	if err != nil {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection.
	}
	w.Header().Set("Content-Type", answer.contentType())
	w.WriteHeader(answer.code)
	if answer.stream == nil {
		_, _ = w.Write(answer.body)
		return
	}
	defer func() { _ = answer.stream.Close() }()
	buffer := make([]byte, 32<<10)
	for http.NewResponseController(w).Flush() == nil {
		n, err := answer.stream.Read(buffer)
		if err != nil {
			return
		}
		_, _ = w.Write(buffer[:n])
	}
}
