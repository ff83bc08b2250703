package workload

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// A Roller rolls out any number of workloads. It remembers each from one call to the next, and after a
// restart goes by what the cluster tells. It is safe for concurrent use. Only one
// process at a time may work on a workload.
type Roller struct {
	cache   client.Client
	live    client.Reader
	clock   clock.PassiveClock
	cluster inplace.Cluster
	adapter podadapter.AdapterWithPatch
	updater *inplace.Updater
	targets inplace.TargetCache

	mu sync.Mutex
	// rollouts has one for each kind of workload that has the name.
	rollouts map[types.NamespacedName]map[reflect.Type]*rollout
}

var errNoClient = errors.New("the roller has no client or no live reader: give both to NewRoller")

// NewRoller returns a roller that reads from cache and writes through it, and checks what it read
// against live. Pass a manager's GetClient and GetAPIReader. Unless options say how to find a
// kubelet's version, it is read from the node.
func NewRoller(cache client.Client, live client.Reader, options inplace.Options) *Roller {
	if cache == nil || live == nil {
		return &Roller{}
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	if options.KubeletVersion == nil && options.Cluster.Kubelet == nil {
		options.KubeletVersion = kubeletVersions(live, options.Clock)
	}
	adapter := rehearser{podadapter.NewRuntimeWithReader(cache, live)}
	return &Roller{
		cache: cache, live: live, clock: options.Clock, cluster: options.Cluster,
		adapter: adapter, updater: inplace.NewUpdater(adapter, options),
		rollouts: map[types.NamespacedName]map[reflect.Type]*rollout{},
	}
}

// kubeletVersions reads each node once for all of its pods, and again after a while in case it was upgraded.
func kubeletVersions(live client.Reader, now clock.PassiveClock) func(context.Context, string) (string, error) {
	const mostNodes, lifetime = 1 << 16, 10 * time.Minute
	known := utilcache.NewLRUExpireCacheWithClock(mostNodes, now)
	return func(ctx context.Context, name string) (string, error) {
		if version, ok := known.Get(name); ok {
			return version.(string), nil
		}
		var node corev1.Node
		if err := live.Get(ctx, types.NamespacedName{Name: name}, &node); err != nil {
			return "", err
		}
		known.Add(name, node.Status.NodeInfo.KubeletVersion, lifetime)
		return node.Status.NodeInfo.KubeletVersion, nil
	}
}

// Changed says that a workload's pod has changed in the cache, or needs another look. It is optional,
// and saves only CPU: that of listing a large workload's pods in every call. Once told of one change, the
// roller reads only the pods that it is told of: so call it for every event of a pod, from the handler
// that queues the workload.
func (r *Roller) Changed(workload types.NamespacedName, pod string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ro := range r.rollouts[workload] {
		ro.changes.add(pod)
	}
}

// Forget frees what the roller remembers of a workload that is gone with its pods. If they may have
// outlived it, call [Roller.Release] instead.
func (r *Roller) Forget(workload types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.rollouts, workload)
}

// forget is Forget for one kind of workload.
func (r *Roller) forget(owner client.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(owner)
	if delete(r.rollouts[key], reflect.TypeOf(owner)); len(r.rollouts[key]) == 0 {
		delete(r.rollouts, key)
	}
}

// remembered returns the last rollout of the owner's kind and name, or an empty one.
func (r *Roller) remembered(owner client.Object) *rollout {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.rollouts[client.ObjectKeyFromObject(owner)][reflect.TypeOf(owner)], &rollout{})
}

// rolloutOf starts afresh for a new workload of an old name.
func (r *Roller) rolloutOf(owner client.Object) *rollout {
	r.mu.Lock()
	defer r.mu.Unlock()
	key, kind := client.ObjectKeyFromObject(owner), reflect.TypeOf(owner)
	if r.rollouts[key] == nil {
		r.rollouts[key] = map[reflect.Type]*rollout{}
	}
	if ro := r.rollouts[key][kind]; ro == nil || ro.uid != owner.GetUID() {
		r.rollouts[key][kind] = &rollout{Roller: r, uid: owner.GetUID(), byName: map[string]*member{}}
	}
	return r.rollouts[key][kind]
}

// isNil also holds for a nil pointer of some type.
func isNil(object client.Object) bool {
	v := reflect.ValueOf(object)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}
