package workload_test

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/internal/record"
)

func TestBadInputIsRefusedWithWhatToDo(t *testing.T) {
	r := newRig(t)
	r.edit(image("db:v2"))
	r.sync()
	rolling := r.stateful().DeepCopy()
	rolling.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	r.TakeRequests()
	for message, c := range map[string]struct {
		set     client.Object
		options workload.Options
	}{
		"no admission policy keeps its pods": {set: rolling},
		"is a Deployment":                    {set: &appsv1.Deployment{}},
		"use ReconcileCustom":                {set: &corev1.Pod{}},
		"the set is nil":                     {set: (*appsv1.StatefulSet)(nil)},
		"has no UID":                         {set: newStatefulSet(1)},
		"maxUnavailable is 0":                {r.set, workload.Options{MaxUnavailable: ptr.To(intstr.FromInt32(0))}},
		"maxUnavailable is few":              {r.set, workload.Options{MaxUnavailable: ptr.To(intstr.FromString("few"))}},
		"the partition is -1":                {r.set, workload.Options{Partition: -1}},
		"rollout restart":                    {r.set, workload.Options{Target: inplace.TargetOptions{Restart: inplace.Restart{ID: "1"}}}},
		"invalid options":                    {r.set, workload.Options{Target: inplace.TargetOptions{Policy: "Sometimes"}}},
	} {
		_, err := r.roller.Reconcile(r.Ctx, c.set, c.options)
		assert.ErrorIs(t, err, workload.ErrInvalid, message)
		assert.ErrorContains(t, err, message)
	}
	for _, request := range r.TakeRequests() {
		assert.False(t, request.IsWrite(), "%+v", request)
	}

	_, err := workload.NewRoller(nil, nil, inplace.Options{}).Reconcile(r.Ctx, r.set, workload.Options{})
	assert.ErrorContains(t, err, "NewRoller")
	_, err = r.roller.ReconcileCustom(r.Ctx, workload.Custom{})
	assert.ErrorContains(t, err, "Owner")
	_, err = r.roller.ReconcileCustom(r.Ctx, workload.Custom{Owner: (*corev1.ConfigMap)(nil), Selector: labels.Everything()})
	assert.ErrorContains(t, err, "Owner")
	_, err = r.roller.Release(r.Ctx, &appsv1.StatefulSet{}, inplace.TargetOptions{})
	assert.ErrorContains(t, err, "no namespace or no name")
	assert.ErrorContains(t, workloadtest.Sync(r.Ctx, r.Client(), nil), "nil")
	assert.ErrorContains(t, workloadtest.Sync(r.Ctx, r.Client(), r.pod("db-0")), "no StatefulSet")
}

func TestANewPodServesAlthoughItsSetIsRefused(t *testing.T) {
	r := newRig(t)
	r.stateful().Spec.Replicas, r.stateful().Spec.UpdateStrategy.Type = ptr.To[int32](4), appsv1.RollingUpdateStatefulSetStrategyType
	r.edit()
	r.sync()
	_, err := r.roller.Reconcile(r.Ctx, r.set, r.options)
	require.ErrorIs(t, err, workload.ErrInvalid)
	r.Settle()
	assert.False(t, inplace.Unavailable(r.pod("db-3")))
}

func TestNewAndDrainedPodsServeAlthoughThereIsNoValidTarget(t *testing.T) {
	r := newRig(t)
	r.options.Target.Pauses = []inplace.PausePoint{inplace.PauseBeforeRestart}
	r.edit(image("db:v2"))
	r.until(inplace.Waiting, inplace.ReasonPaused)
	require.True(t, inplace.Unavailable(r.pod("db-2")))

	r.stateful().Spec.Replicas, r.options.Target.Policy = ptr.To[int32](4), "Sometimes"
	r.edit()
	for range 3 {
		r.sync()
		_, err := r.roller.Reconcile(r.Ctx, r.set, r.options)
		require.ErrorIs(t, err, workload.ErrInvalid)
		r.Settle()
	}
	assert.False(t, inplace.Unavailable(r.pod("db-2")), "the drained pod")
	assert.False(t, inplace.Unavailable(r.pod("db-3")), "the new pod")

	r.options = workload.Options{}
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, r.stops)
}

func TestAnotherOwnersUpdateEarnsAPodNoTurn(t *testing.T) {
	r := newRig(t)
	pod := r.pod("db-0")
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, record.KeysOf("mesh").Progress, `{"version":1,"state":"Updating","unconfirmed":{"metadata.labels[mesh]":""}}`)
	require.NoError(t, r.Client().Update(r.Ctx, pod))
	r.edit(image("db:v2"))
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, r.stops)
}

func TestAPodWhoseRevisionIsGoneServesAndIsLeftAloneUntilThatIsBack(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.stateful().Spec.Replicas = ptr.To[int32](4)
	r.edit()
	r.sync()
	var lost appsv1.ControllerRevision
	require.NoError(t, r.Client().Get(r.Ctx, client.ObjectKey{Namespace: "default", Name: r.result.Revision}, &lost))
	require.NoError(t, r.Client().Delete(r.Ctx, &lost))
	r.edit(image("db:v2"))
	r.rounds(10)
	assert.Equal(t, workload.ReasonError, r.result.Reason)
	assert.Contains(t, r.result.Message, "delete the pod")
	assert.Equal(t, 4, r.result.Available)
	assert.Empty(t, r.stops)
	assert.Empty(t, r.pod("db-3").Annotations)

	lost.ResourceVersion = ""
	require.NoError(t, r.Client().Create(r.Ctx, &lost))
	r.until(inplace.Done, "")
}

func TestOnceToldOfAChangeTheRollerReadsOnlyThosePods(t *testing.T) {
	r := newRig(t)
	key := client.ObjectKeyFromObject(r.set)
	r.stateful().Spec.Replicas = ptr.To[int32](6)
	r.edit()
	r.roller.Changed(key, "db-4")
	r.rounds(1)
	assert.Equal(t, 4, r.result.Pods)
	r.roller.Forget(key)
	r.rounds(1)
	assert.Equal(t, 6, r.result.Pods)
}

func TestACustomWorkloadIsCreatedCheckedAndDeleted(t *testing.T) {
	r := emptyRig(t)
	owner, template := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}, newStatefulSet(1).Spec.Template
	require.NoError(t, r.Client().Create(r.Ctx, owner))
	target, err := inplace.NewTarget(&template, inplace.TargetOptions{})
	require.NoError(t, err)
	roller, created := workload.NewRoller(r.Client(), r.Client(), inplace.Options{Clock: r.Clock}), 0
	w := workload.Custom{
		Owner: owner, Selector: labels.Everything(), Target: target, Replicas: 2, MaxUnavailable: 1,
		Create: func(ctx context.Context, name string) error {
			created++
			pod, err := target.Stamp(&corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
			}})
			require.NoError(t, err)
			return r.Client().Create(ctx, pod)
		},
		Delete: func(ctx context.Context, pod *corev1.Pod) error { return r.Client().Delete(ctx, pod) },
	}
	settle := func() (result workload.Result) {
		for range 10 {
			result, err = roller.ReconcileCustom(r.Ctx, w)
			require.NoError(t, err)
			r.Settle()
		}
		return result
	}
	first, err := roller.ReconcileCustom(r.Ctx, w)
	require.NoError(t, err)
	assert.Equal(t, workload.ReasonCreating, first.Reason)
	assert.Equal(t, "Done", settle().String())
	old := r.pod("db-0").UID
	w.Revision, w.Check = "2", func(_ context.Context, pod *corev1.Pod) (inplace.Status, error) {
		if pod.UID == old {
			return inplace.Status{Phase: inplace.NeedsRecreate}, nil
		}
		return inplace.Status{}, nil
	}
	assert.Equal(t, 2, settle().Updated)
	assert.NotEqual(t, old, r.pod("db-0").UID)
	assert.Equal(t, 3, created)
}

// A listCounter counts the lists of pods that it has returned and that are still in memory.
type listCounter struct {
	client.Client
	alive *atomic.Int32
}

func (c listCounter) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	if pods, ok := list.(*corev1.PodList); ok && err == nil {
		items := (*[8]corev1.Pod)(slices.Clone(pods.Items))
		pods.Items = items[:]
		c.alive.Add(1)
		runtime.SetFinalizer(items, func(*[8]corev1.Pod) { c.alive.Add(-1) })
	}
	return err
}

func TestTheRollerKeepsNoListOfPodsAlive(t *testing.T) {
	r, alive := rigOf(t, 8, appsv1.ParallelPodManagement), new(atomic.Int32)
	r.roller = workload.NewRoller(listCounter{r.cache, alive}, r.Client(), inplace.Options{Clock: r.Clock})
	for _, pod := range r.Pods() {
		r.patch(pod, `{"metadata":{"labels":{"touched":"yes"}}}`)
		r.rounds(1)
	}
	assert.Eventually(t, func() bool { runtime.GC(); return alive.Load() == 0 }, 10*time.Second, 10*time.Millisecond)
	runtime.KeepAlive(r.roller)
}
