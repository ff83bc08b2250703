package inplace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/record"
)

// An account is what a [Budget] knows of one pod.
type account struct {
	// round is the last Refresh that showed the pod, and version the resourceVersion that it had.
	round   uint64
	version string
	// These describe that version. A paused pod has its place by its record, so also after a restart.
	pod                         *corev1.Pod
	available, updating, paused bool

	// trusted says that the cache has shown every disruption of this pod.
	trusted bool
	// behindAt is a cached version that the server is known to have left behind.
	behindAt string
	// placed says that the last request to spend on the pod was granted.
	placed bool
	// refusal is why a PodDisruptionBudget did not grant it.
	refusal string
	// spentIn is the last round in which one was.
	spentIn uint64
	// bookedIn names the PodDisruptionBudgets that may have an entry of ours for the pod.
	bookedIn []string
	// inherited says that an earlier process may have updated the pod, and left such entries.
	inherited bool
	// writers counts the calls of Spend that are under way.
	writers int
	// lostUntil is when a write that got no answer can no longer land.
	lostUntil time.Time
}

func (a *account) counts() bool { return a.available && a.trusted && !a.paused }

// worthReading reports whether the server's word is all that keeps the pod from counting.
func (a *account) worthReading(now time.Time) bool {
	keepsPlace := a.paused || a.placed && a.updating || a.writers > 0 || now.Before(a.lostUntil)
	return a.available && !a.trusted && !keepsPlace && a.behindAt != a.version
}

func (b *Budget) account(uid types.UID) *account {
	a := b.pods[uid]
	if a == nil {
		if b.pods == nil {
			b.pods = map[types.UID]*account{}
		}
		a = &account{}
		b.pods[uid] = a
	}
	return a
}

// Refresh takes all of the workload's pods as the cache has them now, and from then on lets no
// fewer than replicas minus maxUnavailable stay available. So a missing replica counts as
// unavailable, and a pod beyond replicas can be deleted at no cost. A pod that has not changed
// costs one map lookup.
//
// Calls must follow the cache's order, as a workload's reconciles do. After a failed read the
// budget is safe to use, but may have less room than there is.
func (b *Budget) Refresh(ctx context.Context, pods []*corev1.Pod, replicas, maxUnavailable int) error {
	switch {
	case b.live == nil:
		return errors.New("the budget has no reader: make it with NewBudget")
	case b.guarded && b.booker == nil:
		return fmt.Errorf("the budget's reader is a %T, which cannot book restarts in PodDisruptionBudgets: give NewBudget a whole client", b.live)
	case replicas < 0 || maxUnavailable < 0:
		return fmt.Errorf("replicas is %d and maxUnavailable is %d; neither may be negative", replicas, maxUnavailable)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.round++
	b.spare, b.missing, b.guards, b.pass = maxUnavailable-replicas, max(0, replicas-len(pods)), nil, ctx
	now := b.clock.Now()
	var doubtful, booked []*corev1.Pod
	for _, pod := range pods {
		if pod == nil || pod.UID == "" || pod.ResourceVersion == "" {
			return b.refuse(errors.New("a pod is nil, or has no UID or resourceVersion"))
		}
		a := b.account(pod.UID)
		if a.round == b.round {
			return b.refuse(fmt.Errorf("pod %s is listed twice", pod.Name))
		}
		if a.version == "" && b.guarded {
			a.inherited = len(record.ProgressKeys(pod.Annotations)) > 0
		}
		a.show(pod, b.round, now)
		if len(a.bookedIn) > 0 || a.inherited {
			booked = append(booked, pod)
		}
		if a.counts() {
			b.spare++
		} else if a.worthReading(now) {
			doubtful = append(doubtful, pod)
		}
	}
	if len(b.pods) > len(pods) {
		maps.DeleteFunc(b.pods, func(_ types.UID, a *account) bool { return a.round != b.round && a.writers == 0 })
	}
	if err := b.confirm(ctx, doubtful, len(pods)); err != nil {
		return fmt.Errorf("checking the cache against the server: %w", err)
	}
	if err := b.inherit(ctx, booked); err != nil {
		return err
	}
	return b.release(ctx, booked)
}

// refuse leaves no room after a count that broke off.
func (b *Budget) refuse(err error) error {
	b.spare = -1
	return err
}

func (a *account) show(pod *corev1.Pod, round uint64, now time.Time) {
	// The pod may be an item of a list, all of which an older pointer would keep alive.
	if a.round, a.pod = round, pod; a.version == pod.ResourceVersion {
		return
	}
	progress, err := Progress(pod, now)
	a.version, a.available = pod.ResourceVersion, !Unavailable(pod)
	a.updating = err != nil || progress.Phase != Done
	a.paused, _ = observe.Claims(pod)
}

// confirm trusts the pods that the cache has at the server's version. Equality is all that can
// be asked of two resourceVersions.
func (b *Budget) confirm(ctx context.Context, doubtful []*corev1.Pod, total int) error {
	var live corev1.PodList
	if len(doubtful) > max(1, total/2) {
		if err := b.live.List(ctx, &live, b.selection...); err != nil {
			return err
		}
	}
	versions := make(map[types.UID]string, len(live.Items))
	for i := range live.Items {
		versions[live.Items[i].UID] = live.Items[i].ResourceVersion
	}
	for _, pod := range doubtful {
		if _, listed := versions[pod.UID]; !listed {
			var fresh corev1.Pod
			if err := b.live.Get(ctx, client.ObjectKeyFromObject(pod), &fresh); client.IgnoreNotFound(err) != nil {
				return err
			}
			versions[fresh.UID] = fresh.ResourceVersion
		}
		if a := b.pods[pod.UID]; versions[pod.UID] == pod.ResourceVersion {
			a.trusted = true
			b.spare++
		} else {
			// The version that the cache lacks may be the first of an update.
			a.behindAt, a.inherited = pod.ResourceVersion, a.inherited || b.guarded && b.round == 1
		}
	}
	return nil
}
