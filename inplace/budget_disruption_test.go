package inplace_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func TestBudgetKeepsAPausedPodsPlaceAcrossARestart(t *testing.T) {
	r := newBudgetRig(t)
	target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: budgetSpec("v2", "100m")},
		inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}})
	require.NoError(t, err)
	require.NotNil(t, r.reconcile(r.refresh(r.Pods())[2], target).Pause)

	r.restart()
	pods := r.refresh(r.Pods())
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[0], target).Reason)
	assert.Equal(t, inplace.ReasonPaused, r.reconcile(pods[2], target).Reason)

	_, err = r.updater.Resume(r.Ctx, pods[2], target, inplace.PauseBeforeDrain)
	require.NoError(t, err)
	r.restart()
	pods = r.refresh(r.Pods())
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[0], target).Reason)
	assert.Equal(t, inplace.ReasonDraining, r.reconcile(pods[2], target).Reason)
}

func TestBudgetSpendsOnAllOfAGroupOrOnNone(t *testing.T) {
	r := newBudgetRig(t)
	pods, calls, failure := r.Pods(), 0, errors.New("no answer")
	require.NoError(t, r.budget.Refresh(r.Ctx, pods, budgetReplicas, 2))
	spend := func(group ...*corev1.Pod) (bool, error) {
		return r.budget.SpendGroup(group, func() error { calls++; return failure })
	}

	spent, err := spend(pods[:3]...)
	require.NoError(t, err)
	assert.False(t, spent)
	_, err = spend(pods[0], pods[0])
	require.ErrorContains(t, err, "listed twice")
	spent, err = spend(pods[2:]...)
	assert.True(t, spent)
	assert.Same(t, failure, err)
	assert.Equal(t, 1, calls)
	assert.False(t, r.hasRoomFor(pods[0]))
}

// guard makes a PodDisruptionBudget over all pods, and a new Budget that honours it.
func (r *budgetRig) guard(name string, minAvailable int32, edits ...func(*policyv1.PodDisruptionBudget)) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: ptr.To(intstr.FromInt32(minAvailable))},
	}
	for _, edit := range edits {
		edit(budget)
	}
	require.NoError(r, r.Client().Create(r.Ctx, budget))
	r.budget = inplace.NewBudget(r.Client(), inplace.BudgetOptions{DisruptionBudgets: true, Clock: r.Clock})
	return budget
}

// open begins a pass in which maxUnavailable holds nothing back.
func (r *budgetRig) open() []*corev1.Pod {
	pods := r.Pods()
	require.NoError(r, r.budget.Refresh(r.Ctx, pods, budgetReplicas, budgetReplicas))
	return pods
}

// started makes a pass, and counts the pods that are neither held nor done.
func (r *budgetRig) started(target *inplace.Target) (started int) {
	for _, pod := range r.open() {
		if result := r.reconcile(pod, target); result.Reason != inplace.ReasonHeld && result.Phase != inplace.Done {
			started++
		}
	}
	return started
}

func (r *budgetRig) evict(pod *corev1.Pod) error {
	return r.Client().SubResource("eviction").Create(r.Ctx, pod, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
}

func (r *budgetRig) setUnready(pod *corev1.Pod) {
	require.NoError(r, r.Client().Status().Patch(r.Ctx, pod.DeepCopy(),
		client.RawPatch(types.StrategicMergePatchType, []byte(`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`))))
}

func TestBudgetRollsOutWithinEveryDisruptionBudget(t *testing.T) {
	for name, c := range map[string]struct {
		minAvailable []int32
		atOnce       int
	}{
		"one at a time":       {minAvailable: []int32{3}, atOnce: 1},
		"two at a time":       {minAvailable: []int32{2}, atOnce: 2},
		"the stricter of two": {minAvailable: []int32{1, 3}, atOnce: 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			for i, n := range c.minAvailable {
				r.guard(list("first", "second")[i], n)
			}
			target := r.target("v2", "100m")
			assert.Equal(t, c.atOnce, r.started(target))
			assert.Equal(t, c.atOnce, r.started(target), "no status shows the drains yet")
			for range 4 * budgetReplicas {
				r.Settle()
				r.started(target)
				require.LessOrEqual(t, r.down(), c.atOnce)
			}
			for _, pod := range r.Pods() {
				assert.Equal(t, "example.test/app:v2", r.Truth(client.ObjectKeyFromObject(pod), "app").Image)
			}
			r.TakeRequests()
			assert.Zero(t, r.started(target))
			assert.Empty(t, r.TakeRequests(), "a settled workload")
		})
	}
}

func TestBudgetSaysWhichDisruptionBudgetHoldsAPod(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("quorum", budgetReplicas)
	pods := r.open()
	result := r.reconcile(pods[0], r.target("v2", "100m"))
	assert.Equal(t, "Waiting (Held): PodDisruptionBudget quorum allows no more disruption: it needs 4 healthy pods", result.String())
	assert.Positive(t, result.RequeueAfter)
	assert.False(t, r.hasRoomFor(pods[0]), "for a delete")
	assert.Equal(t, inplace.ReasonResizing, r.reconcile(pods[0], r.target("v1", "200m")).Reason, "that restarts nothing")
}

func TestBudgetAllowsWhatAnEvictionWould(t *testing.T) {
	always := func(b *policyv1.PodDisruptionBudget) {
		b.Spec.UnhealthyPodEvictionPolicy = ptr.To(policyv1.AlwaysAllow)
	}
	for name, c := range map[string]struct {
		minAvailable int32
		edit         func(*policyv1.PodDisruptionBudget)
		unready      []int
		want         bool
	}{
		"room":                              {minAvailable: 3, want: true},
		"another pod is unready":            {minAvailable: 3, unready: []int{1}},
		"unready, and the rest suffice":     {minAvailable: 3, unready: []int{0}, want: true},
		"unready, and the rest do not":      {minAvailable: 3, unready: []int{0, 1}},
		"unready under AlwaysAllow":         {minAvailable: 3, unready: []int{0, 1}, edit: always, want: true},
		"ready under AlwaysAllow":           {minAvailable: 3, unready: []int{1}, edit: always},
		"no selector":                       {minAvailable: 4, edit: func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector = nil }, want: true},
		"a selector of other pods":          {minAvailable: 4, edit: func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector.MatchLabels = map[string]string{"a": "b"} }, want: true},
		"a budget in another namespace":     {minAvailable: 4, edit: func(b *policyv1.PodDisruptionBudget) { b.Namespace = "other" }, want: true},
		"a percentage that cannot be taken": {edit: func(b *policyv1.PodDisruptionBudget) { b.Spec.MinAvailable = ptr.To(intstr.FromString("10%")) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			r.guard("web", c.minAvailable, func(b *policyv1.PodDisruptionBudget) {
				if c.edit != nil {
					c.edit(b)
				}
			})
			for _, i := range c.unready {
				r.setUnready(r.Pods()[i])
			}
			pod := r.open()[0]
			assert.Equal(t, c.want, r.hasRoomFor(pod))
			assert.Equal(t, c.want, r.evict(pod) == nil)
		})
	}
}

func TestBudgetDoubtsAStatusThatLags(t *testing.T) {
	type status = policyv1.PodDisruptionBudgetStatus
	for name, c := range map[string]struct {
		status  status
		unready bool
		want    int
	}{
		"current":                  {status: status{ObservedGeneration: 1, CurrentHealthy: 4, DesiredHealthy: 2, DisruptionsAllowed: 2}, want: 2},
		"of an earlier spec":       {status: status{CurrentHealthy: 4, DesiredHealthy: 2, DisruptionsAllowed: 2}},
		"a sync has failed":        {status: status{ObservedGeneration: 1, CurrentHealthy: 4, DesiredHealthy: 2}},
		"unaware of a crash":       {status: status{ObservedGeneration: 1, CurrentHealthy: 4, DesiredHealthy: 3, DisruptionsAllowed: 1}, unready: true, want: 1},
		"shared with two more":     {status: status{ObservedGeneration: 1, CurrentHealthy: 6, DesiredHealthy: 4, DisruptionsAllowed: 2}, want: 2},
		"an eviction is under way": {status: status{ObservedGeneration: 1, CurrentHealthy: 5, DesiredHealthy: 3, DisruptionsAllowed: 1, DisruptedPods: map[string]metav1.Time{"other": metav1.Now()}}, want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			// With the kind as the test's own, the fake leaves the status alone.
			r := newBudgetRig(t, fake.Kind{GroupVersionKind: policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), Status: true})
			budget := r.guard("web", 0)
			budget.Status = c.status
			require.NoError(t, r.Client().Status().Update(r.Ctx, budget))
			if c.unready {
				r.setUnready(r.Pods()[3])
			}
			target := r.target("v2", "100m")
			assert.Equal(t, c.want, r.started(target))
			assert.Equal(t, c.want, r.started(target))
		})
	}
}

func TestBudgetSeesADrainedPodThroughWhateverTheDisruptionBudgetSays(t *testing.T) {
	r := newBudgetRig(t)
	require.NoError(t, r.Kubelet().SetImage("example.test/app:bad", fake.Image{Unpullable: true}))
	r.guard("web", 3)
	for range 3 {
		r.started(r.target("bad", "100m"))
		r.Settle()
	}
	r.guard("none", budgetReplicas)
	for range 6 {
		r.started(r.target("v1", "100m"))
		r.Pass(time.Minute)
	}
	assert.Zero(t, r.down())
}

func TestBudgetHoldsAllIfItCannotReadDisruptionBudgets(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("web", 0)
	r.Intercept(func(request fake.Request) error {
		if request.Resource == "poddisruptionbudgets" {
			return apierrors.NewForbidden(policyv1.Resource(request.Resource), "", errors.New("no"))
		}
		return nil
	})
	pod := r.open()[0]
	result, err := r.budget.Reconcile(r.Ctx, r.updater, pod, r.target("v2", "100m"))
	assert.True(t, apierrors.IsForbidden(err), err)
	assert.Equal(t, inplace.ReasonHeld, result.Reason)
	spent, err := r.budget.Spend(pod, func() error { return nil })
	assert.ErrorContains(t, err, "listing the PodDisruptionBudgets of namespace default")
	assert.False(t, spent)
}

func TestABookedRestartAndAnEvictionNeverShareAPlace(t *testing.T) {
	t.Run("the eviction comes between the read and the booking", func(t *testing.T) {
		r := newBudgetRig(t)
		r.guard("web", 3)
		pods, evicted := r.open(), false
		r.Intercept(func(request fake.Request) error {
			if request.Resource != "poddisruptionbudgets" || !request.IsWrite() || evicted {
				return nil
			}
			evicted = true
			return r.evict(pods[1])
		})
		assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[0], r.target("v2", "100m")).Reason)
		assert.True(t, evicted)
	})
	t.Run("it comes during a long pause", func(t *testing.T) {
		r := newBudgetRig(t)
		r.guard("web", 3)
		target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: budgetSpec("v2", "100m")},
			inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}})
		require.NoError(t, err)
		for range 4 {
			require.Equal(t, 1, r.started(target))
			r.Pass(90 * time.Second)
			assert.True(t, apierrors.IsTooManyRequests(r.evict(r.Pods()[1])))
		}
		// A rollback gives the place back.
		r.started(r.target("v1", "100m"))
		r.open()
		assert.NoError(t, r.evict(r.Pods()[1]))
	})
}

func TestBudgetRestartsAPodThatIsNotReadyWhateverTheDisruptionBudgetSays(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("web", budgetReplicas)
	r.setUnready(r.Pods()[0])
	r.setUnready(r.Pods()[1])
	assert.Equal(t, 2, r.started(r.target("v2", "100m")))
}

func TestBudgetSaysWhyADeleteIsHeld(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("quorum", budgetReplicas)
	pods := r.open()
	require.False(t, r.hasRoomFor(pods[0]))
	assert.Contains(t, r.budget.WhyHeld(pods[0]), "PodDisruptionBudget quorum")
	assert.Empty(t, r.budget.WhyHeld(pods[1]))
	assert.Empty(t, r.budget.WhyHeld(nil))
}

func TestBudgetEndsTheEntryOfAnEvictionThatFailed(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("web", 3)
	pod := r.open()[0]
	_, err := r.budget.Spend(pod, func() error {
		return r.Client().SubResource("eviction").Create(r.Ctx, pod, &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, DeleteOptions: metav1.NewRVDeletionPrecondition("1"),
		})
	})
	require.True(t, apierrors.IsConflict(err), err)
	assert.NoError(t, r.evict(r.open()[1]))
}

func TestBudgetBooksThroughAManagersReaderAndRefusesOneThatCannotWrite(t *testing.T) {
	r := newBudgetRig(t)
	r.guard("web", 3)
	options := inplace.BudgetOptions{DisruptionBudgets: true, Clock: r.Clock}
	err := inplace.NewBudget(struct{ client.Reader }{r.Client()}, options).Refresh(r.Ctx, r.Pods(), budgetReplicas, 1)
	require.ErrorContains(t, err, "cannot book restarts")

	// A manager takes its readers from its cluster.
	manager, err := cluster.New(r.Config())
	require.NoError(t, err)
	r.budget = inplace.NewBudget(manager.GetAPIReader(), options)
	require.Equal(t, 1, r.started(r.target("v2", "100m")))
	assert.True(t, apierrors.IsTooManyRequests(r.evict(r.Pods()[1])))
}

func TestBudgetKeepsNoOldListAlive(t *testing.T) {
	r := newBudgetRig(t)
	var freed atomic.Bool
	func() {
		list := new([budgetReplicas]corev1.Pod)
		runtime.SetFinalizer(list, func(*[budgetReplicas]corev1.Pod) { freed.Store(true) })
		pods := r.Pods()
		for i, pod := range pods {
			list[i], pods[i] = *pod, &list[i]
		}
		r.refresh(pods)
	}()
	r.refresh(r.Pods())
	assert.Eventually(t, func() bool { runtime.GC(); return freed.Load() }, 10*time.Second, time.Millisecond)
	runtime.KeepAlive(r.budget)
}
