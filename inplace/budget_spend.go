package inplace

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Spend calls disrupt if the workload can do without the pod, or if the pod is [Unavailable]
// already. It reports whether it did, and returns disrupt's error. Give a delete the pod's UID
// and resourceVersion as preconditions: the pod may have recovered since it was read.
//
// After an error that leaves open whether a write landed, the pod keeps its place for a minute,
// or until a later Spend on it succeeds. No event marks the end of that minute, so a caller with
// pods that wait for the budget should also requeue.
//
// Under [BudgetOptions.DisruptionBudgets] it may have to read those, with the context of the last Refresh.
func (b *Budget) Spend(pod *corev1.Pod, disrupt func() error) (spent bool, err error) {
	return b.SpendGroup([]*corev1.Pod{pod}, disrupt)
}

// SpendGroup is [Budget.Spend] for pods that go down together. It calls disrupt once, if there is
// room for them all, and otherwise spends nothing.
func (b *Budget) SpendGroup(pods []*corev1.Pod, disrupt func() error) (spent bool, err error) {
	if len(pods) == 0 || slices.Contains(pods, nil) || disrupt == nil {
		return false, errors.New("there is no pod, or a pod or the function that disrupts it is nil")
	}
	b.mu.Lock()
	ctx := b.pass
	b.mu.Unlock()
	// An eviction makes its own entry, and would find its place taken by ours.
	got, err := b.reserve(ctx, pods, b.charge)
	if got.accounts == nil {
		return false, err
	}
	once := sync.OnceValue(disrupt)
	b.use(got, func(int) error { return once() })
	if err := once(); err != nil && !apierrors.IsTooManyRequests(err) {
		b.noteFailedEviction(pods)
	}
	return true, once()
}

// WhyHeld names the PodDisruptionBudget that refused the last request to disrupt the pod, and gives
// its reason. It is empty if none did.
func (b *Budget) WhyHeld(pod *corev1.Pod) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if pod == nil || b.pods[pod.UID] == nil {
		return ""
	}
	return b.pods[pod.UID].refusal
}

// A grant has an account for each pod that was asked for, or none.
type grant struct {
	accounts []*account
	// refusal is set if it is a PodDisruptionBudget that has no room.
	refusal string
}

// reserve finds room for all of the pods, or for none. charge asks the PodDisruptionBudgets.
func (b *Budget) reserve(ctx context.Context, pods []*corev1.Pod, charge func(context.Context, []*corev1.Pod) (string, error)) (got grant, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	accounts, left, allDown, seen := make([]*account, len(pods)), b.spare, true, sets.New[types.UID]()
	for i, pod := range pods {
		if seen.Has(pod.UID) {
			return got, fmt.Errorf("pod %s is listed twice", pod.Name)
		}
		seen.Insert(pod.UID)
		accounts[i], allDown = b.account(pod.UID), allDown && Unavailable(pod)
		if accounts[i].counts() {
			left--
		}
	}
	fits := b.round > 0 && left >= 0 || allDown && (b.round > 0 || !b.guarded)
	if fits && b.guarded {
		got.refusal, err = charge(ctx, pods)
		fits = got.refusal == "" && err == nil
	}
	for _, a := range accounts {
		if a.placed, a.refusal = fits, got.refusal; fits {
			a.trusted, a.behindAt, a.spentIn = false, "", b.round
			a.writers++
		}
	}
	if fits {
		b.spare, got.accounts = left, accounts
	}
	return got, err
}

// use calls disrupt for each pod of a grant, by its index, and notes whose write may still land.
func (b *Budget) use(got grant, disrupt func(int) error) {
	errs := make([]error, 0, len(got.accounts))
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for i, a := range got.accounts {
			a.writers--
			// There is no answer if disrupt has panicked, which a manager may recover from.
			if i >= len(errs) || mayStillLand(errs[i]) {
				a.lostUntil = b.clock.Now().Add(lostWritePeriod)
			} else if errs[i] == nil {
				a.lostUntil = time.Time{}
			}
		}
	}()
	for i := range got.accounts {
		errs = append(errs, disrupt(i))
	}
}

// mayStillLand is false where the server has answered for good, with success or a 4xx.
func mayStillLand(err error) bool {
	var answer apierrors.APIStatus
	return err != nil && (!errors.As(err, &answer) || answer.Status().Code >= http.StatusInternalServerError)
}
