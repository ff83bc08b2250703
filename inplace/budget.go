package inplace

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/internal/podview"
)

// lostWritePeriod is how long a write with no answer may still land: an API server gives up on
// a request after a minute.
const lostWritePeriod = time.Minute

// A Budget keeps one workload within its maxUnavailable, however stale the caller's cache is.
// Keep one for as long as the workload lives. In each pass call [Budget.Refresh], then
// [Budget.Reconcile] for the pods, and delete pods only inside [Budget.Spend].
//
// A pod that the budget was spent on, or has not seen before, counts as unavailable until the
// cache shows it available at the very version that the server has. So nothing needs to be saved
// for a restart, but only one process at a time may work on the workload.
//
// Its methods are safe for concurrent use.
type Budget struct {
	live      client.Reader
	selection []client.ListOption
	clock     clock.PassiveClock

	mu   sync.Mutex
	pods map[types.UID]*account
	// round numbers the calls of Refresh.
	round uint64
	// spare is how many more pods may go down. It is negative if too many are down already.
	spare int
}

// BudgetOptions configure a [Budget].
type BudgetOptions struct {
	// Selection should list the workload's pods, and may list others. The default lists all.
	Selection []client.ListOption
	// Clock is the real one by default.
	Clock clock.PassiveClock
}

// NewBudget returns a budget that checks the cache against live, which no cache may serve: pass
// a manager's GetAPIReader. It lists the pods at first, and later gets about one for each disruption.
func NewBudget(live client.Reader, options BudgetOptions) *Budget {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Budget{live: live, selection: options.Selection, clock: options.Clock}
}

// Reconcile is [Updater.Reconcile], unless that would restart a container and the budget has no
// room: then it is [Updater.Hold], and the result's reason is [ReasonHeld]. A pod keeps its place
// while it pulls or resizes ahead of its drain. A change that restarts nothing spends nothing.
//
// Any result may be [NeedsRecreate]. Pass its Pod to [Budget.Spend] to delete it.
func (b *Budget) Reconcile(ctx context.Context, updater *Updater, pod *corev1.Pod, target *Target) (Result, error) {
	if pod == nil {
		return Result{}, errNilPod
	}
	if podview.HasEnded(pod) {
		return updater.Hold(ctx, pod, target)
	}
	plan, err := updater.Plan(ctx, pod, target)
	switch {
	case err != nil:
		// Hold gives the error, but sees to the gate first.
		return updater.Hold(ctx, pod, target)
	case !plan.Disrupts():
		return updater.Reconcile(ctx, pod, target)
	case plan.Verdict == Recreate:
		// The delete is what spends. Hold gives the verdict, and starts nothing on a newer version.
		return updater.Hold(ctx, pod, target)
	}
	var result Result
	spent, err := b.Spend(pod, func() (err error) {
		result, err = updater.Reconcile(ctx, pod, target)
		return err
	})
	if !spent {
		return updater.Hold(ctx, pod, target)
	}
	return result, err
}

// Spend calls disrupt if the workload can do without the pod, or if the pod is [Unavailable]
// already. It reports whether it did, and returns disrupt's error. Give a delete the pod's UID
// and resourceVersion as preconditions: the pod may have recovered since it was read.
//
// After an error that leaves open whether a write landed, the pod keeps its place for a minute,
// or until a later Spend on it succeeds. No event marks the end of that minute, so a caller with
// pods that wait for the budget should also requeue.
func (b *Budget) Spend(pod *corev1.Pod, disrupt func() error) (spent bool, err error) {
	if pod == nil || disrupt == nil {
		return false, errors.New("the pod or the function that disrupts it is nil")
	}
	a := b.reserve(pod)
	if a == nil {
		return false, nil
	}
	// This stands if disrupt panics, which a manager may recover from.
	unanswered := true
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		a.writers--
		if unanswered {
			a.lostUntil = b.clock.Now().Add(lostWritePeriod)
		} else if err == nil {
			a.lostUntil = time.Time{}
		}
	}()
	err = disrupt()
	unanswered = mayStillLand(err)
	return true, err
}

// reserve returns nil if there is no room for the pod.
func (b *Budget) reserve(pod *corev1.Pod) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a, left := b.account(pod.UID), b.spare
	if a.counts() {
		left--
	}
	if a.placed = b.round > 0 && left >= 0 || Unavailable(pod); !a.placed {
		return nil
	}
	b.spare, a.trusted, a.behindAt = left, false, ""
	a.writers++
	return a
}

// mayStillLand is false where the server has answered for good, with success or a 4xx.
func mayStillLand(err error) bool {
	var answer apierrors.APIStatus
	return err != nil && (!errors.As(err, &answer) || answer.Status().Code >= http.StatusInternalServerError)
}
