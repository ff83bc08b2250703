// Package apiserver serves the Kubernetes API from memory: routing, storage, watches, patches and
// the hooks that tests add. What it does to a pod is in package podrules.
package apiserver

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/podrules"
)

// Server is the API server, apart from how requests reach it.
type Server struct {
	release kube.Release
	kinds   catalog
	clock   clock.PassiveClock
	store   *store
	closed  <-chan struct{}
	serial  atomic.Uint64 // makes UIDs and generated names the same in every run

	disruptions disruptions

	admitters    hookList[Admission]
	interceptors hookList[Request]
	requests     kube.Journal[Request]
}

// New returns a server of the built-in kinds and the extra ones. It serves until closed is closed.
func New(rel kube.Release, extra []Kind, clock clock.PassiveClock, closed <-chan struct{}) (*Server, error) {
	kinds, err := newCatalog(extra)
	if err != nil {
		return nil, err
	}
	return &Server{
		release: rel, kinds: kinds, clock: clock, store: newStore(), closed: closed,
		disruptions: disruptions{manual: servesBudgets(extra), names: map[string][]string{}},
	}, nil
}

// response has a body, or a stream for a watch.
type response struct {
	code      int
	body      []byte
	mediaType string // JSON if empty
	stream    io.ReadCloser
}

func jsonResponse[T any](code int, value T) (response, error) {
	body, err := json.Marshal(value)
	return response{code: code, body: body}, err
}

func orStatus(answer response, err error) (response, error) {
	if err == nil || errors.Is(err, podrules.ErrHandlerPanic) {
		return answer, err
	}
	status := statusOf(err)
	return jsonResponse(int(status.Code), status)
}

// serve returns an error only where the client gets no answer.
func (s *Server) serve(r *http.Request, asOf int) (response, error) {
	select {
	case <-s.closed:
		return response{}, errClosed
	case <-r.Context().Done():
		return response{}, r.Context().Err()
	default:
	}
	c := parseCall(r)
	if c == nil {
		return orStatus(s.discover(r.URL.Path))
	}
	if c.asOf = asOf; asOf > 0 { // A snapshot's reads are neither intercepted nor recorded.
		return orStatus(s.handle(c))
	}

	var answer response
	err := c.readBody(r)
	if err == nil && !c.Kubelet {
		err = s.interceptors.run(c.Request)
	}
	lost := errors.Is(err, ErrLostReply)
	if err == nil || lost {
		answer, err = s.handle(c)
	}
	answer, err = orStatus(answer, err)
	c.Code = answer.code
	s.requests.Add(c.Request)
	if lost {
		if answer.stream != nil {
			_ = answer.stream.Close()
		}
		return response{}, ErrLostReply
	}
	return answer, err
}

func (s *Server) handle(c *call) (response, error) {
	if err := s.route(c); err != nil {
		return response{}, err
	}
	if c.kind.isBudget() && c.asOf == 0 {
		if err := s.expireDisruptions(); err != nil {
			return response{}, err
		}
	}
	switch c.Verb {
	case verbGet:
		return s.get(c)
	case verbList:
		return s.list(c)
	case verbWatch:
		return s.watch(c)
	case verbDeleteCollection:
		return s.deleteCollection(c)
	}
	return s.write(c)
}

// write repeats an attempt that another write overtook, so that hooks run with no lock held.
func (s *Server) write(c *call) (response, error) {
	attempt := s.update
	switch {
	case c.Verb == verbDelete:
		attempt = s.delete
	case c.Subresource == subBinding:
		attempt = s.bind
	case c.Subresource == subEviction:
		attempt = s.evict
	case c.Verb == verbCreate:
		attempt = s.post
	}
	for {
		answer, err := attempt(c)
		if !errors.Is(err, errOvertaken) {
			return answer, err
		}
		if err := c.ctx.Err(); err != nil {
			return response{}, err
		}
	}
}

func (s *Server) now() metav1.Time { return kube.APITime(s.clock.Now()) }
