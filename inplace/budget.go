package inplace

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/internal/podview"
)

// lostWritePeriod is how long a write with no answer may still land: an API server gives up on
// a request after a minute.
const lostWritePeriod = time.Minute

// guardPollPeriod is how often a PodDisruptionBudget that holds a pod is read again. The caller may not watch it.
const guardPollPeriod = 2 * time.Second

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
	guarded   bool
	booker    client.StatusClient

	mu   sync.Mutex
	pods map[types.UID]*account
	// round numbers the calls of Refresh.
	round uint64
	// spare is how many more pods may go down. It is negative if too many are down already.
	spare int
	// missing is how many replicas have no pod.
	missing int
	// guards has the PodDisruptionBudgets that this round has read, by namespace.
	guards map[string][]*guard
	// pass is the context of the last Refresh, for Spend, which takes none.
	pass context.Context
}

// BudgetOptions configure a [Budget].
type BudgetOptions struct {
	// Selection should list the workload's pods, and may list others. The default lists all.
	Selection []client.ListOption
	// DisruptionBudgets makes a delete, or the restart of a Ready pod, wait until every PodDisruptionBudget
	// that selects the pod would allow its eviction. A restart is booked in their status, as an eviction
	// is, so that nothing else can take the same place. The budget's reader writes the booking, and so has
	// to be a [client.StatusClient] too, as a manager's GetAPIReader is.
	DisruptionBudgets bool
	// Clock is the real one by default.
	Clock clock.PassiveClock
}

// NewBudget returns a budget that checks the cache against live, which no cache may serve: pass
// a manager's GetAPIReader. It lists the pods at first, and later gets about one for each disruption.
func NewBudget(live client.Reader, options BudgetOptions) *Budget {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	booker, _ := live.(client.StatusClient)
	return &Budget{live: live, selection: options.Selection, clock: options.Clock, guarded: options.DisruptionBudgets, booker: booker}
}

// Reconcile is [Updater.Reconcile], unless that would restart a container and the budget has no
// room: then it is [Updater.Hold], and the result's reason is [ReasonHeld]. A pod keeps its place
// while it pulls, resizes or pauses ahead of its drain. A change that restarts nothing spends nothing.
//
// Any result may be [NeedsRecreate]. Pass its Pod to [Budget.Spend] to delete it.
func (b *Budget) Reconcile(ctx context.Context, updater *Updater, pod *corev1.Pod, target *Target) (Result, error) {
	results, err := b.ReconcileGroup(ctx, updater, []*corev1.Pod{pod}, func(*corev1.Pod) *Target { return target })
	return results[0], err
}

// ReconcileGroup is [Budget.Reconcile] for pods that go down together: either all that need a restart
// get a place, or all are held. So a group that is larger than maxUnavailable never starts. There is
// a result for each pod, in their order, even with an error.
//
// While one of them needs a new pod, the others are held: they would be drained, and wait for it.
func (b *Budget) ReconcileGroup(ctx context.Context, updater *Updater, pods []*corev1.Pod, targetOf func(*corev1.Pod) *Target) ([]Result, error) {
	results := make([]Result, len(pods))
	switch {
	case slices.Contains(pods, nil):
		return results, errNilPod
	case targetOf == nil:
		return results, errors.New("the function that gives each pod's target is nil")
	}
	var errs []error
	run := func(i int, hold bool) (err error) {
		results[i], err = updater.run(ctx, pods[i], targetOf(pods[i]), hold)
		errs = append(errs, err)
		return err
	}
	var due []int
	var restarting []*corev1.Pod
	var got grant
	planned := true
	for i, pod := range pods {
		if podview.HasEnded(pod) {
			_ = run(i, true)
			continue
		}
		plan, err := updater.Plan(ctx, pod, targetOf(pod))
		if planned = planned && err == nil; err == nil && plan.Disrupts() && plan.Verdict != Recreate {
			due, restarting = append(due, i), append(restarting, pod)
			continue
		}
		if err == nil && plan.Verdict == Recreate {
			got.refusal = "pod " + pod.Name + " of its group has to be replaced first"
		}
		// Hold gives an error or the verdict Recreate, but sees to the gate first. It starts nothing on a
		// newer version, and it is the delete that spends.
		_ = run(i, err != nil || plan.Disrupts())
	}
	if planned && got.refusal == "" && len(due) > 0 {
		var err error
		got, err = b.reserve(ctx, restarting, b.chargeAndBook)
		errs = append(errs, err)
	}
	if got.accounts != nil {
		b.use(got, func(n int) error {
			err := run(due[n], false)
			errs = append(errs, b.releaseIfStalled(ctx, results[due[n]], err))
			return err
		})
		return results, errors.Join(errs...)
	}
	for _, i := range due {
		if _ = run(i, true); got.refusal != "" && results[i].Reason == ReasonHeld {
			results[i].Message, results[i].RequeueAfter = got.refusal, guardPollPeriod
		}
	}
	return results, errors.Join(errs...)
}
