package fake

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/apiserver"
)

// ErrLostReply makes the server carry out a request and then drop the connection instead of
// answering. Give it to FailNextWrite, or return it from an interceptor.
var ErrLostReply = apiserver.ErrLostReply

// Request is one request for a resource. Discovery and version reads are not among them.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is the plural name, such as "pods".
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	PatchType   types.PatchType
	DryRun      bool
	Body        []byte
	// Kubelet marks the requests of a Kubelet of this package.
	Kubelet bool
	// Code is the HTTP status of the answer. It is 0 in a hook, and when no answer was made.
	Code int
}

// IsWrite reports whether the request would change something if it succeeded: a dry run does not.
func (r Request) IsWrite() bool { return apiserver.Request(r).IsWrite() }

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
	if hook == nil {
		return func() {}
	}
	return c.server.Admit(func(a apiserver.Admission) error {
		return hook(Admission{Request: Request(a.Request), Pod: a.Pod, Old: a.Old})
	})
}

// Intercept adds a hook that runs before each request, except the kubelet's, and returns the
// function that removes it. An error answers the request in the server's place, as in Admit; see
// also ErrLostReply. No lock is held, so a hook can step the kubelet or write first to cause a race.
func (c *Cluster) Intercept(hook func(Request) error) (remove func()) {
	if hook == nil {
		return func() {}
	}
	return c.server.Intercept(func(r apiserver.Request) error { return hook(Request(r)) })
}

// FailNextWrite answers the next write, except the kubelet's, with err. Calls queue up. It returns
// the function that withdraws the fault if it has not struck yet.
func (c *Cluster) FailNextWrite(err error) (remove func()) { return c.server.FailNextWrite(err) }

// TakeRequests returns the requests served since the last call, oldest first.
func (c *Cluster) TakeRequests() []Request {
	taken := c.server.TakeRequests()
	requests := slices.Grow([]Request(nil), len(taken))
	for _, r := range taken {
		requests = append(requests, Request(r))
	}
	return requests
}
