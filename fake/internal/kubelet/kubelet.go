// Package kubelet simulates a node. It keeps three things apart, as a real kubelet does: the pod
// as it last saw it (read.go, observe.go), the containers that truly run (container.go, cgroup.go) and the
// status that it has published (status.go, publish.go). A sync (sync.go) ties them together. It
// works through the API alone.
package kubelet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Options has the fields of fake.KubeletOptions, which documents them.
type Options struct {
	NodeName         string
	Namespace        string
	Version          string
	ResizeGate       *bool
	Capacity         corev1.ResourceList
	Images           map[string]Image
	ResizeTime       time.Duration
	Backoff          time.Duration
	Clock            clock.PassiveClock
	Runtime          string
	DeclaredFeatures []string
	Systemd          bool
	NoCPUQuota       bool
}

// Kubelet simulates one node.
type Kubelet struct {
	opts    Options
	release kube.Release
	config  *rest.Config
	api     corev1client.CoreV1Interface
	room    usage
	events  kube.Journal[Event]

	mu     sync.Mutex // guards the rest, and every podState; never held during a request
	pods   map[types.NamespacedName]*podState
	busy   map[types.NamespacedName]bool // pods with a step under way
	idle   *sync.Cond                    // signals the end of a step
	images imageStore
	serial int // numbers containers and pod addresses
}

// The moves of a step. See fake.Move.
const (
	Publish = "Publish"
	Act     = "Act"
	Observe = "Observe"
)

// New registers a node with the server that config names, and returns its kubelet.
func New(ctx context.Context, config *rest.Config, opts Options) (*Kubelet, error) {
	if config == nil {
		return nil, errors.New("kubelet: the config is nil")
	}
	if opts.Backoff < 0 || opts.ResizeTime < 0 {
		return nil, errors.New("kubelet: Backoff and ResizeTime must not be negative")
	}
	if !slices.Contains([]string{"", RuntimeContainerd2, RuntimeCRIO}, opts.Runtime) {
		return nil, fmt.Errorf("kubelet: runtime %q is neither %q nor %q", opts.Runtime, RuntimeContainerd2, RuntimeCRIO)
	}
	k := &Kubelet{
		opts: opts.withDefaults(), config: rest.CopyConfig(config), images: newImageStore(opts.Runtime),
		pods: map[types.NamespacedName]*podState{}, busy: map[types.NamespacedName]bool{},
	}
	k.idle = sync.NewCond(&k.mu)
	k.room = usageOf(k.opts.Capacity)
	k.config.UserAgent, k.config.ContentConfig = kube.KubeletUserAgent, kube.JSONContent()
	k.config.QPS, k.config.RateLimiter = -1, nil
	for _, name := range slices.Sorted(maps.Keys(opts.Images)) {
		if err := k.SetImage(name, opts.Images[name]); err != nil {
			return nil, err
		}
	}
	var err error
	if k.api, err = corev1client.NewForConfig(k.config); err != nil {
		return nil, fmt.Errorf("kubelet: %w", err)
	}
	if k.release, err = k.findRelease(ctx); err != nil {
		return nil, fmt.Errorf("kubelet: %w", err)
	}
	if opts.DeclaredFeatures == nil && k.release.ResizesWholePod() {
		k.opts.DeclaredFeatures = []string{kube.FeaturePodLevelResize, kube.FeatureInitResize}
	}
	if err = k.register(ctx); err == nil {
		err = k.declare(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("kubelet: registering node %s: %w", k.opts.NodeName, err)
	}
	return k, nil
}

func (o Options) withDefaults() Options {
	kube.SetDefault(&o.NodeName, "fake-node")
	kube.SetDefault(&o.Backoff, 10*time.Second)
	if o.Clock == nil {
		o.Clock = clock.RealClock{}
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("64"),
		corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods:   resource.MustParse("5000"),
	}
	maps.Copy(capacity, o.Capacity.DeepCopy())
	o.Capacity, o.DeclaredFeatures = capacity, slices.Clone(o.DeclaredFeatures)
	return o
}

// NodeName returns the name of the kubelet's node.
func (k *Kubelet) NodeName() string { return k.opts.NodeName }

// Step makes the first of the moves that has anything to do for the pod, and reports whether one had.
func (k *Kubelet) Step(ctx context.Context, pod types.NamespacedName, moves []string) (bool, error) {
	if pod.Namespace == "" || pod.Name == "" {
		return false, fmt.Errorf("kubelet: pod %q needs a namespace and a name", pod)
	}
	if k.opts.Namespace != "" && pod.Namespace != k.opts.Namespace {
		return false, fmt.Errorf("kubelet: pod %s is outside its namespace, %s", pod, k.opts.Namespace)
	}
	return k.step(ctx, pod, k.fetch, moves)
}

// podSource reads a pod, and returns nil for one that does not exist.
type podSource func(context.Context, types.NamespacedName) (*corev1.Pod, error)

func (k *Kubelet) step(ctx context.Context, key types.NamespacedName, read podSource, moves []string) (bool, error) {
	if len(moves) == 0 {
		moves = []string{Publish, Act, Observe}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.busy[key] {
		k.idle.Wait()
	}
	k.busy[key] = true
	defer func() {
		delete(k.busy, key)
		k.idle.Broadcast()
	}()
	for _, move := range moves {
		var moved bool
		var err error
		switch p := k.pods[key]; move {
		case Publish:
			moved, err = k.publish(ctx, p)
		case Act:
			moved, err = k.act(ctx, p)
		case Observe:
			moved, err = k.observe(ctx, key, read)
		default:
			err = errors.New("no such move")
		}
		if err != nil {
			return false, fmt.Errorf("kubelet: %s for pod %s: %w", move, key, err)
		}
		if moved {
			return true, nil
		}
	}
	return false, nil
}

// unlocked makes a request in the middle of a step.
func (k *Kubelet) unlocked(request func() error) error {
	k.mu.Unlock()
	defer k.mu.Lock()
	return request()
}

// Settle steps every pod, in the order of their names, until none has anything to do at the
// clock's present time.
func (k *Kubelet) Settle(ctx context.Context) error {
	var list metav1.PartialObjectMetadataList
	body, err := k.api.RESTClient().Get().Namespace(k.opts.Namespace).Resource("pods").
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return fmt.Errorf("kubelet: listing pods: %w", err)
	}
	k.mu.Lock()
	keys := slices.Collect(maps.Keys(k.pods))
	k.mu.Unlock()
	for i := range list.Items {
		keys = append(keys, keyOf(&list.Items[i]))
	}
	slices.SortFunc(keys, func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	keys = slices.Compact(keys)
	// One pod can make room for another, so go round until a round changes nothing.
	for again := true; again; {
		again = false
		for _, key := range keys {
			moved, err := k.drain(ctx, key, k.fetch)
			if err != nil {
				return err
			}
			again = again || (moved && len(keys) > 1)
		}
	}
	return nil
}

func (k *Kubelet) drain(ctx context.Context, key types.NamespacedName, read podSource) (bool, error) {
	for steps := 0; ; steps++ {
		if moved, err := k.step(ctx, key, read, nil); err != nil || !moved {
			return steps > 0, err
		}
	}
}

func keyOf(pod metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.GetNamespace(), Name: pod.GetName()}
}

func (k *Kubelet) now() time.Time { return k.opts.Clock.Now() }
