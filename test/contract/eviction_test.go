package contract

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// evict makes one attempt. A client would repeat one that the server asks it to.
func (s *server) evict(pod *corev1.Pod, options metav1.DeleteOptions) error {
	eviction := &policyv1.Eviction{
		TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, DeleteOptions: &options,
	}
	return s.clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(s.namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(s.ctx).Error()
}

// createSet makes a StatefulSet of three, whose pods no node takes, and has each say that it runs.
// On a cluster the set's controller may be first to make them.
func (s *server) createSet(t *testing.T, group string, unready int) (pods []*corev1.Pod) {
	t.Helper()
	labels, spec := map[string]string{"group": group}, parsePod(t, plainSpec).Spec
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: group}, Spec: appsv1.StatefulSetSpec{
		Replicas: ptr.To[int32](3), Selector: &metav1.LabelSelector{MatchLabels: labels},
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Template:       corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
	}}
	require.NoError(t, s.client.Create(s.ctx, set))
	for i := range 3 {
		pod := &corev1.Pod{Spec: *spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
			Namespace: s.namespace, Name: fmt.Sprint(group, "-", i), Labels: labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))},
		}}
		require.NoError(t, client.IgnoreAlreadyExists(s.client.Create(s.ctx, pod)))
		ready := map[bool]corev1.ConditionStatus{true: corev1.ConditionFalse, false: corev1.ConditionTrue}[i < unready]
		pods = append(pods, s.mustPatch(t, pod, fmt.Sprintf(`status: {phase: Running, conditions: [{type: Ready, status: %q}]}`, ready), "status"))
	}
	return pods
}

// awaitBudget waits for a status, spelled as "healthy/desired of expected, allowed, disrupted".
func (s *server) awaitBudget(t *testing.T, budget *policyv1.PodDisruptionBudget, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		live := &policyv1.PodDisruptionBudget{}
		assert.NoError(c, s.client.Get(s.ctx, client.ObjectKeyFromObject(budget), live))
		got := live.Status
		assert.Equal(c, live.Generation, got.ObservedGeneration)
		assert.Equal(c, want, fmt.Sprintf("%d/%d of %d, %d, %d", got.CurrentHealthy, got.DesiredHealthy, got.ExpectedPods, got.DisruptionsAllowed, len(got.DisruptedPods)))
	}, time.Minute, 50*time.Millisecond)
}

// withControllers runs the test on the fake, and on a real cluster that has a controller manager.
func withControllers(t *testing.T, test func(*testing.T, *server)) {
	t.Run("fake", func(t *testing.T) {
		c := fake.New(t, fake.Options{Kinds: []fake.Kind{{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Status: true}}})
		test(t, &server{ctx: cluster.Context(t), namespace: "default", clientset: c.Clientset(), client: c.Client()})
	})
	t.Run("real", func(t *testing.T) {
		s := realServer(t)
		nodes, err := s.clientset.CoreV1().Nodes().List(s.ctx, metav1.ListOptions{})
		require.NoError(t, err)
		if !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Status.NodeInfo.BootID != "" }) {
			t.Skip("a bare API server keeps no status of a PodDisruptionBudget")
		}
		test(t, s)
	})
}

func (s *server) createBudget(t *testing.T, group, spec string) *policyv1.PodDisruptionBudget {
	t.Helper()
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{GenerateName: "budget-"}}
	require.NoError(t, yaml.UnmarshalStrict(toJSON(t, spec), &budget.Spec))
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"group": group}}
	budget, err := s.clientset.PolicyV1().PodDisruptionBudgets(s.namespace).Create(s.ctx, budget, metav1.CreateOptions{})
	require.NoError(t, err)
	return budget
}

func TestAnEvictionWithNoBudgetIsADelete(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *server) {
		pod := s.create(t, plainSpec)
		s.mustPatch(t, pod, `metadata: {finalizers: [example.test/keep]}`)
		defer s.mustPatch(t, pod, `metadata: {finalizers: null}`)

		assert.Equal(t, 404, code(s.evict(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "absent"}}, metav1.DeleteOptions{})))
		require.NoError(t, s.evict(pod, metav1.DeleteOptions{DryRun: dryRun()}))
		assert.Equal(t, 409, code(s.evict(pod, *metav1.NewPreconditionDeleteOptions("another"))))
		assert.Nil(t, s.get(t, pod).DeletionTimestamp)

		require.NoError(t, s.evict(pod, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
		evicted := s.get(t, pod)
		assert.NotNil(t, evicted.DeletionTimestamp)
		require.True(t, condition.IsTrue(evicted, corev1.DisruptionTarget))
		assert.Equal(t, "EvictionByEvictionAPI", condition.Get(evicted, corev1.DisruptionTarget).Reason)
	})
}

func TestADisruptionBudgetDecidesOnEvictions(t *testing.T) {
	withControllers(t, func(t *testing.T, s *server) {
		for group, c := range map[string]struct {
			spec, status string
			// The first pods are unready, and the very first is evicted.
			unready, want int
		}{
			"room":             {spec: `minAvailable: 2`, status: "3/2 of 3, 1, 0", want: 200},
			"no-room":          {spec: `minAvailable: 3`, status: "3/3 of 3, 0, 0", want: 429},
			"least-rounds-up":  {spec: `minAvailable: 70%`, status: "3/3 of 3, 0, 0", want: 429},
			"most-rounds-up":   {spec: `maxUnavailable: 10%`, status: "3/2 of 3, 1, 0", want: 200},
			"more-than-all":    {spec: `maxUnavailable: 5`, status: "3/0 of 3, 3, 0", want: 200},
			"neither":          {spec: `{}`, status: "3/0 of 0, 0, 0", want: 429},
			"unready-met":      {spec: `maxUnavailable: 1`, unready: 1, status: "2/2 of 3, 0, 0", want: 200},
			"unready-not-met":  {spec: `maxUnavailable: 1`, unready: 2, status: "1/2 of 3, 0, 0", want: 429},
			"unready-all":      {spec: `minAvailable: 0`, unready: 3, status: "0/0 of 3, 0, 0", want: 429},
			"unready-anyway":   {spec: `{minAvailable: 3, unhealthyPodEvictionPolicy: AlwaysAllow}`, unready: 2, status: "1/3 of 3, 0, 0", want: 200},
			"ready-not-anyway": {spec: `{minAvailable: 3, unhealthyPodEvictionPolicy: AlwaysAllow}`, status: "3/3 of 3, 0, 0", want: 429},
		} {
			t.Run(group, func(t *testing.T) {
				pods := s.createSet(t, group, c.unready)
				s.awaitBudget(t, s.createBudget(t, group, c.spec), c.status)
				err := s.evict(pods[0], metav1.DeleteOptions{DryRun: dryRun()})
				assert.Equal(t, c.want, code(err))
				assert.Equal(t, c.want == 429, apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause))
			})
		}
		t.Run("two budgets", func(t *testing.T) {
			pods := s.createSet(t, "two", 0)
			s.createBudget(t, "two", `minAvailable: 1`)
			s.createBudget(t, "two", `minAvailable: 1`)
			err := s.evict(pods[0], metav1.DeleteOptions{})
			assert.Equal(t, 500, code(err))
			assert.ErrorContains(t, err, "more than one PodDisruptionBudget")
		})
		t.Run("an eviction takes its place even if the delete fails", func(t *testing.T) {
			pods, budget := s.createSet(t, "taken", 0), s.createBudget(t, "taken", `maxUnavailable: 1`)
			s.awaitBudget(t, budget, "3/2 of 3, 1, 0")
			assert.Equal(t, 409, code(s.evict(pods[0], *metav1.NewPreconditionDeleteOptions("another"))))
			assert.Equal(t, 429, code(s.evict(pods[1], metav1.DeleteOptions{})))
			s.awaitBudget(t, budget, "2/2 of 3, 0, 1")

			require.NoError(t, s.client.Status().Patch(s.ctx, budget, client.RawPatch(types.MergePatchType, toJSON(t, `status: {disruptedPods: null}`))))
			s.awaitBudget(t, budget, "3/2 of 3, 1, 0")
			require.NoError(t, s.evict(pods[1], metav1.DeleteOptions{}))
			s.awaitBudget(t, budget, "2/2 of 3, 0, 0")
		})
	})
}
