package workload_test

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

// A cache writes to the server, and reads from the last snapshot.
type cache struct {
	client.Client
	snapshot client.Reader
	// pods, if set, is an older snapshot for pods alone.
	pods client.Reader
}

func (c *cache) readerFor(object runtime.Object) client.Reader {
	switch object.(type) {
	case *corev1.Pod, *corev1.PodList:
		return cmp.Or(c.pods, c.snapshot)
	}
	return c.snapshot
}

func (c *cache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return c.readerFor(object).Get(ctx, key, object, options...)
}

func (c *cache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.readerFor(list).List(ctx, list, options...)
}

// A rig is one set on a fake cluster. Each of its rounds takes a second.
type rig struct {
	*stepped.Cluster
	t        *testing.T
	cache    *cache
	roller   *workload.Roller
	set      client.Object
	template *corev1.PodTemplateSpec
	options  workload.Options
	result   workload.Result
	// errs has what the roller has returned. Unless mayFail is set, an error fails the test.
	errs    []error
	mayFail bool
	// kubelets are those that work, of the cluster's nodes.
	kubelets []*fake.Kubelet
	// stops has "pod" for each container that stopped for an update, with a mark if it was ready or deleted.
	stops []string
	// fewest is the lowest number of pods that were available at once.
	fewest int
}

type edit = func(*corev1.PodTemplateSpec)

func image(name string) edit {
	return func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = name }
}

func cpu(amount string) edit {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func annotation(key string) edit {
	return func(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{key: "2"} }
}

func restartedAt(t *corev1.PodTemplateSpec) { annotation("kubectl.kubernetes.io/restartedAt")(t) }

// newRig returns a StatefulSet of three pods that all serve.
func newRig(t *testing.T, edits ...edit) *rig {
	set := newStatefulSet(3)
	r := emptyRig(t)
	r.start(set, &set.Spec.Template, edits...)
	return r
}

func emptyRig(t *testing.T) *rig { return rigOn(t, fake.Options{}) }

func rigOn(t *testing.T, options fake.Options) *rig {
	options.Kinds, options.Kubelet.ResizeTime, options.Kubelet.Images = workloadtest.Kinds(), 2*time.Second, badImages()
	r := &rig{t: t, Cluster: stepped.New(t, options)}
	r.cache, r.kubelets = &cache{Client: r.Client()}, []*fake.Kubelet{r.Kubelet()}
	r.restart()
	return r
}

func badImages() map[string]fake.Image {
	return map[string]fake.Image{"db:typo": {Unpullable: true}, "db:crash": {Crashes: true, NeverReady: true}, "db:deaf": {NeverReady: true}}
}

// rigOf is newRig for any number of pods, under a podManagementPolicy.
func rigOf(t *testing.T, replicas int32, policy appsv1.PodManagementPolicyType) *rig {
	set, r := newStatefulSet(replicas), emptyRig(t)
	set.Spec.PodManagementPolicy = policy
	r.start(set, &set.Spec.Template)
	return r
}

func newDaemonSet() *appsv1.DaemonSet {
	spec := newStatefulSet(1).Spec
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}, Spec: appsv1.DaemonSetSpec{
		Selector: spec.Selector, Template: spec.Template, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
	}}
}

// daemonRig returns a DaemonSet whose pods all serve.
func daemonRig(t *testing.T, nodes int) *rig {
	set, r := newDaemonSet(), emptyRig(t)
	r.addNodes(nodes - 1)
	r.start(set, &set.Spec.Template)
	return r
}

func (r *rig) addNodes(n int) {
	for range n {
		kubelet, err := fake.NewKubelet(r.Ctx, r.Config(), fake.KubeletOptions{
			NodeName: fmt.Sprintf("node-%02d", len(r.kubelets)), Version: "1.34", Clock: r.Clock, Images: badImages(),
		})
		require.NoError(r.t, err)
		r.kubelets = append(r.kubelets, kubelet)
	}
}

// pass is [stepped.Cluster.Pass] for every node.
func (r *rig) pass(d time.Duration) {
	for _, step := range []time.Duration{0, d} {
		r.Clock.Step(step)
		for _, kubelet := range r.kubelets {
			require.NoError(r.t, kubelet.Settle(r.Ctx))
		}
	}
}

func (r *rig) start(set client.Object, template *corev1.PodTemplateSpec, edits ...edit) {
	r.set, r.template = set, template
	for _, e := range append([]edit{cpu("10m")}, edits...) {
		e(template)
	}
	require.NoError(r.t, r.Client().Create(r.Ctx, set))
	r.until(inplace.Done, "")
	r.stops, r.fewest = nil, r.result.Available
}

func (r *rig) restart() {
	r.roller = workload.NewRoller(r.cache, r.Client(), inplace.Options{Cluster: r.Capabilities(), Clock: r.Clock})
}

func (r *rig) stateful() *appsv1.StatefulSet { return r.set.(*appsv1.StatefulSet) }

// edit also stores what the test has changed in the set itself.
func (r *rig) edit(edits ...edit) {
	for _, e := range edits {
		e(r.template)
	}
	r.set.SetResourceVersion("")
	live := r.set.DeepCopyObject().(client.Object)
	require.NoError(r.t, r.Client().Get(r.Ctx, client.ObjectKeyFromObject(live), live))
	r.set.SetResourceVersion(live.GetResourceVersion())
	require.NoError(r.t, r.Client().Update(r.Ctx, r.set))
}

func (r *rig) sync() {
	if err := workloadtest.Sync(r.Ctx, r.Client(), r.set); err != nil {
		require.ErrorContains(r.t, err, "lacks the claim")
	}
	r.catchUp()
}

func (r *rig) catchUp() {
	var err error
	r.cache.snapshot, err = r.Snapshot()
	require.NoError(r.t, err)
}

// reconcile leaves the cache as it is.
func (r *rig) reconcile() {
	var err error
	r.result, err = r.roller.Reconcile(r.Ctx, r.set, r.options)
	if err != nil {
		require.True(r.t, r.mayFail, err.Error())
		r.errs = append(r.errs, err)
	}
	available := 0
	for _, pod := range r.Pods() {
		if !inplace.Unavailable(pod) {
			available++
		}
	}
	r.fewest = min(r.fewest, available)
	r.pass(time.Second)
	for _, e := range r.takeEvents() {
		switch {
		case e.Started || e.Cause == fake.CauseCrash || e.Cause == fake.CauseCompletion:
		case e.Cause == fake.CauseTermination:
			r.stops = append(r.stops, e.Pod.Name+" deleted")
		case e.PodReady:
			r.stops = append(r.stops, e.Pod.Name+" ready")
		default:
			r.stops = append(r.stops, e.Pod.Name)
		}
	}
}

func (r *rig) takeEvents() (events []fake.Event) {
	for _, kubelet := range r.kubelets {
		events = append(events, kubelet.TakeEvents()...)
	}
	return events
}

func (r *rig) rounds(n int) {
	for range n {
		r.sync()
		r.reconcile()
	}
}

func (r *rig) until(phase inplace.Phase, reason inplace.Reason) {
	r.t.Helper()
	for range 120 {
		if r.rounds(1); r.result.Phase == phase && r.result.Reason == reason {
			return
		}
	}
	require.FailNow(r.t, fmt.Sprintf("waiting for %s (%s): %v", phase, reason, r.result))
}

func (r *rig) key(pod string) client.ObjectKey {
	return client.ObjectKey{Namespace: "default", Name: pod}
}

func (r *rig) pod(name string) *corev1.Pod { return r.Pod(r.key(name)) }

// images has what each pod's spec asks for, by name.
func (r *rig) images() (images []string) {
	for _, pod := range r.Pods() {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}

// ready names the pods that are Ready.
func (r *rig) ready() (names []string) {
	for _, pod := range r.Pods() {
		if isReady(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && condition.IsTrue(pod, corev1.PodReady)
}

func (r *rig) patch(object client.Object, patch string) {
	require.NoError(r.t, r.Client().Patch(r.Ctx, object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// orphan deletes the set as kubectl delete --cascade=orphan does.
func (r *rig) orphan() {
	var revisions appsv1.ControllerRevisionList
	require.NoError(r.t, r.Client().List(r.Ctx, &revisions))
	for i := range revisions.Items {
		r.patch(&revisions.Items[i], `{"metadata":{"ownerReferences":null}}`)
	}
	for _, pod := range r.Pods() {
		r.patch(pod, `{"metadata":{"ownerReferences":null}}`)
	}
	require.NoError(r.t, r.Client().Delete(r.Ctx, r.set))
}

// remake makes a StatefulSet anew over its pods.
func (r *rig) remake(change func(*appsv1.StatefulSetSpec)) {
	r.orphan()
	r.pass(time.Second)
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}, Spec: *r.stateful().Spec.DeepCopy()}
	change(&set.Spec)
	require.NoError(r.t, r.Client().Create(r.Ctx, set))
	r.set, r.template = set, &set.Spec.Template
}

func addClaim(spec *appsv1.StatefulSetSpec) {
	spec.VolumeClaimTemplates = append(spec.VolumeClaimTemplates,
		corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("data", len(spec.VolumeClaimTemplates))}})
}

// guard puts all pods under a PodDisruptionBudget named quorum.
func (r *rig) guard(spec policyv1.PodDisruptionBudgetSpec) {
	spec.Selector = &metav1.LabelSelector{}
	require.NoError(r.t, r.Client().Create(r.Ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "quorum"}, Spec: spec}))
}

func atMost(unavailable int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MaxUnavailable: ptr.To(intstr.FromInt32(unavailable))}
}

func atLeast(available int32) policyv1.PodDisruptionBudgetSpec {
	return policyv1.PodDisruptionBudgetSpec{MinAvailable: ptr.To(intstr.FromInt32(available))}
}

func (r *rig) guardStatus() policyv1.PodDisruptionBudgetStatus {
	var budget policyv1.PodDisruptionBudget
	require.NoError(r.t, r.Client().Get(r.Ctx, client.ObjectKey{Namespace: "default", Name: "quorum"}, &budget))
	return budget.Status
}

// evict is someone else's eviction, such as a node drain's.
func (r *rig) evict(pod *corev1.Pod) error {
	return r.Client().SubResource("eviction").Create(r.Ctx, pod, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})
}

func (r *rig) allow(unavailable string) { r.options.MaxUnavailable = ptr.To(intstr.Parse(unavailable)) }
