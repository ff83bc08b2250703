package inplace_test

import (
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

// budgetRig is a workload of four available pods at image v1.
type budgetRig struct {
	*testing.T
	*stepped.Cluster
	updater *inplace.Updater
	budget  *inplace.Budget
}

const budgetReplicas = 4

func newBudgetRig(t *testing.T, kinds ...fake.Kind) *budgetRig {
	r := &budgetRig{T: t, Cluster: stepped.New(t, fake.Options{Kinds: kinds, Kubelet: fake.KubeletOptions{ResizeTime: time.Minute}})}
	r.updater = r.NewUpdater(inplace.Options{Cluster: r.Capabilities()})
	r.restart()
	target := r.target("v1", "100m")
	for i := range budgetReplicas {
		pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("web-", i)}, Spec: budgetSpec("v1", "100m")})
		require.NoError(t, err)
		r.Create(pod)
		_, err = r.updater.Hold(r.Ctx, pod, target)
		require.NoError(t, err)
	}
	r.Settle()
	return r
}

func (r *budgetRig) restart() {
	r.budget = inplace.NewBudget(r.Client(), inplace.BudgetOptions{Selection: []client.ListOption{client.InNamespace("default")}, Clock: r.Clock})
}

func budgetSpec(tag, cpu string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "example.test/app:" + tag,
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	}}}
}

func (r *budgetRig) target(tag, cpu string) *inplace.Target {
	target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: budgetSpec(tag, cpu)}, inplace.TargetOptions{})
	require.NoError(r, err)
	return target
}

func (r *budgetRig) refresh(pods []*corev1.Pod) []*corev1.Pod {
	require.NoError(r, r.budget.Refresh(r.Ctx, pods, budgetReplicas, 1))
	return pods
}

func (r *budgetRig) reconcile(pod *corev1.Pod, target *inplace.Target) inplace.Result {
	result, err := r.budget.Reconcile(r.Ctx, r.updater, pod, target)
	require.NoError(r, err)
	return result
}

func (r *budgetRig) hasRoomFor(pod *corev1.Pod) bool {
	spent, err := r.budget.Spend(pod, func() error { return nil })
	require.NoError(r, err)
	return spent
}

func (r *budgetRig) down() (down int) {
	pods := r.Pods()
	for _, pod := range pods {
		if inplace.Unavailable(pod) {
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
			pods := r.Pods()
			require.NoError(t, r.budget.Refresh(r.Ctx, pods, c.replicas, c.maxUnavailable))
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
			_, err := r.budget.Spend(pod, func() error { return r.Client().Delete(r.Ctx, pod.DeepCopy()) })
			require.NoError(r, err)
			r.Settle()
		},
		"after a lost reply": func(r *budgetRig, pod *corev1.Pod) {
			r.FailNextWrite(fake.ErrLostReply)
			_, err := r.budget.Reconcile(r.Ctx, r.updater, pod, r.target("v2", "100m"))
			require.Error(r, err)
			r.Clock.Step(time.Hour)
		},
		"after a restart": func(r *budgetRig, pod *corev1.Pod) {
			drain(r, pod)
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			old := r.refresh(r.Pods())
			// The cache will also show a version between the one spent on and the disruption.
			require.NoError(t, r.Client().Patch(r.Ctx, old[0].DeepCopy(), client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"b"}}}`))))
			between := r.Pods()
			disrupt(r, between[0])
			for _, stale := range [][]*corev1.Pod{old, between, r.Pods()} {
				r.refresh(stale)
				assert.Equal(t, inplace.ReasonHeld, r.reconcile(old[1], r.target("v2", "100m")).Reason)
				assert.Equal(t, 1, r.down())
			}
		})
	}
}

func TestBudgetSparesPodsThatHaveRecoveredSinceTheyWereRead(t *testing.T) {
	r := newBudgetRig(t)
	for _, pod := range r.Pods() {
		require.NoError(t, r.Kubelet().Crash(client.ObjectKeyFromObject(pod), "app"))
		_, err := r.Kubelet().Step(r.Ctx, client.ObjectKeyFromObject(pod), fake.Publish)
		require.NoError(t, err)
	}
	require.Equal(t, budgetReplicas, r.down())
	stale := r.refresh(r.Pods())
	assert.True(t, r.hasRoomFor(stale[0]), "a pod that is down costs nothing")
	r.Settle()
	require.Zero(t, r.down())

	for _, pod := range stale {
		assert.Equal(t, inplace.Waiting, r.reconcile(pod, r.target("v2", "100m")).Phase)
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
			pods := r.refresh(r.Pods())
			_, err := r.budget.Spend(pods[0], func() error {
				assert.False(t, r.hasRoomFor(r.refresh(pods)[1]), "while the write is in flight")
				return c.err
			})
			require.ErrorIs(t, err, c.err)
			assert.Equal(t, !c.kept, r.hasRoomFor(r.refresh(pods)[1]))
			r.Clock.Step(time.Minute)
			assert.True(t, r.hasRoomFor(r.refresh(pods)[1]))
		})
	}
}

func TestBudgetKeepsThePlaceOfAPodThatResizesAheadOfItsDrain(t *testing.T) {
	r := newBudgetRig(t)
	target := r.target("v2", "200m")
	require.Equal(t, inplace.ReasonResizing, r.reconcile(r.refresh(r.Pods())[0], target).Reason)
	r.Settle()
	require.Zero(t, r.down())

	pods := r.refresh(r.Pods())
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[1], target).Reason)
	assert.Equal(t, inplace.ReasonResizing, r.reconcile(pods[0], target).Reason)

	// Another pod's failure takes the room, so the drain must not begin.
	require.NoError(t, r.Client().Delete(r.Ctx, pods[3]))
	r.Clock.Step(time.Minute)
	r.Settle()
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(r.refresh(r.Pods())[0], target).Reason)
	assert.Equal(t, 1, r.down())
}

func TestBudgetSpendsNothingWithoutARestart(t *testing.T) {
	for name, c := range map[string]struct {
		cpu   string
		phase inplace.Phase
	}{
		"no change":             {"100m", inplace.Done},
		"a resize":              {"200m", inplace.Waiting},
		"a verdict to recreate": {"0", inplace.NeedsRecreate},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBudgetRig(t)
			for _, pod := range r.refresh(r.Pods()) {
				result := r.reconcile(pod, r.target("v1", c.cpu))
				assert.Equal(t, c.phase, result.Phase)
				assert.NotEqual(t, inplace.ReasonHeld, result.Reason)
			}
			assert.True(t, r.hasRoomFor(r.refresh(r.Pods())[2]))
		})
	}
}

func TestBudgetReadsOnlyWhatIsInDoubt(t *testing.T) {
	r := newBudgetRig(t)
	reads := func() (verbs []string) {
		pods := r.Pods()
		r.TakeRequests()
		r.refresh(pods)
		for _, request := range r.TakeRequests() {
			verbs = append(verbs, request.Verb)
		}
		return verbs
	}
	assert.Equal(t, []string{"list"}, reads())
	assert.Empty(t, reads())
	require.True(t, r.hasRoomFor(r.Pods()[0]))
	assert.Equal(t, []string{"get"}, reads())
	assert.Empty(t, reads())
}

func TestBudgetHasNoRoomAfterAFailedRefresh(t *testing.T) {
	for want, refresh := range map[string]func(*budgetRig, []*corev1.Pod) error{
		"neither may be negative": func(r *budgetRig, pods []*corev1.Pod) error { return r.budget.Refresh(r.Ctx, pods, 4, -1) },
		"a pod is nil":            func(r *budgetRig, pods []*corev1.Pod) error { return r.budget.Refresh(r.Ctx, append(pods, nil), 0, 1) },
		"web-0 is listed twice": func(r *budgetRig, pods []*corev1.Pod) error {
			return r.budget.Refresh(r.Ctx, append(pods, pods[0]), 0, 1)
		},
		"make it with NewBudget": func(r *budgetRig, pods []*corev1.Pod) error {
			r.budget = &inplace.Budget{}
			return r.budget.Refresh(r.Ctx, pods, 4, 1)
		},
		"no reads today": func(r *budgetRig, pods []*corev1.Pod) error {
			defer r.Intercept(func(fake.Request) error { return apierrors.NewBadRequest("no reads today") })()
			return r.budget.Refresh(r.Ctx, pods, 4, 1)
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newBudgetRig(t)
			require.ErrorContains(t, refresh(r, r.Pods()), want)
			assert.False(t, r.hasRoomFor(r.Pods()[0]))
		})
	}
}

func TestBudgetHoldsAGroupWhileAMemberNeedsANewPod(t *testing.T) {
	r := newBudgetRig(t)
	pods, spec := r.Pods(), budgetSpec("v2", "100m")
	spec.Containers[0].Command = []string{"other"}
	replaced, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: spec}, inplace.TargetOptions{})
	require.NoError(t, err)
	targets := map[*corev1.Pod]*inplace.Target{pods[0]: r.target("v2", "100m"), pods[1]: replaced}
	require.NoError(t, r.budget.Refresh(r.Ctx, pods, budgetReplicas, 2))

	results, err := r.budget.ReconcileGroup(r.Ctx, r.updater, pods[:2], func(pod *corev1.Pod) *inplace.Target { return targets[pod] })
	require.NoError(t, err)
	assert.Equal(t, inplace.ReasonHeld, results[0].Reason)
	assert.Contains(t, results[0].Message, pods[1].Name)
	assert.Equal(t, inplace.NeedsRecreate, results[1].Phase)
	assert.Zero(t, r.down())
}
