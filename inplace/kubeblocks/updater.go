package kubeblocks

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// Options returns those that keep KubeBlocks' verdicts: a size that does not fit the node stalls, an
// env var may keep an old value, no label or annotation restarts anything, an init container's image is
// written, and a request or limit that is dropped needs a new pod. Add your SameImage.
func Options() inplace.TargetOptions {
	return inplace.TargetOptions{
		StuckResize:              inplace.StuckResize{Infeasible: inplace.RemedyStall},
		StaleEnv:                 inplace.StaleEnvIgnore,
		RecreateOnExtraResources: true,
		Keys:                     inplace.Keys{Live: []string{"*"}},
		Accept:                   inplace.Accept{InitNotRun: true, VolumeSize: true},
		// The revision hash covers these.
		IgnoreInitResources: true,
	}
}

// An Updater holds what is the same for every workload. Its settings are functions, so that it can be
// a package's variable, made before the flags are read. Each may be nil. It is safe for concurrent use,
// and must not be copied.
type Updater struct {
	// Options is [Options] by default. Policy and Owner do not count: a [Rollout] has the policies.
	Options func() inplace.TargetOptions
	// MayResize reports whether CPU and memory may change in place. By default they need a new pod.
	MayResize func() bool
	// KubeVersion returns the API server's version, such as "v1.34". Only a resize cannot do without it.
	KubeVersion func() (string, error)
	// OnlyToolsChanged reports whether the only images that differ are those of the controller's own
	// tools. If nothing else differs, they change in place even under the upgrade policy ReCreate.
	OnlyToolsChanged func(pod, desired *corev1.Pod) bool
	// Agents names the containers that restart without a switchover.
	Agents []string
	// Clock is the real one by default.
	Clock clock.PassiveClock

	updated memo
}

func (u *Updater) options() inplace.TargetOptions {
	if u.Options == nil {
		return Options()
	}
	options := u.Options()
	options.Policy, options.Owner = "", ""
	return options
}

func (u *Updater) clock() clock.PassiveClock {
	if u.Clock == nil {
		return clock.RealClock{}
	}
	return u.Clock
}

var errNoVersion = errors.New("the updater has no KubeVersion")

// resizeSubresource is the first version that has pods/resize.
var resizeSubresource = version.MajorMinor(1, 32)

func (u *Updater) cluster() (inplace.Cluster, error) {
	cluster, err := inplace.Cluster{Resize: inplace.ResizeNone}, errNoVersion
	if u.KubeVersion != nil {
		var text string
		if text, err = u.KubeVersion(); err == nil {
			cluster.Version, err = version.ParseGeneric(text)
		}
	}
	switch {
	case u.MayResize == nil || !u.MayResize():
	case err != nil:
		return cluster, fmt.Errorf("resizing in place needs the server's version: %w", err)
	case cluster.Version.AtLeast(resizeSubresource):
		cluster.Resize = inplace.ResizeSubresource
	default:
		cluster.Resize = inplace.ResizeThroughPod
	}
	return cluster, nil
}

// An engine is the core library, set up for one client.
type engine struct {
	*inplace.Updater
	pods podadapter.AdapterWithPatch
}

// engine takes a nil client, with which it can plan but not write.
func (u *Updater) engine(c client.Client) (engine, error) {
	cluster, err := u.cluster()
	if err != nil {
		return engine{}, err
	}
	options := inplace.Options{Cluster: cluster, Clock: u.clock()}
	if c == nil {
		return engine{Updater: inplace.NewUpdater(nil, options)}, nil
	}
	options.KubeletVersion = func(ctx context.Context, name string) (string, error) {
		node := &corev1.Node{}
		err := c.Get(ctx, client.ObjectKey{Name: name}, node)
		return node.Status.NodeInfo.KubeletVersion, err
	}
	pods := podadapter.NewRuntimeWithReader(c, pastCache{c})
	return engine{Updater: inplace.NewUpdater(pods, options), pods: pods}, nil
}

// pastCache reads pods as unstructured objects, which a manager's client takes to the server.
type pastCache struct{ client.Reader }

func (r pastCache) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	pod, typed := into.(*corev1.Pod)
	if !typed {
		return r.Reader.Get(ctx, key, into, options...)
	}
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	if err := r.Reader.Get(ctx, key, raw, options...); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, pod)
}
