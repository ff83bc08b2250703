package pauses

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A pair is two pods under a PodDisruptionBudget that needs one of them.
type pair struct {
	*rig.Rig
	t      testing.TB
	a, b   *corev1.Pod
	guard  *policyv1.PodDisruptionBudget
	budget *inplace.Budget
	// afterRead runs once, when the budget has next read the PodDisruptionBudget.
	afterRead func()
}

func newPair(t testing.TB) *pair {
	p := &pair{Rig: rig.New(t), t: t}
	p.a, p.b = p.Start("a", template("v1"), true), p.Start("b", template("v1"), true)
	p.guard = &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: "db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: ptr.To(intstr.FromInt32(1))},
	}
	require.NoError(t, p.Client.Create(p.Ctx, p.guard))
	options := inplace.BudgetOptions{Selection: []client.ListOption{client.InNamespace(p.Namespace)}, DisruptionBudgets: true}
	p.budget = inplace.NewBudget(watchedReader{p.Client, p.Client, p}, options)
	p.awaitRoom()
	return p
}

type watchedReader struct {
	client.Reader
	client.StatusClient
	pair *pair
}

func (r watchedReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := r.Reader.List(ctx, list, options...)
	if _, budgets := list.(*policyv1.PodDisruptionBudgetList); budgets && r.pair.afterRead != nil {
		r.pair.afterRead()
		r.pair.afterRead = nil
	}
	return err
}

// refresh begins a pass in which only the PodDisruptionBudget holds anything back.
func (p *pair) refresh() []*corev1.Pod {
	pods := []*corev1.Pod{p.Read(p.a), p.Read(p.b)}
	require.NoError(p.t, p.budget.Refresh(p.Ctx, pods, 2, 2))
	return pods
}

func (p *pair) awaitRoom() {
	p.Eventually("room for one disruption", func() bool {
		p.refresh()
		require.NoError(p.t, p.Client.Get(p.Ctx, client.ObjectKeyFromObject(p.guard), p.guard))
		return p.guard.Status.DisruptionsAllowed == 1
	})
}

func (p *pair) reconcile(pod *corev1.Pod, tag string) inplace.Result {
	result, err := p.budget.Reconcile(p.Ctx, p.Updater, pod, p.Target(template(tag), inplace.TargetOptions{}))
	require.NoError(p.t, err)
	return result
}

// evictB reports whether the server has let b be evicted.
func (p *pair) evictB(dryRun ...string) bool {
	err := p.Pods.EvictV1(p.Ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: p.b.Name}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}})
	require.True(p.t, err == nil || apierrors.IsTooManyRequests(err), err)
	return err == nil
}

func TestABookedRolloutKeepsEvictionsOut(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	require.Equal(t, inplace.ReasonDraining, p.reconcile(p.refresh()[0], "v2").Reason)
	assert.False(t, p.evictB(), "right after the gate has closed")

	p.Eventually("the rollout", func() bool {
		pods := p.refresh()
		require.True(t, slices.ContainsFunc(pods, rig.IsReady), "both pods are down")
		a, b := p.reconcile(pods[0], "v2"), p.reconcile(pods[1], "v2")
		return a.Phase == inplace.Done && b.Phase == inplace.Done
	})
	assert.Equal(t, "v2 v2", p.Content(p.a, "app")+" "+p.Content(p.b, "app"))
	p.awaitRoom()
	assert.Empty(t, p.guard.Status.DisruptedPods)
}

func TestAnEvictionThatComesFirstKeepsABookingOut(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.afterRead = func() { require.True(t, p.evictB()) }
	result := p.reconcile(p.refresh()[0], "v2")
	assert.Equal(t, inplace.ReasonHeld, result.Reason)
	assert.False(t, inplace.Unavailable(p.Read(p.a)))
}

// BenchmarkEvictionRace counts the drains after which the server would still evict the only other pod.
// Each round calls its drain off again.
func BenchmarkEvictionRace(b *testing.B) {
	p, open := newPair(b), 0
	for range b.N {
		require.Equal(b, inplace.ReasonDraining, p.reconcile(p.refresh()[0], "v2").Reason)
		if p.evictB(metav1.DryRunAll) {
			open++
		}
		p.Eventually("the gate to open", func() bool { return p.reconcile(p.refresh()[0], "v1").Phase == inplace.Done })
		p.WaitForPod(b, p.a, "Ready", rig.IsReady)
		p.awaitRoom()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(open), "rounds-open")
}
