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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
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
	// guards says that the budget was made to honour PodDisruptionBudgets.
	guards   bool
	keeping  keeping
	revision string
	listed   bool
	byName   map[string]*member
	// members is in the order of updates, and pods is the list that the budget last got.
	members []*member
	pods    []*corev1.Pod

	// last is the last pass's result, less its lists, and generation the workload's in that pass.
	last       Result
	generation int64
	// waitingSince is when a wait began that has no deadline of its own.
	waitingSince time.Time
}

// A member is one pod's name in a workload.
type member struct {
	// changed, urgency and the rest up to status are read for every member in every pass.
	changed bool
	urgency urgency
	// up is the opposite of [inplace.Unavailable].
	up bool
	// started says that this process has begun an update that has not ended, which a stale cache may
	// not show yet.
	started bool
	// updated says that the pod has the target, whatever its health.
	updated bool
	// downBefore says that it was down when the target came, and has been since.
	downBefore bool
	// unconfirmed says that the cache may not show the last write to the pod, whose answer had the
	// version answered.
	unconfirmed bool
	answered    string
	// marked says that this process has given the pod the label of an update under way.
	marked bool
	// replace says that only a new pod will do.
	replace       bool
	queue         queue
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

// A queue says which other pod a held one waits for. The lower it is, the better the pod explains a wait.
type queue uint8

const (
	first queue = iota
	afterObstacle
	afterTurn
)

func (m *member) held() bool { return m.status.Reason == inplace.ReasonHeld }

// show takes on a version of the pod, which may be nil.
func (m *member) show(pod *corev1.Pod) {
	if !m.has(pod) {
		m.started, m.updated, m.replace, m.downBefore, m.unconfirmed = false, false, false, false, false
		m.touched, m.askedAt, m.marked = time.Time{}, time.Time{}, false
	} else if pod.ResourceVersion == m.answered {
		m.unconfirmed = false
	}
	m.pod, m.changed, m.up = pod, true, !inplace.Unavailable(pod)
	if m.up {
		m.readyAt, m.downBefore = podview.ReadyAt(pod), false
	}
}

// has reports whether the member has some version of this very pod.
func (m *member) has(pod *corev1.Pod) bool {
	return m != nil && m.pod != nil && pod != nil && pod.UID == m.pod.UID
}

// unfinished reports whether the pod may still need the roller in order to serve.
func (m *member) unfinished() bool { return m.unconfirmed || inplace.NeedsReconcile(m.pod) }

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

// read brings the members up to date with the cache and the spec.
func (p *pass) read(ctx context.Context) error {
	names, told := p.changes.take()
	if !told || !p.listed {
		if err := p.list(ctx); err != nil {
			return err
		}
	}
	for i, name := range names {
		if err := p.get(ctx, name); err != nil {
			p.changes.add(names[i:]...)
			return err
		}
	}
	if p.goal != nil && p.revision != "@"+p.Revision {
		p.revise()
	}
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		gone := m.pod == nil && (p.Create == nil || p.Target == nil || m.ordinal < 0 || m.ordinal >= p.Replicas)
		if gone {
			delete(p.byName, m.name)
		}
		return gone
	})
	return nil
}

func (p *pass) get(ctx context.Context, name string) error {
	pod := &corev1.Pod{}
	if err := p.cache.Get(ctx, types.NamespacedName{Namespace: p.Owner.GetNamespace(), Name: name}, pod); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !p.keeps(pod) {
		pod = nil
	}
	p.member(name).show(pod)
	return nil
}

// keeps reports whether a pod is the workload's, or has lost its owner while it needs the roller.
func (p *pass) keeps(pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID == p.Owner.GetUID()
	}
	if m := p.byName[pod.Name]; m.has(pod) {
		return m.unconfirmed || inplace.NeedsReconcile(pod)
	}
	return isMadeBy(p.Owner.GetName(), pod) && inplace.NeedsReconcile(pod)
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
		if !p.keeps(pod) {
			continue
		}
		delete(missing, pod.Name)
		if m := p.member(pod.Name); !m.has(pod) || m.pod.ResourceVersion != pod.ResourceVersion {
			// A pointer into the list would keep all of it alive.
			m.show(ptr.To(*pod))
			// An earlier process may have written to the pod.
			m.unconfirmed = m.unconfirmed || !p.listed
		}
	}
	for _, m := range missing {
		switch {
		case m.pod == nil:
		case !m.unfinished():
			m.show(nil)
		default:
			// It may only have lost the labels that the selector asks for.
			if err := p.get(ctx, m.name); err != nil {
				return err
			}
		}
	}
	p.listed = true
	return nil
}

// confirm returns a member that the cache has at another version than the server, if there is one among
// those that have been written to. Such a pod may look finished when it is not.
func (p *pass) confirm(ctx context.Context) (behind *member, err error) {
	const mostGets = 16
	doubtful := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !m.unconfirmed })
	if len(doubtful) > min(mostGets, max(1, len(p.members)/2)) {
		var live corev1.PodList
		if err := p.live.List(ctx, &live, p.selection()...); err != nil {
			return nil, err
		}
		for i := range live.Items {
			if m := p.byName[live.Items[i].Name]; m.has(&live.Items[i]) && m.pod.ResourceVersion == live.Items[i].ResourceVersion {
				m.unconfirmed = false
			}
		}
	}
	for _, m := range doubtful {
		if !m.unconfirmed {
			continue
		}
		var live corev1.Pod
		if err := p.live.Get(ctx, client.ObjectKeyFromObject(m.pod), &live); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if m.unconfirmed = live.ResourceVersion != m.pod.ResourceVersion; m.unconfirmed {
			return m, nil
		}
	}
	return nil, nil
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
	p.waitingSince = time.Time{}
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
	// Where a new pod would get the old revision, every higher ordinal has to go first.
	ranked := p.rank != nil && (!p.sequence.makesOldPods() || !slices.ContainsFunc(p.members, func(m *member) bool { return m.replace }))
	for _, m := range p.members {
		if m.rank = 0; ranked && m.pod != nil {
			m.rank = p.rank(m.pod)
		}
	}
	order := func(a, b *member) int {
		// Pods that jam the set's controller have to go from the lowest ordinal up.
		switch {
		case a.goal.jams && b.goal.jams:
			return cmp.Compare(a.ordinal, b.ordinal)
		case a.goal.jams:
			return -1
		case b.goal.jams:
			return 1
		}
		if c := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.ordinal, a.ordinal)); c != 0 {
			return c
		}
		return strings.Compare(a.name, b.name)
	}
	if !slices.IsSortedFunc(p.members, order) {
		slices.SortFunc(p.members, order)
	}
}
