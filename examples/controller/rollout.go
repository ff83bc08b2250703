package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
)

// A rollout is what one pass over a set leaves for the next, so that a pass copies and plans only
// the pods that have changed. A restart loses nothing that the cluster cannot tell again.
type rollout struct {
	set       *api.PodSet
	selection []client.ListOption
	budget    *inplace.Budget
	// revision is the last valid spec, or nil. invalid says what is wrong with the present one.
	*revision
	invalid error
	// members has the highest ordinal first, which is the order of updates.
	members []*member
	listed  bool

	written        api.Status
	lastRecreation api.Recreation

	mu      sync.Mutex
	changes []string
}

// A member is one ordinal of a set.
type member struct {
	ordinal int
	name    string
	// pod is nil if the cache has none.
	pod       *corev1.Pod
	available bool
	// deleted is the last pod that this process deleted, which the cache may still show.
	deleted types.UID

	status  inplace.Status
	since   time.Time
	changed bool
	// wake is when to visit although nothing has changed. Zero means never.
	wake    time.Time
	backoff time.Duration
}

func (m *member) due(now time.Time) bool { return m.changed || !m.wake.IsZero() && !now.Before(m.wake) }

func (m *member) held() bool { return m.status.Reason == inplace.ReasonHeld }

// revise takes on a new generation of the spec.
func (ro *rollout) revise(set *api.PodSet) {
	if set.Generation == ro.set.Generation && (ro.revision != nil || ro.invalid != nil) {
		return
	}
	rev, err := newRevision(set)
	if ro.set, ro.invalid = set, err; err != nil {
		return
	}
	ro.revision = rev
	for ordinal := range rev.replicas {
		ro.member(ordinal)
	}
	for _, m := range ro.members {
		m.changed = true
	}
}

// member returns the member of an ordinal, which it adds if need be.
func (ro *rollout) member(ordinal int) *member {
	i, found := slices.BinarySearchFunc(ro.members, ordinal, func(m *member, ordinal int) int { return ordinal - m.ordinal })
	if !found {
		ro.members = slices.Insert(ro.members, i, &member{ordinal: ordinal, name: ro.set.Name + "-" + strconv.Itoa(ordinal)})
	}
	return ro.members[i]
}

// noteChange is the only method that may be called during a pass.
func (ro *rollout) noteChange(pod string) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	ro.changes = append(ro.changes, pod)
}

// readPods brings the members up to date with the cache.
func (ro *rollout) readPods(ctx context.Context, cache client.Reader) error {
	ro.mu.Lock()
	names := ro.changes
	ro.changes = nil
	ro.mu.Unlock()
	if !ro.listed {
		var list corev1.PodList
		if err := cache.List(ctx, &list, ro.selection...); err != nil {
			return err
		}
		for i := range list.Items {
			names = append(names, list.Items[i].Name)
		}
		ro.listed = true
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if err := ro.readPod(ctx, cache, name); err != nil {
			// The other changes have to outlive the error.
			for _, name := range names {
				ro.noteChange(name)
			}
			return err
		}
	}
	ro.members = slices.DeleteFunc(ro.members, func(m *member) bool {
		return m.pod == nil && (ro.revision == nil || m.ordinal >= ro.replicas)
	})
	return nil
}

func (ro *rollout) readPod(ctx context.Context, cache client.Reader, name string) error {
	ordinal, ok := ro.ordinalOf(name)
	if !ok {
		return nil
	}
	pod := &corev1.Pod{}
	if err := cache.Get(ctx, types.NamespacedName{Namespace: ro.set.Namespace, Name: name}, pod); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !metav1.IsControlledBy(pod, ro.set) {
		pod = nil
	}
	m := ro.member(ordinal)
	m.pod, m.available, m.changed = pod, !inplace.Unavailable(pod), true
	return nil
}

func (ro *rollout) ordinalOf(pod string) (int, bool) {
	suffix, ok := strings.CutPrefix(pod, ro.set.Name+"-")
	ordinal, err := strconv.Atoi(suffix)
	return ordinal, ok && err == nil && ordinal >= 0 && strconv.Itoa(ordinal) == suffix
}

func (ro *rollout) pods() []*corev1.Pod {
	pods := make([]*corev1.Pod, 0, len(ro.members))
	for _, m := range ro.members {
		if m.pod != nil {
			pods = append(pods, m.pod)
		}
	}
	return pods
}

// untilDue is never more than half a minute, since the budget can gain room with no event.
func (ro *rollout) untilDue() time.Duration {
	next := time.Now().Add(30 * time.Second)
	for _, m := range ro.members {
		if !m.wake.IsZero() && m.wake.Before(next) {
			next = m.wake
		}
	}
	return max(time.Until(next), time.Millisecond)
}
