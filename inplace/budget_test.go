package inplace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/podadapter"
)

// budgetRig is a workload of four available pods at image v1.
type budgetRig struct {
	*testing.T
	ctx     context.Context
	cluster *fake.Cluster
	clock   *clocktesting.FakeClock
	updater *Updater
	budget  *Budget
}

const budgetReplicas = 4

func newBudgetRig(t *testing.T) *budgetRig {
	r := &budgetRig{T: t, ctx: context.Background(), clock: clocktesting.NewFakeClock(time.Now())}
	r.cluster = fake.New(t, fake.Options{Clock: r.clock, Kubelet: fake.KubeletOptions{ResizeTime: time.Minute}})
	capabilities, err := ClusterOf("1.34")
	require.NoError(t, err)
	r.updater = NewUpdater(podadapter.NewRuntime(r.cluster.Client()), Options{Cluster: capabilities, Clock: r.clock})
	r.restart()
	target := r.target("v1", "100m")
	for i := range budgetReplicas {
		pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("web-", i)}, Spec: target.template.Spec})
		require.NoError(t, err)
		require.NoError(t, r.cluster.Client().Create(r.ctx, pod))
		_, err = r.updater.Hold(r.ctx, pod, target)
		require.NoError(t, err)
	}
	r.settle()
	return r
}

func (r *budgetRig) restart() {
	r.budget = NewBudget(r.cluster.Client(), BudgetOptions{Selection: []client.ListOption{client.InNamespace("default")}, Clock: r.clock})
}

func (r *budgetRig) settle() { require.NoError(r, r.cluster.Kubelet().Settle(r.ctx)) }

func (r *budgetRig) target(tag, cpu string) *Target {
	target, err := NewTarget(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "example.test/app:" + tag,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	}}}}, TargetOptions{})
	require.NoError(r, err)
	return target
}

// pods is what a cache would show that stopped now.
func (r *budgetRig) pods() (pods []*corev1.Pod) {
	snapshot, err := r.cluster.Snapshot()
	require.NoError(r, err)
	var list corev1.PodList
	require.NoError(r, snapshot.List(r.ctx, &list))
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

func (r *budgetRig) refresh(pods []*corev1.Pod) []*corev1.Pod {
	require.NoError(r, r.budget.Refresh(r.ctx, pods, budgetReplicas, 1))
	return pods
}

func (r *budgetRig) reconcile(pod *corev1.Pod, target *Target) Result {
	result, err := r.budget.Reconcile(r.ctx, r.updater, pod, target)
	require.NoError(r, err)
	return result
}

func (r *budgetRig) hasRoomFor(pod *corev1.Pod) bool {
	spent, err := r.budget.Spend(pod, func() error { return nil })
	require.NoError(r, err)
	return spent
}

func (r *budgetRig) down() (down int) {
	pods := r.pods()
	for _, pod := range pods {
		if Unavailable(pod) {
			down++
		}
	}
	return down + budgetReplicas - len(pods)
}

func TestBudgetCountsMissingAndSurplusPods(t *testing.T) {
	for name, c := range map[string]struct{ replicas, maxUnavailable, room int }{
		"all are there":      {4, 2, 2},
		"one is missing":     {5, 2, 1},
		"too many missing":   {7, 2, 0},
		"two are surplus":    {2, 1, 3},
		"none may be absent": {4, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			pods := r.pods()
			require.NoError(t, r.budget.Refresh(r.ctx, pods, c.replicas, c.maxUnavailable))
			var spent atomic.Int32
			var all sync.WaitGroup
			for _, pod := range pods {
				all.Add(1)
				go func() {
					defer all.Done()
					_, err := r.budget.Spend(pod, func() error { spent.Add(1); return nil })
					assert.NoError(t, err)
				}()
			}
			all.Wait()
			assert.EqualValues(t, c.room, spent.Load())
		})
	}
}

func TestBudgetIsNotFooledByAStaleCache(t *testing.T) {
	drain := func(r *budgetRig, pod *corev1.Pod) { r.reconcile(pod, r.target("v2", "100m")) }
	for name, disrupt := range map[string]func(*budgetRig, *corev1.Pod){
		"after a drain": drain,
		"after a delete": func(r *budgetRig, pod *corev1.Pod) {
			_, err := r.budget.Spend(pod, func() error { return r.cluster.Client().Delete(r.ctx, pod.DeepCopy()) })
			require.NoError(r, err)
			r.settle()
		},
		"after a lost reply": func(r *budgetRig, pod *corev1.Pod) {
			r.cluster.FailNextWrite(fake.ErrLostReply)
			_, err := r.budget.Reconcile(r.ctx, r.updater, pod, r.target("v2", "100m"))
			require.Error(r, err)
			r.clock.Step(time.Hour)
		},
		"after a restart": func(r *budgetRig, pod *corev1.Pod) {
			drain(r, pod)
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			old := r.refresh(r.pods())
			// The cache will also show a version between the one spent on and the disruption.
			require.NoError(t, r.cluster.Client().Patch(r.ctx, old[0].DeepCopy(), client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"b"}}}`))))
			between := r.pods()
			disrupt(r, between[0])
			for _, stale := range [][]*corev1.Pod{old, between, r.pods()} {
				r.refresh(stale)
				assert.Equal(t, ReasonHeld, r.reconcile(old[1], r.target("v2", "100m")).Reason)
				assert.Equal(t, 1, r.down())
			}
		})
	}
}

func TestBudgetSparesPodsThatHaveRecoveredSinceTheyWereRead(t *testing.T) {
	r := newBudgetRig(t)
	for _, pod := range r.pods() {
		require.NoError(t, r.cluster.Kubelet().Crash(client.ObjectKeyFromObject(pod), "app"))
		_, err := r.cluster.Kubelet().Step(r.ctx, client.ObjectKeyFromObject(pod), fake.Publish)
		require.NoError(t, err)
	}
	require.Equal(t, budgetReplicas, r.down())
	stale := r.refresh(r.pods())
	assert.True(t, r.hasRoomFor(stale[0]), "a pod that is down costs nothing")
	r.settle()
	require.Zero(t, r.down())

	for _, pod := range stale {
		assert.Equal(t, Waiting, r.reconcile(pod, r.target("v2", "100m")).Phase)
	}
	assert.Zero(t, r.down())
}

func TestBudgetWaitsOutAWriteThatMayStillLand(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		kept bool
	}{
		"no answer":        {errors.New("connection reset"), true},
		"a server timeout": {apierrors.NewTimeoutError("too slow", 0), true},
		"a refusal":        {fmt.Errorf("deleting: %w", apierrors.NewBadRequest("no")), false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			pods := r.refresh(r.pods())
			_, err := r.budget.Spend(pods[0], func() error {
				assert.False(t, r.hasRoomFor(r.refresh(pods)[1]), "while the write is in flight")
				return c.err
			})
			require.ErrorIs(t, err, c.err)
			assert.Equal(t, !c.kept, r.hasRoomFor(r.refresh(pods)[1]))
			r.clock.Step(lostWritePeriod)
			assert.True(t, r.hasRoomFor(r.refresh(pods)[1]))
		})
	}
}

func TestBudgetKeepsThePlaceOfAPodThatResizesAheadOfItsDrain(t *testing.T) {
	r := newBudgetRig(t)
	target := r.target("v2", "200m")
	require.Equal(t, ReasonResizing, r.reconcile(r.refresh(r.pods())[0], target).Reason)
	r.settle()
	require.Zero(t, r.down())

	pods := r.refresh(r.pods())
	assert.Equal(t, ReasonHeld, r.reconcile(pods[1], target).Reason)
	assert.Equal(t, ReasonResizing, r.reconcile(pods[0], target).Reason)

	// Another pod's failure takes the room, so the drain must not begin.
	require.NoError(t, r.cluster.Client().Delete(r.ctx, pods[3]))
	r.clock.Step(time.Minute)
	r.settle()
	assert.Equal(t, ReasonHeld, r.reconcile(r.refresh(r.pods())[0], target).Reason)
	assert.Equal(t, 1, r.down())
}

func TestBudgetSpendsNothingWithoutARestart(t *testing.T) {
	for name, c := range map[string]struct {
		cpu   string
		phase Phase
	}{
		"no change":             {"100m", Done},
		"a resize":              {"200m", Waiting},
		"a verdict to recreate": {"0", NeedsRecreate},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			for _, pod := range r.refresh(r.pods()) {
				result := r.reconcile(pod, r.target("v1", c.cpu))
				assert.Equal(t, c.phase, result.Phase)
				assert.NotEqual(t, ReasonHeld, result.Reason)
			}
			assert.True(t, r.hasRoomFor(r.refresh(r.pods())[2]))
		})
	}
}

func TestBudgetReadsOnlyWhatIsInDoubt(t *testing.T) {
	r := newBudgetRig(t)
	reads := func() (verbs []string) {
		pods := r.pods()
		r.cluster.TakeRequests()
		r.refresh(pods)
		for _, request := range r.cluster.TakeRequests() {
			verbs = append(verbs, request.Verb)
		}
		return verbs
	}
	assert.Equal(t, []string{"list"}, reads())
	assert.Empty(t, reads())
	require.True(t, r.hasRoomFor(r.pods()[0]))
	assert.Equal(t, []string{"get"}, reads())
	assert.Empty(t, reads())
}

func TestBudgetHasNoRoomAfterAFailedRefresh(t *testing.T) {
	for want, refresh := range map[string]func(*budgetRig, []*corev1.Pod) error{
		"neither may be negative": func(r *budgetRig, pods []*corev1.Pod) error { return r.budget.Refresh(r.ctx, pods, 4, -1) },
		"a pod is nil":            func(r *budgetRig, pods []*corev1.Pod) error { return r.budget.Refresh(r.ctx, append(pods, nil), 0, 1) },
		"web-0 is listed twice": func(r *budgetRig, pods []*corev1.Pod) error {
			return r.budget.Refresh(r.ctx, append(pods, pods[0]), 0, 1)
		},
		"make it with NewBudget": func(r *budgetRig, pods []*corev1.Pod) error {
			r.budget = &Budget{}
			return r.budget.Refresh(r.ctx, pods, 4, 1)
		},
		"no reads today": func(r *budgetRig, pods []*corev1.Pod) error {
			defer r.cluster.Intercept(func(fake.Request) error { return apierrors.NewBadRequest("no reads today") })()
			return r.budget.Refresh(r.ctx, pods, 4, 1)
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newBudgetRig(t)
			require.ErrorContains(t, refresh(r, r.pods()), want)
			assert.False(t, r.hasRoomFor(r.pods()[0]))
		})
	}
}
