package fake_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/fake"
)

// Widget is a custom kind that owns a pod and a claim.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              widgetState `json:"spec"`
	Status            widgetState `json:"status"`
}

type widgetState struct {
	Image string `json:"image"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	return &Widget{w.TypeMeta, *w.DeepCopy(), w.Spec, w.Status}
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*Widget))
	}
	return out
}

func withWidgets(t *testing.T) fake.Options {
	t.Helper()
	group, s := schema.GroupVersion{Group: "example.test", Version: "v1"}, runtime.NewScheme()
	require.NoError(t, scheme.AddToScheme(s))
	s.AddKnownTypes(group, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(s, group)
	return fake.Options{Scheme: s, Kinds: []fake.Kind{{GroupVersionKind: group.WithKind("Widget"), Status: true}}}
}

func newWidget() *Widget {
	return &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "w"}, Spec: widgetState{"example.test/app:v1"}}
}

func reconcileWidget(mgr ctrl.Manager) reconcile.Func {
	c := mgr.GetClient()
	events := mgr.GetEventRecorderFor("widgets")
	return func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		widget, classes := &Widget{}, &storagev1.StorageClassList{}
		if err := c.Get(ctx, request.NamespacedName, widget); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		if err := c.List(ctx, classes); err != nil {
			return ctrl.Result{}, err
		}
		meta := metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &classes.Items[0].Name}}
		if err := client.IgnoreAlreadyExists(c.Create(ctx, claim)); err != nil {
			return ctrl.Result{}, err
		}
		pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}}
		_, err := controllerutil.CreateOrPatch(ctx, c, pod, func() error {
			pod.Spec.Containers[0].Image = widget.Spec.Image
			return controllerutil.SetControllerReference(widget, pod, c.Scheme())
		})
		if err != nil || len(pod.Status.ContainerStatuses) == 0 || widget.Status.Image == pod.Status.ContainerStatuses[0].Image {
			return ctrl.Result{}, err
		}
		widget.Status.Image = pod.Status.ContainerStatuses[0].Image
		events.Event(widget, corev1.EventTypeNormal, "Running", widget.Status.Image)
		return ctrl.Result{}, c.Status().Update(ctx, widget)
	}
}

func TestAManagerRunsItsOwnKindBesidePods(t *testing.T) {
	ctrl.SetLogger(logr.Discard())
	opts := withWidgets(t)
	opts.RunKubelet = true
	w := newWorld(t, opts)
	c := w.Client()
	mgr, err := ctrl.NewManager(w.Config(), ctrl.Options{
		Scheme: opts.Scheme, Metrics: metrics.Options{BindAddress: "0"},
		LeaderElection: true, LeaderElectionID: "widgets", LeaderElectionNamespace: "default",
	})
	require.NoError(t, err)
	// Controller names must be unique in a process, also when the test is repeated.
	name := fmt.Sprintf("widgets_%p", w)
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).Named(name).For(&Widget{}).Owns(&corev1.Pod{}).Complete(reconcileWidget(mgr)))
	ctx, cancel := context.WithCancel(w.ctx)
	done := make(chan error)
	go func() { done <- mgr.Start(ctx) }()
	defer func() {
		cancel()
		assert.NoError(t, <-done)
	}()

	widget := newWidget()
	require.NoError(t, c.Create(ctx, &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}}))
	require.NoError(t, c.Create(ctx, widget))
	key := client.ObjectKeyFromObject(widget)
	for _, image := range []string{"example.test/app:v1", "example.test/app:v2"} {
		require.NoError(t, c.Patch(ctx, widget, client.RawPatch(types.MergePatchType, w.toJSON(`spec: {image: "`+image+`"}`))))
		eventually(t, func() bool { return c.Get(ctx, key, widget) == nil && widget.Status.Image == image })
	}

	assert.Equal(t, "example.test/app:v2", w.pod("w").truth("app").Image)
	claim, events := &corev1.PersistentVolumeClaim{}, &corev1.EventList{}
	require.NoError(t, c.Get(ctx, key, claim))
	assert.Equal(t, "fast Pending", *claim.Spec.StorageClassName+" "+string(claim.Status.Phase))
	eventually(t, func() bool {
		return c.List(ctx, events) == nil && slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Message == "example.test/app:v2" })
	})
}

func TestACustomKindFollowsTheRulesOfCustomResources(t *testing.T) {
	w := newWorld(t, withWidgets(t))
	c, widget := w.Client(), newWidget()
	look := func() string { return fmt.Sprint(widget.Generation, " ", widget.Spec.Image, " ", widget.Status.Image) }
	require.NoError(t, c.Create(w.ctx, widget))

	widget.Spec.Image, widget.Status.Image = "ignored", "a"
	require.NoError(t, c.Status().Update(w.ctx, widget))
	assert.Equal(t, "1 example.test/app:v1 a", look())
	widget.Spec.Image, widget.Status.Image = "b", "ignored"
	require.NoError(t, c.Update(w.ctx, widget))
	assert.Equal(t, "2 b a", look())

	assert.True(t, apierrors.IsUnsupportedMediaType(c.Patch(w.ctx, widget, client.RawPatch(types.StrategicMergePatchType, []byte(`{}`)))))
	widget.ResourceVersion = ""
	assert.ErrorContains(t, c.Update(w.ctx, widget), "must be specified for an update")
}
