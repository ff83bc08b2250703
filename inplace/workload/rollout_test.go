package workload_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

func noGate(t *corev1.PodTemplateSpec) { t.Spec.ReadinessGates = nil }

func initImage(name string) edit {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.InitContainers = []corev1.Container{{Name: "init", Image: name}}
	}
}

func TestAnEditEndsWithinTheBudget(t *testing.T) {
	all := []string{"db-2", "db-1", "db-0"}
	for name, c := range map[string]struct {
		before, edits   []edit
		options         workload.Options
		stops           []string
		fewest, updated int
	}{
		"an image goes from the highest ordinal down": {edits: []edit{image("db:v2")}, stops: all, fewest: 2, updated: 3},
		"a resize stops nothing":                      {edits: []edit{cpu("20m")}, fewest: 3, updated: 3},
		"a label stops nothing":                       {edits: []edit{func(t *corev1.PodTemplateSpec) { t.Labels["tier"] = "a" }}, fewest: 3, updated: 3},
		"two at a time": {
			edits: []edit{image("db:v2")}, options: workload.Options{MaxUnavailable: ptr.To(intstr.FromString("67%"))},
			stops: []string{"db-1", "db-2", "db-0"}, fewest: 1, updated: 3,
		},
		"a partition keeps the lowest": {edits: []edit{image("db:v2")}, options: workload.Options{Partition: 1}, stops: all[:2], fewest: 2, updated: 2},
		"no gate, by option": {
			before: []edit{noGate}, edits: []edit{image("db:v2")}, options: workload.Options{AllowUngated: true},
			stops: []string{"db-2 ready", "db-1 ready", "db-0 ready"}, fewest: 2, updated: 3,
		},
		"no gate is needed for a resize":               {before: []edit{noGate}, edits: []edit{cpu("20m")}, fewest: 3, updated: 3},
		"a checksum restarts":                          {edits: []edit{annotation("checksum/config")}, stops: all, fewest: 2, updated: 3},
		"so does an annotation that nobody has listed": {edits: []edit{annotation("example.com/tls")}, stops: all, fewest: 2, updated: 3},
		"one that is known to be live does not":        {edits: []edit{annotation("prometheus.io/path")}, fewest: 3, updated: 3},
		"nor one that the caller lists": {
			edits: []edit{annotation("example.com/tls")}, fewest: 3, updated: 3,
			options: workload.Options{Target: inplace.TargetOptions{Keys: inplace.Keys{Live: []string{"example.com/*"}}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.before...)
			r.options = c.options
			r.edit(c.edits...)
			r.until(inplace.Done, "")
			assert.Equal(t, c.stops, r.stops)
			assert.Equal(t, c.fewest, r.fewest)
			assert.Equal(t, []int{3, c.updated, 3}, []int{r.result.Pods, r.result.Updated, r.result.Available})

			r.sync()
			status := r.stateful().Status
			assert.EqualValues(t, c.updated, status.UpdatedReplicas)
			assert.Equal(t, status.UpdateRevision, r.result.Revision)
			assert.Equal(t, c.updated == 3, status.CurrentRevision == status.UpdateRevision)

			r.rounds(1)
			r.sync()
			r.TakeRequests()
			result, err := r.roller.Reconcile(r.Ctx, r.set, r.options)
			require.NoError(t, err)
			assert.Empty(t, r.TakeRequests(), "a settled set costs no request")
			assert.Zero(t, result.RequeueAfter)
		})
	}
}

func TestWhatNeedsANewPodIsNamedAndEvictedOnlyByOption(t *testing.T) {
	for name, c := range map[string]struct {
		before []edit
		edit   func(*rig)
		reason inplace.Reason
	}{
		"kubectl rollout restart": {edit: func(r *rig) { r.edit(restartedAt) }, reason: inplace.ReasonRecreateKey},
		"an injector's key":       {edit: func(r *rig) { r.edit(annotation("linkerd.io/inject")) }, reason: inplace.ReasonRecreateKey},
		"an init image":           {before: []edit{initImage("init:v1")}, edit: func(r *rig) { r.edit(initImage("init:v2")) }, reason: inplace.ReasonInitImageChanged},
		"no gate":                 {before: []edit{noGate}, edit: func(r *rig) { r.edit(image("db:v2")) }, reason: workload.ReasonNoGate},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.before...)
			c.edit(r)
			r.rounds(5)
			assert.Equal(t, []any{inplace.NeedsRecreate, c.reason, "db-2"}, []any{r.result.Phase, r.result.Reason, r.result.Pod})
			require.Len(t, r.result.NeedRecreate, 3)
			assert.Equal(t, c.reason, r.result.NeedRecreate[2].Reason)
			assert.Contains(t, r.result.NeedRecreate[2].String(), string(c.reason))

			r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{Policy: inplace.InPlaceOnly}}
			r.rounds(5)
			assert.Equal(t, inplace.BlockedByPolicy, r.result.Phase)
			assert.Empty(t, r.stops)

			r.options.Target.Policy = ""
			r.until(inplace.Done, "")
			assert.Equal(t, []string{"db-2 deleted", "db-1 deleted", "db-0 deleted"}, r.stops)
			assert.Equal(t, 2, r.fewest)
		})
	}
}

func TestARolloutHaltsAtAPodThatDoesNotComeUpAndARollbackMendsIt(t *testing.T) {
	for name, c := range map[string]struct {
		edits  []edit
		reason inplace.Reason
	}{
		"updated, bad tag":       {[]edit{image("db:typo")}, inplace.ReasonImagePullFailed},
		"updated, crashing":      {[]edit{image("db:crash")}, inplace.ReasonContainerCrashed},
		"updated, never ready":   {[]edit{image("db:deaf")}, inplace.ReasonContainerNotReady},
		"recreated, bad tag":     {[]edit{image("db:typo"), restartedAt}, inplace.ReasonImagePullFailed},
		"recreated, crashing":    {[]edit{image("db:crash"), restartedAt}, inplace.ReasonContainerCrashed},
		"recreated, never ready": {[]edit{image("db:deaf"), restartedAt}, workload.ReasonPodUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{Deadline: 15 * time.Second}}
			r.edit(c.edits...)
			r.until(inplace.Stalled, c.reason)
			// Neither more room nor a new process lets it go on.
			r.options.MaxUnavailable = ptr.To(intstr.FromInt32(3))
			r.restart()
			r.rounds(5)
			assert.Equal(t, []any{inplace.Stalled, "db-2", 2}, []any{r.result.Phase, r.result.Pod, r.result.Available})

			r.edit(image("db:v1"), func(t *corev1.PodTemplateSpec) { t.Annotations = nil })
			r.until(inplace.Done, "")
			assert.Equal(t, []string{"db:v1", "db:v1", "db:v1"}, r.images())
			assert.Equal(t, 2, r.fewest)
		})
	}
}

func TestABrokenPodGoesFirstWhateverItsRank(t *testing.T) {
	r := newRig(t)
	r.options.Rank = func(pod *corev1.Pod) int { return int(pod.Name[3]) }
	r.edit(image("db:typo"))
	r.until(inplace.Stalled, inplace.ReasonImagePullFailed)
	require.Equal(t, "db-0", r.result.Pod)
	r.options.Rank = nil
	r.edit(image("db:v3"))
	r.rounds(1)
	assert.Equal(t, []string{"db:v3", "db:v1", "db:v1"}, r.images())
	r.until(inplace.Done, "")
	assert.Equal(t, 2, r.fewest)
}

func TestAResizeThatFailsReachesOnePod(t *testing.T) {
	r := newRig(t)
	r.edit(cpu("1000"))
	r.until(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
	r.rounds(5)
	assert.Equal(t, "10m", r.pod("db-1").Spec.Containers[0].Resources.Requests.Cpu().String())
	r.edit(cpu("10m"))
	r.until(inplace.Done, "")
	assert.Empty(t, r.stops)
}

func TestTheNextPodWaitsForMinReadySeconds(t *testing.T) {
	r := newRig(t)
	r.stateful().Spec.MinReadySeconds = 20
	r.Pass(time.Minute)
	r.edit(image("db:v2"))
	r.until(inplace.Waiting, workload.ReasonMinReady)
	r.restart()
	r.rounds(15)
	assert.Equal(t, []string{"db-2"}, r.stops)
	assert.Equal(t, 2, r.result.Available)
	r.rounds(10)
	assert.Equal(t, []string{"db-2", "db-1"}, r.stops)
}

func TestAPodDisruptionBudgetThatAllowsNothingHoldsRestartsAndEvictions(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.guard(atLeast(3))
	r.edit(image("db:v2"))
	r.rounds(10)
	assert.Equal(t, inplace.ReasonHeld, r.result.Reason)
	assert.Contains(t, r.result.Message, "PodDisruptionBudget quorum")
	assert.Positive(t, r.result.RequeueAfter)
	r.edit(restartedAt)
	r.rounds(10)
	assert.Equal(t, 3, r.fewest)
	require.NoError(t, r.Client().DeleteAllOf(r.Ctx, &policyv1.PodDisruptionBudget{}, client.InNamespace("default")))
	r.until(inplace.Done, "")
}

func TestMovesTellEachStatusOfAPodOnce(t *testing.T) {
	r := newRig(t)
	r.edit(image("db:v2"))
	var moves []workload.Move
	for range 30 {
		r.rounds(1)
		moves = append(moves, r.result.Moves...)
	}
	moves = slices.DeleteFunc(moves, func(m workload.Move) bool { return m.Pod != "db-2" })
	require.Greater(t, len(moves), 1)
	for i, move := range moves[1:] {
		assert.Equal(t, []any{moves[i].To.Phase, moves[i].To.Reason}, []any{move.From.Phase, move.From.Reason})
		assert.NotEqual(t, []any{move.From.Phase, move.From.Reason}, []any{move.To.Phase, move.To.Reason})
	}
	assert.Equal(t, inplace.Done, moves[len(moves)-1].To.Phase)
}

func TestAnEvictionPausesAsADrainDoes(t *testing.T) {
	r := newRig(t)
	r.options = workload.Options{Evict: true, Target: inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}}}
	r.edit(restartedAt)
	r.rounds(5)
	assert.Empty(t, r.stops)
	require.Len(t, r.result.Paused, 1)
	require.NoError(t, r.roller.Resume(r.Ctx, r.result.Paused[0]))
	r.rounds(1)
	require.Len(t, r.result.Deleted, 1)
	r.rounds(10)
	assert.Equal(t, []string{"db-2 deleted"}, r.stops)
	assert.ErrorContains(t, r.roller.Resume(r.Ctx, workload.PodStatus{}), "Result.Paused")
}

func TestAStaleCacheOrARestartOverspendsNothing(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		r := newRig(t)
		r.edit(image("db:v2"))
		for range 20 {
			r.rounds(1)
			if restarts {
				r.restart()
			}
			r.reconcile()
			r.reconcile()
		}
		assert.Equal(t, []string{"db-2", "db-1", "db-0"}, r.stops)
		assert.Equal(t, 2, r.fewest)
	}
}

func TestPodsThatAreAboutToBeScaledAwayMakeNoRoom(t *testing.T) {
	r := newRig(t)
	r.edit(image("db:v2"))
	r.sync()
	r.stateful().Spec.Replicas, r.options.MaxUnavailable = ptr.To[int32](2), ptr.To(intstr.FromInt32(1))
	require.NoError(t, r.Kubelet().Crash(client.ObjectKeyFromObject(r.pod("db-0")), "db"))
	require.NoError(t, r.Kubelet().SetImage("db:v1", fake.Image{NeverReady: true}))
	r.Settle()
	r.options.Partition = 1
	var err error
	r.cache.snapshot, err = r.Snapshot()
	require.NoError(t, err)
	r.reconcile()
	assert.False(t, inplace.Unavailable(r.pod("db-1")))
	assert.False(t, inplace.Unavailable(r.pod("db-2")))
	assert.Equal(t, []any{"db-0", workload.ReasonPodUnavailable, 2}, []any{r.result.Pod, r.result.Reason, r.result.Pods})
}

func TestADaemonSetIsRolledOutAndUndone(t *testing.T) {
	r := emptyRig(t)
	set := newDaemonSet()
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: ptr.To(intstr.FromString("10%"))}
	r.start(set, &set.Spec.Template)
	r.edit(image("db:v2"))
	r.sync()
	stale := r.cache.snapshot

	// The set shows the undo, and the revisions do not yet.
	r.edit(image("db:v1"))
	r.sync()
	r.cache.snapshot = stale
	r.reconcile()
	assert.Contains(t, r.result.Message, "has not been seen yet")
	assert.Equal(t, 1, r.fewest)

	for _, name := range []string{"db:v2", "db:v1"} {
		r.edit(image(name))
		r.until(inplace.Done, "")
		r.sync()
		assert.Equal(t, []string{name}, r.images())
		assert.EqualValues(t, 1, set.Status.UpdatedNumberScheduled)
	}
	assert.Equal(t, []string{"db-fake-node", "db-fake-node"}, r.stops)
}
