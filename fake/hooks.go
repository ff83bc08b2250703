package fake

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
)

// ErrLostReply makes the server carry out a request and then drop the connection instead of
// answering. Give it to FailNextWrite, or return it from an interceptor.
var ErrLostReply = errors.New("connection dropped before the reply")

// Admission is a pod write on its way to validation.
type Admission struct {
	Request Request
	// Pod is the pod as it would be, with defaults. A hook may change its metadata and spec.
	Pod *corev1.Pod
	// Old is a copy of the stored pod, or nil on creation.
	Old *corev1.Pod
}

// Admit adds a mutating admission hook for the creation, update and resize of pods, dry runs
// included, and returns the function that removes it. An error refuses the write: one from
// k8s.io/apimachinery/pkg/api/errors keeps its status, and any other is a 500. As on a cluster, a
// hook runs again if its write loses a race, and a resize keeps only its changes to resources.
func (c *Cluster) Admit(hook func(Admission) error) (remove func()) {
	return c.server.admitters.add(hook)
}

// Intercept adds a hook that runs before each request, except the kubelet's, and returns the
// function that removes it. An error answers the request in the server's place, as in Admit; see
// also ErrLostReply. No lock is held, so a hook can step the kubelet or write first to cause a race.
func (c *Cluster) Intercept(hook func(Request) error) (remove func()) {
	return c.server.interceptors.add(hook)
}

// FailNextWrite answers the next write, except the kubelet's, with err. Calls queue up. It returns
// the function that withdraws the fault if it has not struck yet.
func (c *Cluster) FailNextWrite(err error) (remove func()) {
	var spent atomic.Bool
	list := &c.server.interceptors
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
func (c *Cluster) TakeRequests() []Request { return c.server.requests.take() }

// hookList is copied on write, so that hooks run with no lock held.
type hookList[T any] struct {
	mu    sync.Mutex
	hooks []*func(T) error
}

func (l *hookList[T]) add(hook func(T) error) func() {
	if hook == nil {
		return func() {}
	}
	return l.insert(&hook)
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

// journal collects entries until a test takes them.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) take() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	j.entries = nil
	return entries
}
