package fake

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/fake/internal/kubelet"
)

// KubeletOptions configure a Kubelet.
type KubeletOptions struct {
	// NodeName defaults to "fake-node".
	NodeName string
	// Namespace confines the kubelet to one namespace, for a server that tests share.
	Namespace string
	// Version is the kubelet's own version, as in Options. It defaults to the server's.
	Version string
	// ResizeGate is as in Options. Against a server that has pods/resize, and with no Version
	// given, nil means on.
	ResizeGate *bool
	// Capacity overrides the node's cpu, memory or pods, which default to 64, 256Gi and 5,000.
	Capacity corev1.ResourceList
	// Images says how the named images behave. See SetImage.
	Images map[string]Image
	// ResizeTime is how long a resize stays in progress before it takes effect.
	ResizeTime time.Duration
	// Backoff is the first wait after a failed pull, a failed resize or a second restart with
	// one image name and size. It doubles each time, up to 30 times its value. It defaults to
	// 10 seconds, as on a node.
	Backoff time.Duration
	// Clock times everything that takes time. Nil is the real clock.
	Clock clock.PassiveClock
	// Runtime decides how status reports images. The default follows containerd 1.
	Runtime Runtime
	// DeclaredFeatures is the node's status.declaredFeatures, which a server from 1.36 checks resizes
	// against. Nil is what the kubelet's version declares: nothing before 1.36, and from then on
	// InPlacePodLevelResourcesVerticalScaling and InPlacePodVerticalScalingInitContainers.
	DeclaredFeatures []string
	// Systemd is the cgroup driver of most nodes. The CPU limit in a pod's own status is then rounded up
	// to 10m, and a kill for lack of memory has the reason Error, as it does there at times.
	Systemd bool
	// NoCPUQuota is the kubelet's setting "cpuCFSQuota: false". No CPU limit is in force, and a
	// container's status keeps the one that it started with.
	NoCPUQuota bool
}

// Runtime is a container runtime.
type Runtime string

const (
	// RuntimeContainerd2 reports the tag and the digest that sort first of those that the node has
	// for an image's content. Both can change under a running container.
	RuntimeContainerd2 Runtime = kubelet.RuntimeContainerd2
	// RuntimeCRIO reports the tag that the node got last, and the pair of a known repository and a
	// known digest that sorts first, which the registry may not have. Both are fixed when the
	// container is created. An image that was never pulled has an ID with no "sha256:".
	RuntimeCRIO Runtime = kubelet.RuntimeCRIO
)

// Kubelet simulates one node. It works through the API alone, and also stands in for the
// default scheduler: it binds pods that have no node to its own. Its methods are safe for
// concurrent use.
//
// It keeps three things apart, as a real kubelet does: the pod as it last saw it, the containers
// that truly run, and the status that it has published. Each Move brings one of them up to date.
//
// It works in syncs. A sync takes the pod as last seen, works out the status from the containers as
// they then are, and only then stops, resizes, pulls and starts. Until it has finished, the kubelet
// sees no newer version of the pod, and only a readiness probe can change the status.
type Kubelet struct{ node *kubelet.Kubelet }

// Move is one kind of small step that a kubelet takes for a pod.
type Move string

const (
	// Publish writes the pod's status, if it differs from the one last written.
	Publish Move = kubelet.Publish
	// Act makes one change on the node towards the pod as last observed, which may be out of
	// date: it binds or admits the pod, stops or starts a container, or advances a resize.
	Act Move = kubelet.Act
	// Observe reads the pod. Once Publish or Act has begun a sync that has work to do, what
	// Observe reads waits until Act has finished that work, unless it is a deletion.
	Observe Move = kubelet.Observe
)

// NewKubelet registers a node with the server that config names, which may be a real one, and
// returns its kubelet. The kubelet does nothing until it is stepped or run.
func NewKubelet(ctx context.Context, config *rest.Config, opts KubeletOptions) (*Kubelet, error) {
	images := make(map[string]kubelet.Image, len(opts.Images))
	for name, image := range opts.Images {
		images[name] = kubelet.Image(image)
	}
	node, err := kubelet.New(ctx, config, kubelet.Options{
		NodeName: opts.NodeName, Namespace: opts.Namespace, Version: opts.Version, ResizeGate: opts.ResizeGate,
		Capacity: opts.Capacity, Images: images, ResizeTime: opts.ResizeTime, Backoff: opts.Backoff, Clock: opts.Clock,
		Runtime: string(opts.Runtime), DeclaredFeatures: opts.DeclaredFeatures, Systemd: opts.Systemd, NoCPUQuota: opts.NoCPUQuota,
	})
	if err != nil {
		return nil, err
	}
	return &Kubelet{node}, nil
}

// NodeName returns the name of the kubelet's node.
func (k *Kubelet) NodeName() string { return k.node.NodeName() }

// Step makes the first of the moves that has anything to do for the pod, and reports whether one
// had. With no moves given the order is Publish, Act, Observe: the kubelet shows every state that it
// passes through, and finishes with one version of the pod before it looks at the next.
//
// Step does not move the clock, so false may mean that a slow stop, a slow pull or a backoff is
// under way. The same steps at the same times give the same result.
func (k *Kubelet) Step(ctx context.Context, pod types.NamespacedName, moves ...Move) (bool, error) {
	names := make([]string, 0, 3)
	for _, move := range moves {
		names = append(names, string(move))
	}
	return k.node.Step(ctx, pod, names)
}

// Settle steps every pod, in the order of their names, until none has anything to do at the
// clock's present time.
func (k *Kubelet) Settle(ctx context.Context) error { return k.node.Settle(ctx) }

// Run steps pods, in the default order of moves, as they change and as the clock passes their
// deadlines. It watches rather than polls. It logs failed requests to the context's logger and
// tries them again, and returns nil when the context ends and its goroutines have stopped.
func (k *Kubelet) Run(ctx context.Context) error {
	run, err := k.node.PrepareRun()
	if err == nil {
		run(ctx)
	}
	return err
}
