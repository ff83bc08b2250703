package workload_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

func underEachPolicy(t *testing.T, test func(*testing.T, appsv1.PodManagementPolicyType)) {
	for _, policy := range []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement} {
		t.Run(string(policy), func(t *testing.T) { test(t, policy) })
	}
}

func TestPodsThatLackAClaimAreReplacedFromTheLowestOrdinalUp(t *testing.T) {
	underEachPolicy(t, func(t *testing.T, policy appsv1.PodManagementPolicyType) {
		r := rigOf(t, 3, policy)
		r.remake(addClaim)
		r.until(inplace.NeedsRecreate, "VolumeMissing")
		require.Len(t, r.result.NeedRecreate, 3)
		assert.Equal(t, "db-0", r.result.NeedRecreate[0].Pod.Name)

		r.options = workload.Options{Evict: true, Rank: func(pod *corev1.Pod) int { return map[string]int{"db-0": 1}[pod.Name] }}
		r.allow("2")
		r.until(inplace.Done, "")
		assert.Equal(t, []string{"db-0 deleted", "db-1 deleted", "db-2 deleted"}, r.stops)
	})
}

func TestNoPodIsEvictedThatItsControllerWouldNotMakeAgain(t *testing.T) {
	for cause, prepare := range map[string]func(*rig){
		"pod db-0 lacks a claim": func(r *rig) {
			r.edit(restartedAt)
			r.remake(addClaim)
		},
		"pod db-0 is not available": func(r *rig) {
			require.NoError(t, r.Kubelet().SetImage("db:v1", fake.Image{NeverReady: true}))
			require.NoError(t, r.Kubelet().Crash(client.ObjectKeyFromObject(r.pod("db-0")), "db"))
			r.Settle()
			r.edit(restartedAt)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			r := rigOf(t, 3, appsv1.OrderedReadyPodManagement)
			r.options = workload.Options{Evict: true, Partition: 1, Target: inplace.TargetOptions{Deadline: 10 * time.Second}}
			r.allow("2")
			prepare(r)
			var told []string
			for range 15 {
				r.rounds(1)
				for _, move := range r.result.Moves {
					told = append(told, move.To.Message)
				}
			}
			assert.Empty(t, r.stops)
			assert.Equal(t, inplace.Stalled, r.result.Phase)
			assert.Contains(t, told, "it waits to be deleted: "+r.result.NeedRecreate[0].Message+"; the set's controller would make no new one while "+cause)
		})
	}
}

func TestAnotherServiceNameMeansNewPods(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.remake(func(spec *appsv1.StatefulSetSpec) { spec.ServiceName = "peers" })
	r.rounds(1)
	r.until(inplace.Done, "")
	for _, pod := range r.Pods() {
		assert.Equal(t, "peers", pod.Spec.Subdomain)
	}
	assert.Equal(t, 2, r.fewest)
}

func TestASubdomainThatAdmissionHasSetCostsNoPod(t *testing.T) {
	set, r := newStatefulSet(2), emptyRig(t)
	r.options.Evict = true
	r.Admit(func(a fake.Admission) error { a.Pod.Spec.Subdomain = "mesh"; return nil })
	r.start(set, &set.Spec.Template)
	r.rounds(5)
	assert.Empty(t, r.stops)
}

func TestAPodThatAdmissionMakesDifferFromTheClaimTemplatesIsNotEvictedAgain(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.Admit(func(a fake.Admission) error {
		for _, volume := range a.Pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil {
				volume.PersistentVolumeClaim.ClaimName = "shared"
			}
		}
		return nil
	})
	r.remake(addClaim)
	for range 4 {
		r.rounds(10)
		r.restart()
	}
	assert.Equal(t, []string{"db-0 deleted"}, r.stops)
	assert.Equal(t, []any{inplace.Stalled, inplace.Reason("WrongClaim"), "db-0"}, []any{r.result.Phase, r.result.Reason, r.result.Pod})
	assert.Len(t, r.ready(), 3)
}

func TestAMissingPodTakesItsPlace(t *testing.T) {
	r := newRig(t)
	r.options.Evict = true
	r.edit(cpu("1000"))
	for i := 0; len(r.result.Deleted) == 0; i++ {
		require.Less(t, i, 10)
		r.rounds(1)
	}
	// The set's controller is slow.
	for range 5 {
		r.catchUp()
		r.reconcile()
	}
	require.Len(t, r.Pods(), 2)
	assert.Equal(t, "10m", r.pod("db-1").Spec.Containers[0].Resources.Requests.Cpu().String())
}

func TestAPodThatStaysMissingOrTerminatingStallsAtTheDeadline(t *testing.T) {
	for reason, finalizers := range map[inplace.Reason]string{workload.ReasonCreating: `[]`, inplace.ReasonPodTerminating: `["example.test/keep"]`} {
		t.Run(string(reason), func(t *testing.T) {
			r := newRig(t)
			r.patch(r.pod("db-1"), `{"metadata":{"finalizers":`+finalizers+`}}`)
			require.NoError(t, r.Client().Delete(r.Ctx, r.pod("db-1")))
			r.Settle()
			r.catchUp()
			r.reconcile()
			require.Equal(t, []any{inplace.Waiting, reason}, []any{r.result.Phase, r.result.Reason})
			assert.InDelta(t, 10, r.result.RequeueAfter.Minutes(), 0.5)
			r.Clock.Step(r.result.RequeueAfter)
			r.reconcile()
			assert.Equal(t, []any{inplace.Stalled, reason}, []any{r.result.Phase, r.result.Reason})
		})
	}
}

func TestBrokenPodsThatAreScaledAwayAreMendedAndWaitedFor(t *testing.T) {
	for name, edits := range map[string][]edit{"in place": {image("db:typo")}, "as new pods": {image("db:typo"), restartedAt}} {
		t.Run(name, func(t *testing.T) {
			r := rigOf(t, 3, appsv1.ParallelPodManagement)
			r.options.Evict = true
			r.allow("2")
			r.edit(edits...)
			r.until(inplace.Stalled, inplace.ReasonImagePullFailed)
			r.rounds(5)
			require.Equal(t, []string{"db-0"}, r.ready())

			r.remake(func(spec *appsv1.StatefulSetSpec) {
				spec.PodManagementPolicy, spec.Replicas, spec.Template.Annotations = appsv1.OrderedReadyPodManagement, ptr.To[int32](1), nil
				image("db:v1")(&spec.Template)
			})
			r.until(inplace.Done, "")
			assert.Len(t, r.Pods(), 1)
			assert.False(t, slices.Contains(r.stops, "db-0"))
		})
	}
}
