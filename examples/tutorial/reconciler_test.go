package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// A world is a cluster that has web.yaml, and the controller.
type world struct {
	*testing.T
	ctx     context.Context
	clock   *clocktesting.FakeClock
	cluster *fake.Cluster
	r       *reconciler
	set     *corev1.PodTemplate
}

func podTemplates() []fake.Kind {
	return []fake.Kind{{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("PodTemplate")}}
}

func createSet(t *testing.T, c client.Client, namespace string) *corev1.PodTemplate {
	text, err := os.ReadFile("web.yaml")
	require.NoError(t, err)
	set := &corev1.PodTemplate{}
	require.NoError(t, yaml.UnmarshalStrict(text, set))
	set.Namespace = namespace
	require.NoError(t, c.Create(context.Background(), set))
	return set
}

func start(t *testing.T) *world {
	clock := clocktesting.NewFakeClock(time.Now())
	cluster := fake.New(t, fake.Options{Kinds: podTemplates(), Clock: clock})
	c := cluster.Client()
	capabilities, err := inplace.Discover(context.Background(), cluster.Clientset().Discovery())
	require.NoError(t, err)
	r := newReconciler(c, c, inplace.Options{Cluster: capabilities, Clock: clock})

	w := &world{t, context.Background(), clock, cluster, r, createSet(t, c, "default")}
	for range 3 {
		w.pass()
	}
	require.Equal(t, []string{"nginx:1.27", "nginx:1.27", "nginx:1.27"}, serving(cluster))
	cluster.Kubelet().TakeEvents()
	return w
}

// pass gives the controller a turn, then the kubelet, and lets a second go by.
func (w *world) pass() {
	_, err := w.r.Reconcile(w.ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w.set)})
	require.NoError(w, err)
	require.NoError(w, w.cluster.Kubelet().Settle(w.ctx))
	w.clock.Step(time.Second)
}

// rollOut changes the template, and checks the budget after every pass.
func (w *world) rollOut(change func(*corev1.Container)) {
	change(&w.set.Template.Spec.Containers[0])
	require.NoError(w, w.cluster.Client().Update(w.ctx, w.set))
	for range 30 {
		w.pass()
		require.GreaterOrEqual(w, len(serving(w.cluster)), 2, "too few pods serve")
	}
}

func (w *world) uids() (uids []types.UID) {
	var pods corev1.PodList
	require.NoError(w, w.cluster.Client().List(w.ctx, &pods))
	for _, pod := range pods.Items {
		uids = append(uids, pod.UID)
	}
	return uids
}

// serving returns the image that truly runs in each Ready pod.
func serving(cluster *fake.Cluster) (images []string) {
	var pods corev1.PodList
	if cluster.Client().List(context.Background(), &pods) != nil {
		return nil
	}
	for _, pod := range pods.Items {
		truth, _ := cluster.Kubelet().Container(client.ObjectKeyFromObject(&pod), "app")
		if truth.Running && !truth.Stopping && condition.IsTrue(&pod, corev1.PodReady) {
			images = append(images, truth.Image)
		}
	}
	return images
}

func TestANewImageKeepsThePods(t *testing.T) {
	w := start(t)
	before := w.uids()
	w.rollOut(func(app *corev1.Container) { app.Image = "nginx:1.28" })

	assert.Equal(t, []string{"nginx:1.28", "nginx:1.28", "nginx:1.28"}, serving(w.cluster))
	assert.Equal(t, before, w.uids())
	events := w.cluster.Kubelet().TakeEvents()
	assert.Len(t, events, 6, "each pod has one stop and one start")
	for _, event := range events {
		assert.False(t, event.PodReady, "%s restarted while it served", event.Pod)
	}
}

func TestAResizeRestartsNothing(t *testing.T) {
	w := start(t)
	before := w.uids()
	w.rollOut(func(app *corev1.Container) { app.Resources.Limits[corev1.ResourceCPU] = resource.MustParse("300m") })

	assert.Equal(t, before, w.uids())
	var pods corev1.PodList
	require.NoError(t, w.cluster.Client().List(w.ctx, &pods))
	for _, pod := range pods.Items {
		status := pod.Status.ContainerStatuses[0]
		assert.Equal(t, "300m", status.Resources.Limits.Cpu().String())
		assert.Zero(t, status.RestartCount)
	}
}

func TestNewArgumentsReplaceThePods(t *testing.T) {
	w := start(t)
	before := w.uids()
	w.rollOut(func(app *corev1.Container) { app.Args = []string{"-v"} })

	assert.Len(t, serving(w.cluster), 3)
	for _, uid := range w.uids() {
		assert.NotContains(t, before, uid)
	}
}

func TestABadImageCostsOnePodUntilItIsRolledBack(t *testing.T) {
	w := start(t)
	require.NoError(t, w.cluster.Kubelet().SetImage("nginx:typo", fake.Image{Unpullable: true}))
	w.rollOut(func(app *corev1.Container) { app.Image = "nginx:typo" })
	assert.Equal(t, []string{"nginx:1.27", "nginx:1.27"}, serving(w.cluster))

	w.clock.Step(5 * time.Minute) // The kubelet's longest back-off.
	w.rollOut(func(app *corev1.Container) { app.Image = "nginx:1.27" })
	assert.Equal(t, []string{"nginx:1.27", "nginx:1.27", "nginx:1.27"}, serving(w.cluster))
}

func TestSomeoneElsesPodIsLeftAlone(t *testing.T) {
	w := start(t)
	c, pod := w.cluster.Client(), &corev1.Pod{}
	require.NoError(t, c.Get(w.ctx, client.ObjectKey{Namespace: "default", Name: "web-0"}, pod))
	pod.OwnerReferences = nil
	require.NoError(t, c.Update(w.ctx, pod))
	w.set.Template.Spec.Containers[0].Args = []string{"-v"}
	require.NoError(t, c.Update(w.ctx, w.set))
	before := w.uids()

	result, err := w.r.Reconcile(w.ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w.set)})
	require.ErrorContains(t, err, "web-0 belongs to someone else")
	assert.Zero(t, result)
	require.NoError(t, w.cluster.Kubelet().Settle(w.ctx))
	assert.Equal(t, before, w.uids())
}

func TestAManagerRollsOutByItself(t *testing.T) {
	cluster := fake.New(t, fake.Options{Kinds: podTemplates(), RunKubelet: true})
	// The namespace names the controller, which must be unique in a process.
	namespace := fmt.Sprintf("test%p", cluster)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- serve(ctx, cluster.Config(), namespace) }()
	defer func() {
		cancel()
		assert.NoError(t, <-done)
	}()

	set := createSet(t, cluster.Client(), namespace)
	for _, image := range []string{"nginx:1.27", "nginx:1.28"} {
		set.Template.Spec.Containers[0].Image = image
		require.NoError(t, cluster.Client().Update(ctx, set))
		require.Eventually(t, func() bool {
			return slices.Equal(serving(cluster), []string{image, image, image})
		}, time.Minute, 50*time.Millisecond)
	}
}

func TestTheClusterHasToBeNamed(t *testing.T) {
	assert.ErrorContains(t, run(context.Background(), []string{"--namespace", "tutorial"}), "give --kubeconfig")
}
