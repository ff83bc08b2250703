//go:build linux

package workload

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A script drives one set whose pods no node runs, and says after each step where the controller stops.
type script struct {
	*testing.T
	ctx       context.Context
	client    client.Client
	namespace string
	set       client.Object
	// simulated says that Sync stands in for the controller.
	simulated bool
}

func TestSyncDoesWhatTheRealControllersDo(t *testing.T) {
	const claim = `, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]`
	for name, run := range map[string]func(*script){
		"OrderedReady makes a pod only after a ready one": func(s *script) {
			s.create("replicas: 3, podManagementPolicy: OrderedReady")
			s.expect("0:v1; 1 updated")
			s.ready(true, 0)
			s.expect("0:v1 1:v1; 2 updated")
			s.ready(true, 1)
			s.expect("0:v1 1:v1 2:v1; 3 updated")
			s.ready(false, 0)
			s.patch(`spec: {template: {spec: {containers: [{name: app, image: v2}]}}}`)
			s.expect("0:v1 1:v1 2:v1; 0 updated")
			s.delete(2)
			s.expect("0:v1 1:v1; 0 updated")
			s.ready(true, 0)
			s.expect("0:v1 1:v1 2:v2; 1 updated")
		},
		"OrderedReady deletes no unready pod after another": func(s *script) {
			s.grow(3, "OrderedReady")
			s.ready(false, 1, 2)
			s.patch(`spec: {replicas: 1}`)
			s.expect("0:v1 1:v1 2:v1; 3 updated")
			s.ready(true, 2)
			s.expect("0:v1; 1 updated")
		},
		"Parallel waits for nothing": func(s *script) {
			s.create("replicas: 3, podManagementPolicy: Parallel")
			s.expect("0:v1 1:v1 2:v1; 3 updated")
			s.patch(`spec: {replicas: 1}`)
			s.expect("0:v1; 1 updated")
		},
		"OrderedReady stops at a pod that lacks a claim": func(s *script) {
			s.grow(3, "OrderedReady")
			s.orphan()
			s.create("replicas: 3, podManagementPolicy: OrderedReady" + claim)
			s.expect("0:v1 1:v1 2:v1; 3 updated")
			s.delete(2)
			s.expect("0:v1 1:v1; 2 updated")
			s.delete(0, 1)
			s.expect("0:v1+claim; 1 updated")
		},
		"Parallel stops after the batch of a pod that lacks a claim": func(s *script) {
			s.grow(4, "Parallel")
			s.orphan()
			s.create("replicas: 4, podManagementPolicy: Parallel" + claim)
			s.expect("0:v1 1:v1 2:v1 3:v1; 4 updated")
			s.delete(2, 3)
			s.expect("0:v1 1:v1; 2 updated")
			s.delete(0)
			s.expect("0:v1+claim 1:v1 2:v1+claim; 3 updated")
		},
		"a set that is being deleted makes no pod": func(s *script) {
			s.grow(2, "Parallel")
			s.patch(`metadata: {finalizers: [example.test/keep]}`)
			defer s.patch(`metadata: {finalizers: null}`)
			require.NoError(s, s.client.Delete(s.ctx, s.set))
			s.expect("0:v1 1:v1; 2 updated")
			s.delete(1)
			s.expect("0:v1; 1 updated")
		},
		"a DaemonSet keeps its pod until that is deleted, also when it is made anew": func(s *script) {
			s.createAs(&appsv1.DaemonSet{}, "")
			s.expect("node:v1; 1 updated")
			s.patch(`spec: {template: {spec: {containers: [{name: app, image: v2}]}}}`)
			s.expect("node:v1; 0 updated")
			require.NoError(s, s.client.Delete(s.ctx, &s.pods()[0], client.GracePeriodSeconds(0)))
			s.expect("node:v2; 1 updated")
			s.orphan()
			s.createAs(&appsv1.DaemonSet{}, "")
			s.expect("node:v2; 0 updated")
		},
		"a pod that loses its label is released": func(s *script) {
			s.grow(2, "Parallel")
			s.patchObject(s.pod(1), `metadata: {labels: {app: null}}`)
			s.expect("0:v1 1:v1+orphan; 1 updated")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			t.Run("fake", func(t *testing.T) {
				c := fake.New(t, fake.Options{Kinds: workloadtest.Kinds()})
				run(&script{T: t, ctx: cluster.Context(t), client: c.Client(), namespace: "default", simulated: true})
			})
			t.Run("real", func(t *testing.T) {
				c := cluster.Connect(t)
				run(&script{T: t, ctx: cluster.Context(t), client: c.Client, namespace: c.Namespace(t)})
			})
		})
	}
}

func (s *script) create(spec string) { s.createAs(&appsv1.StatefulSet{}, spec) }

func (s *script) createAs(set client.Object, spec string) {
	require.NoError(s, yaml.UnmarshalStrict([]byte(`{metadata: {name: db}, spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {schedulerName: none, containers: [{name: app, image: v1}]}}, `+spec+`}}`), set))
	set.SetNamespace(s.namespace)
	require.NoError(s, s.client.Create(s.ctx, set))
	s.set = set
}

// grow makes a set whose pods are all ready.
func (s *script) grow(replicas int, policy string) {
	s.create(fmt.Sprintf("replicas: %d, podManagementPolicy: %s", replicas, policy))
	for i := range replicas {
		s.await("a pod", func() bool { return s.client.Get(s.ctx, client.ObjectKeyFromObject(s.pod(i)), s.pod(i)) == nil })
		s.ready(true, i)
	}
}

func (s *script) pod(ordinal int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: fmt.Sprint("db-", ordinal)}}
}

func (s *script) patch(patch string) { s.patchObject(s.set, patch) }

func (s *script) patchObject(object client.Object, patch string) {
	require.NoError(s, s.client.Patch(s.ctx, object, client.RawPatch(types.MergePatchType, toJSON(s, patch))))
}

// ready returns once the set's status shows it, so that the controller acts on no older state.
func (s *script) ready(ready bool, ordinals ...int) {
	for _, ordinal := range ordinals {
		patch := fmt.Sprintf(`status: {phase: Running, conditions: [{type: Ready, status: %q, lastTransitionTime: "2020-01-01T00:00:00Z"}]}`,
			map[bool]string{true: "True", false: "False"}[ready])
		require.NoError(s, s.client.Status().Patch(s.ctx, s.pod(ordinal), client.RawPatch(types.MergePatchType, toJSON(s, patch))))
	}
	s.await("the count of ready pods", func() bool {
		var ready int32
		for _, pod := range s.pods() {
			if condition.IsTrue(&pod, corev1.PodReady) {
				ready++
			}
		}
		_, shown := s.counts()
		return shown == ready
	})
}

func (s *script) delete(ordinals ...int) {
	for _, ordinal := range ordinals {
		require.NoError(s, s.client.Delete(s.ctx, s.pod(ordinal)))
	}
}

// orphan does the garbage collector's part where there is none.
func (s *script) orphan() {
	require.NoError(s, s.client.Delete(s.ctx, s.set, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	if !s.simulated {
		s.await("the set to go", func() bool { return s.client.Get(s.ctx, client.ObjectKeyFromObject(s.set), s.set) != nil })
		return
	}
	var revisions appsv1.ControllerRevisionList
	require.NoError(s, s.client.List(s.ctx, &revisions))
	for _, revision := range revisions.Items {
		s.patchObject(&revision, `metadata: {ownerReferences: null}`)
	}
	for _, pod := range s.pods() {
		s.patchObject(&pod, `metadata: {ownerReferences: null}`)
	}
}

func (s *script) pods() []corev1.Pod {
	var list corev1.PodList
	require.NoError(s, s.client.List(s.ctx, &list, client.InNamespace(s.namespace)))
	return list.Items
}

// counts are from the set's status, or negative while that is behind.
func (s *script) counts() (updated, ready int32) {
	live := s.set.DeepCopyObject().(client.Object)
	reflect.ValueOf(live).Elem().SetZero()
	require.NoError(s, client.IgnoreNotFound(s.client.Get(s.ctx, client.ObjectKeyFromObject(s.set), live)))
	if set, ok := live.(*appsv1.StatefulSet); ok && set.Status.ObservedGeneration == set.Generation {
		return set.Status.UpdatedReplicas, set.Status.ReadyReplicas
	}
	if set, ok := live.(*appsv1.DaemonSet); ok && set.Status.ObservedGeneration == set.Generation {
		return set.Status.UpdatedNumberScheduled, set.Status.NumberReady
	}
	return -1, -1
}

func (s *script) state() string {
	var words []string
	for _, pod := range s.pods() {
		word := cmp.Or(strings.TrimPrefix(pod.Spec.Hostname, pod.GenerateName), "node") + ":" + pod.Spec.Containers[0].Image
		if len(pod.Spec.Volumes) > 0 && pod.Spec.Volumes[0].PersistentVolumeClaim != nil {
			word += "+claim"
		}
		if !metav1.IsControlledBy(&pod, s.set) {
			word += "+orphan"
		}
		words = append(words, word)
	}
	updated, _ := s.counts()
	return fmt.Sprintf("%s; %d updated", strings.Join(words, " "), updated)
}

// work gives the controller a turn. Its errors show in what it leaves undone.
func (s *script) work() {
	if s.simulated {
		_ = workloadtest.Sync(s.ctx, s.client, s.set)
	} else {
		time.Sleep(tick)
	}
}

func (s *script) await(what string, done func() bool) {
	s.Helper()
	for tries := 0; !done(); tries++ {
		require.Less(s, tries, 300, "waiting for %s, with %s", what, s.state())
		s.work()
	}
}

// expect waits for a state, and checks that the controller goes no further.
func (s *script) expect(state string) {
	s.Helper()
	s.await(state, func() bool { return s.state() == state })
	for range 5 {
		s.work()
	}
	require.Equal(s, state, s.state())
}
