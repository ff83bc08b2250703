package apiserver

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
)

// ErrLostReply makes the server carry out a request and then drop the connection.
var ErrLostReply = errors.New("connection dropped before the reply")

// Admission has the fields of fake.Admission, which documents them.
type Admission struct {
	Request Request
	Pod     *corev1.Pod
	Old     *corev1.Pod
}

// Admit adds a mutating admission hook for pods.
func (s *Server) Admit(hook func(Admission) error) (remove func()) {
	return s.admitters.insert(&hook)
}

// Intercept adds a hook that runs before each request, except a kubelet's.
func (s *Server) Intercept(hook func(Request) error) (remove func()) {
	return s.interceptors.insert(&hook)
}

// FailNextWrite answers the next write, except a kubelet's, with err.
func (s *Server) FailNextWrite(err error) (remove func()) {
	var spent atomic.Bool
	list := &s.interceptors
	entry := new(func(Request) error)
	*entry = func(r Request) error {
		if !r.IsWrite() || spent.Swap(true) {
			return nil
		}
		list.remove(entry)
		return err
	}
	return list.insert(entry)
}

// TakeRequests returns the requests served since the last call, oldest first.
func (s *Server) TakeRequests() []Request { return s.requests.Take() }

// hookList is copied on write, so that hooks run with no lock held.
type hookList[T any] struct {
	mu    sync.Mutex
	hooks []*func(T) error
}

func (l *hookList[T]) insert(entry *func(T) error) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(slices.Clip(l.hooks), entry)
	return func() { l.remove(entry) }
}

func (l *hookList[T]) remove(entry *func(T) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = slices.DeleteFunc(slices.Clone(l.hooks), func(h *func(T) error) bool { return h == entry })
}

func (l *hookList[T]) current() []*func(T) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hooks
}

// run stops at the first error.
func (l *hookList[T]) run(value T) error {
	for _, hook := range l.current() {
		if err := (*hook)(value); err != nil {
			return err
		}
	}
	return nil
}
