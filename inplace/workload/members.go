package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// A rollout is what one pass over a workload leaves for the next, so that a pass plans only for the
// pods that have changed.
type rollout struct {
	*Roller
	uid     types.UID
	changes changes

	// passing guards the rest.
	passing sync.Mutex
	budget  *inplace.Budget
	// guards and booking are the options that the budget was made with.
	guards, booking bool
	revision        string
	listed          bool
	byName          map[string]*member
	// members is in the order of updates, and pods is the list that the budget last got.
	members []*member
	pods    []*corev1.Pod
}

// A member is one pod's name in a workload.
type member struct {
	// changed, stage and the rest up to status are read for every member in every pass.
	changed bool
	stage   stage
	// up is the opposite of [inplace.Unavailable].
	up bool
	// started says that this process has begun an update that has not ended, which a stale cache may
	// not show yet.
	started bool
	// updated says that the pod has the target, whatever its health.
	updated bool
	// failing says that the pod is down, and is not about to come up.
	failing bool
	// replace says that only a new pod will do.
	replace       bool
	rank, ordinal int
	// pod is nil if the cache has none.
	pod *corev1.Pod
	// wake is when to visit although nothing has changed. Zero means never.
	wake    time.Time
	readyAt time.Time
	status  inplace.Status

	name string
	goal goal
	err  error
	// pause is where the pod waits for the caller, on the version pausedAt.
	pause    *inplace.Pause
	pausedAt *corev1.Pod
	// pausesEviction says that the pause is an eviction's, which is not on the pod. It began at askedAt.
	pausesEviction bool
	askedAt        time.Time
	// since is when status began, and touched when an update was last seen under way.
	since, touched time.Time
	backoff        time.Duration
	// deleted is the last pod that this process deleted, which the cache may still show. resumed is
	// the pod whose delete the caller has let go on.
	deleted, resumed types.UID
}

func (m *member) held() bool { return m.status.Reason == inplace.ReasonHeld }

// show takes on a version of the pod, which may be nil.
func (m *member) show(pod *corev1.Pod) {
	if pod == nil || m.pod == nil || pod.UID != m.pod.UID {
		m.started, m.updated, m.replace, m.touched, m.askedAt = false, false, false, time.Time{}, time.Time{}
	}
	m.pod, m.changed, m.up = pod, true, !inplace.Unavailable(pod)
	if m.up {
		m.readyAt = readyAt(pod)
	}
}

// changes collects the names given to [Roller.Changed], also during a pass.
type changes struct {
	mu    sync.Mutex
	names sets.Set[string]
}

func (c *changes) add(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names == nil {
		c.names = sets.New[string]()
	}
	c.names.Insert(names...)
}

// take also reports whether a change has ever been added.
func (c *changes) take() (names []string, told bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if names = c.names.UnsortedList(); len(names) > 0 {
		c.names = sets.New[string]()
	}
	return names, c.names != nil
}

// read brings the members up to date with the cache and the spec, and puts them in order.
func (p *pass) read(ctx context.Context) error {
	names, told := p.changes.take()
	if !told || !p.listed {
		if err := p.list(ctx); err != nil {
			return err
		}
	}
	for i, name := range names {
		pod := &corev1.Pod{}
		if err := p.cache.Get(ctx, types.NamespacedName{Namespace: p.Owner.GetNamespace(), Name: name}, pod); client.IgnoreNotFound(err) != nil {
			p.changes.add(names[i:]...)
			return err
		}
		if !metav1.IsControlledBy(pod, p.Owner) {
			pod = nil
		}
		p.member(name).show(pod)
	}
	if p.Target != nil && p.revision != "@"+p.Revision {
		p.revise()
	}
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		gone := m.pod == nil && (p.Create == nil || p.Target == nil || m.ordinal < 0 || m.ordinal >= p.Replicas)
		if gone {
			delete(p.byName, m.name)
		}
		return gone
	})
	p.sort()
	return nil
}

// list shares the cache's pods: copying them all would be most of a pass's cost.
func (p *pass) list(ctx context.Context) error {
	var list corev1.PodList
	if err := p.cache.List(ctx, &list, append(p.selection(), client.UnsafeDisableDeepCopy)...); err != nil {
		return err
	}
	missing := maps.Clone(p.byName)
	for i := range list.Items {
		pod := &list.Items[i]
		if !metav1.IsControlledBy(pod, p.Owner) {
			continue
		}
		delete(missing, pod.Name)
		if m := p.member(pod.Name); m.pod != nil && m.pod.UID == pod.UID && m.pod.ResourceVersion == pod.ResourceVersion {
			// The old pointer would keep the whole of the last list alive.
			m.pod = pod
		} else {
			m.show(pod)
		}
	}
	for _, m := range missing {
		if m.pod != nil {
			m.show(nil)
		}
	}
	p.listed = true
	return nil
}

func (p *pass) selection() []client.ListOption {
	return []client.ListOption{client.InNamespace(p.Owner.GetNamespace()), client.MatchingLabelsSelector{Selector: p.Selector}}
}

// revise has every member looked at again. The mark tells an empty revision from none.
func (p *pass) revise() {
	p.revision = "@" + p.Revision
	for ordinal := 0; p.Create != nil && ordinal < p.Replicas; ordinal++ {
		p.member(p.Owner.GetName() + "-" + strconv.Itoa(ordinal))
	}
	for _, m := range p.members {
		m.changed, m.resumed = true, ""
	}
}

// member returns the member of a name, which it adds if need be.
func (p *pass) member(name string) *member {
	m := p.byName[name]
	if m == nil {
		m = &member{name: name, ordinal: ordinalOf(p.Owner.GetName(), name)}
		p.byName[name], p.members = m, append(p.members, m)
	}
	return m
}

// ordinalOf returns -1 for a pod that is not named <set>-<ordinal>.
func ordinalOf(set, pod string) int {
	suffix, ok := strings.CutPrefix(pod, set+"-")
	if ordinal, err := strconv.Atoi(suffix); ok && err == nil && ordinal >= 0 && strconv.Itoa(ordinal) == suffix {
		return ordinal
	}
	return -1
}

// sort asks for every rank again, since a leader can change while its pod does not.
func (p *pass) sort() {
	for _, m := range p.members {
		if m.rank = 0; p.rank != nil && m.pod != nil {
			m.rank = p.rank(m.pod)
		}
	}
	order := func(a, b *member) int {
		if c := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.ordinal, a.ordinal)); c != 0 {
			return c
		}
		return strings.Compare(a.name, b.name)
	}
	if !slices.IsSortedFunc(p.members, order) {
		slices.SortFunc(p.members, order)
	}
}
