package workload_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

// setUnready does what the node controller does to the pods of a dead node.
func (r *rig) setUnready(name string) {
	patch := `{"status":{"conditions":[{"type":"Ready","status":"False","lastTransitionTime":"` + r.Clock.Now().Format(time.RFC3339) + `"}]}}`
	require.NoError(r.t, r.Client().Status().Patch(r.Ctx, r.pod(name), client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
}

// crashAll has every pod crash on the image that it has.
func (r *rig) crashAll() {
	require.NoError(r.t, r.Kubelet().SetImage(r.template.Spec.Containers[0].Image, badImages()["db:crash"]))
	for _, pod := range r.Pods() {
		require.NoError(r.t, r.Kubelet().Crash(client.ObjectKeyFromObject(pod), "db"))
	}
	r.rounds(3)
	require.Empty(r.t, r.ready())
}

func TestCrashingPodsGetTheirFixWhateverADisruptionBudgetSays(t *testing.T) {
	for name, fix := range map[string]string{"a good image": "db:v3", "the one before": "db:v1"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.guard(atLeast(2))
			r.edit(image("db:v2"))
			r.until(inplace.Done, "")
			r.crashAll()
			r.edit(image(fix))
			r.until(inplace.Done, "")
			assert.Len(t, r.ready(), 3)
		})
	}
}

// Such pods may be waiting for each other, as for a quorum.
func TestPodsThatStayUnreadyAllGetTheTargetAtTheDeadline(t *testing.T) {
	r := newRig(t)
	r.options.Target.Deadline = 3 * time.Minute
	require.NoError(t, r.Kubelet().SetImage("db:v1", badImages()["db:deaf"]))
	for _, pod := range r.Pods() {
		require.NoError(t, r.Kubelet().Crash(client.ObjectKeyFromObject(pod), "db"))
	}
	r.Pass(160 * time.Second)
	r.edit(image("db:deaf"))
	r.rounds(15)
	assert.Equal(t, []string{"db:v1", "db:v1", "db:deaf"}, r.images())
	r.rounds(20)
	assert.NotContains(t, r.images(), "db:v1")
}

func TestAFixThatNeedsAnEvictionNamesTheDisruptionBudgetThatRefusesIt(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.guard(atLeast(2))
	r.crashAll()
	r.edit(image("db:v2"), restartedAt)
	r.rounds(3)
	assert.Equal(t, inplace.Stalled, r.result.Phase)
	assert.Contains(t, r.result.Message, "PodDisruptionBudget quorum")
}

func TestADisruptionBudgetThatNeverAllowsOneStallsTheRolloutUnlessItIsIgnored(t *testing.T) {
	for name, c := range map[string]struct {
		rig   func(*testing.T) *rig
		spec  policyv1.PodDisruptionBudgetSpec
		cause string
	}{
		"zero":        {func(t *testing.T) *rig { return newRig(t) }, atMost(0), "it needs 3 healthy pods"},
		"one replica": {func(t *testing.T) *rig { return rigOf(t, 1, "") }, atLeast(1), "it needs 1 healthy pods"},
		"a DaemonSet": {func(t *testing.T) *rig { return daemonRig(t, 2) }, atMost(1), "(SyncFailed): DaemonSet db does not implement the scale subresource"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.rig(t)
			r.options.Target.Deadline = 20 * time.Second
			r.guard(c.spec)
			r.edit(image("db:v2"))
			r.rounds(20)
			assert.Equal(t, []any{inplace.Waiting, inplace.ReasonHeld}, []any{r.result.Phase, r.result.Reason})
			r.rounds(1)
			assert.Equal(t, []any{inplace.Stalled, inplace.ReasonHeld}, []any{r.result.Phase, r.result.Reason})
			assert.Contains(t, r.result.Message, "PodDisruptionBudget quorum")
			assert.Contains(t, r.result.Message, c.cause)
			assert.Empty(t, r.stops)

			r.options.IgnoreDisruptionBudgets = true
			r.until(inplace.Done, "")
		})
	}
}

func TestAnEvictionThatArrivesAsADrainBeginsIsRefused(t *testing.T) {
	r := newRig(t)
	r.guard(atMost(1))
	r.edit(image("db:v2"))
	r.sync()
	_, err := r.roller.Reconcile(r.Ctx, r.set, r.options)
	require.NoError(t, err)
	require.Len(t, r.ready(), 3, "the kubelet has yet to see the gate")
	assert.True(t, apierrors.IsTooManyRequests(r.evict(r.pod("db-0"))))
	r.until(inplace.Done, "")
	assert.Empty(t, r.guardStatus().DisruptedPods)
}

func TestTwoSetsKeepWithinADisruptionBudgetThatTheyShare(t *testing.T) {
	r, other := newRig(t), newStatefulSet(3)
	other.Name, other.Spec.Selector.MatchLabels["app"], other.Spec.Template.Labels["app"] = "other", "other", "other"
	require.NoError(t, r.Client().Create(r.Ctx, other))
	run := func() (fewest int) {
		fewest = 6
		for range 60 {
			require.NoError(t, workloadtest.Sync(r.Ctx, r.Client(), other))
			r.sync()
			_, err := r.roller.Reconcile(r.Ctx, other, r.options)
			require.NoError(t, err)
			r.reconcile()
			fewest = min(fewest, len(r.ready()))
		}
		return fewest
	}
	run()
	r.guard(atMost(1))
	r.edit(image("db:v2"))
	image("db:v2")(&other.Spec.Template)
	require.NoError(t, r.Client().Update(r.Ctx, other))
	assert.Equal(t, 5, run())
	assert.Equal(t, []string{"db:v2", "db:v2", "db:v2", "db:v2", "db:v2", "db:v2"}, r.images())
}

func TestARoleThatMayNotBookGetsAnErrorThatSaysSoWithEveryPodServing(t *testing.T) {
	r := newRig(t)
	r.guard(atMost(1))
	grant := r.Intercept(func(request fake.Request) error {
		if request.Resource == "poddisruptionbudgets" && request.IsWrite() {
			return apierrors.NewForbidden(policyv1.Resource(request.Resource), request.Name, errors.New("no"))
		}
		return nil
	})
	r.mayFail = true
	r.edit(image("db:v2"))
	r.rounds(10)
	require.NotEmpty(t, r.errs)
	assert.True(t, apierrors.IsForbidden(r.errs[0]))
	assert.ErrorContains(t, r.errs[0], "patch of poddisruptionbudgets/status")
	assert.Equal(t, []any{inplace.Stalled, workload.ReasonError, 3}, []any{r.result.Phase, r.result.Reason, r.fewest})
	grant()
	r.until(inplace.Done, "")
}

func TestABookingEndsWhenItsPodServesAlthoughTheControllerHasRestarted(t *testing.T) {
	// The restart comes at each point of the update in turn.
	for rounds := 1; rounds <= 5; rounds++ {
		r := newRig(t)
		r.options.Partition = 2
		r.guard(atMost(1))
		r.edit(image("db:v2"))
		r.rounds(1)
		require.Contains(t, r.guardStatus().DisruptedPods, "db-2")
		r.rounds(rounds - 1)
		r.restart()
		r.until(inplace.Done, "")
		assert.Empty(t, r.guardStatus().DisruptedPods, "after %d rounds", rounds)
	}
}

func TestAnEvictionOfAStaleVersionIsNotCharged(t *testing.T) {
	touch := func(r *rig) { r.patch(r.pod("db-2"), `{"metadata":{"labels":{"touched":"yes"}}}`) }
	for name, run := range map[string]func(*rig){
		"the cache is behind": func(r *rig) {
			touch(r)
			r.reconcile()
		},
		"the pod changes at the last moment": func(r *rig) {
			defer r.Intercept(func(request fake.Request) error {
				if request.Subresource == "eviction" {
					touch(r)
				}
				return nil
			})()
			r.reconcile()
			r.options.Evict = false
			r.rounds(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.options.Evict = true
			r.guard(atMost(1))
			r.edit(restartedAt)
			r.sync()
			run(r)
			require.Empty(t, r.stops)
			assert.Empty(t, r.guardStatus().DisruptedPods)
		})
	}
}

func TestAPercentageIsRoundedAsKubernetesDoes(t *testing.T) {
	for name, c := range map[string]struct {
		rig     *rig
		percent string
		fewest  int
	}{
		"down for a StatefulSet": {newRig(t), "50%", 2},
		"but not below one":      {newRig(t), "1%", 2},
		"up for a DaemonSet":     {daemonRig(t, 3), "50%", 1},
	} {
		c.rig.allow(c.percent)
		c.rig.edit(image("db:v2"))
		c.rig.until(inplace.Done, "")
		assert.Equal(t, c.fewest, c.rig.fewest, name)
	}
}

func TestAPodThatIsDownForItsOwnReasonsTakesOnePlaceAndHaltsNothing(t *testing.T) {
	const victim = "db-node-01"
	kill := func(r *rig) {
		r.kubelets = append(r.kubelets[:1], r.kubelets[2:]...)
		r.setUnready(victim)
	}
	sicken := func(r *rig) {
		for _, name := range []string{"db:v1", "db:v2"} {
			require.NoError(t, r.kubelets[1].SetImage(name, badImages()["db:crash"]))
		}
		require.NoError(t, r.kubelets[1].Crash(client.ObjectKeyFromObject(r.pod(victim)), "db"))
	}
	for name, c := range map[string]struct {
		before, during func(*rig)
		// undrained says that the victim keeps its image, because no kubelet acknowledges its drain.
		undrained bool
	}{
		"a dead node":                       {before: kill, during: func(*rig) {}, undrained: true},
		"a node that dies on the way":       {before: func(*rig) {}, during: kill},
		"a node on which the image crashes": {before: sicken, during: (*rig).restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := daemonRig(t, 12)
			r.allow("25%")
			r.options.Target.Deadline = 6 * time.Second
			c.before(r)
			r.rounds(2)
			r.edit(image("db:v2"))
			r.rounds(1)
			c.during(r)
			r.rounds(40)
			assert.Equal(t, []any{inplace.Stalled, victim, 11}, []any{r.result.Phase, r.result.Pod, r.result.Available})
			want := slices.Repeat([]string{"db:v2"}, 12)
			if c.undrained {
				want[1] = "db:v1"
			}
			assert.Equal(t, want, r.images())
			assert.Equal(t, 9, r.fewest)
		})
	}
}

func TestAPodThatIsDownForAMomentDoesNotGetTheImageThatHasBrokenAnother(t *testing.T) {
	r := newRig(t)
	r.edit(image("db:typo"))
	r.until(inplace.Stalled, inplace.ReasonImagePullFailed)
	// The second crash is followed by a backoff.
	for range 2 {
		require.NoError(t, r.Kubelet().Crash(client.ObjectKeyFromObject(r.pod("db-0")), "db"))
		r.Settle()
	}
	require.Equal(t, []string{"db-1"}, r.ready())
	r.rounds(20)
	assert.Equal(t, []string{"db-0", "db-1"}, r.ready())
}
