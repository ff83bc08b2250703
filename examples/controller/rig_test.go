package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const (
	replicas = 3
	patience = time.Minute
	tick     = 10 * time.Millisecond

	baseTemplate = `{spec: {containers: [{name: app, image: "app:v1", resources: {requests: {cpu: 10m}},
  env: [{name: MODE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['mode']"}}}]}]}}`
)

func TestMain(m *testing.M) {
	// Setting it is not safe beside a running manager.
	log.SetLogger(logr.Discard())
	m.Run()
}

// A rig is the controller in a real manager, on a fake cluster that has one finished set.
type rig struct {
	*testing.T
	ctx      context.Context
	cluster  *fake.Cluster
	set      *api.PodSet
	registry *prometheus.Registry
}

func newRig(t *testing.T) *rig {
	scheme := runtime.NewScheme()
	api.AddToScheme(scheme)
	require.NoError(t, clientscheme.AddToScheme(scheme))
	ctx, stop := context.WithCancel(context.Background())
	r := &rig{T: t, ctx: ctx, registry: prometheus.NewRegistry(), cluster: fake.New(t, fake.Options{
		RunKubelet: true, Scheme: scheme, Kinds: []fake.Kind{{GroupVersionKind: api.Kind(), Status: true}},
		Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{"app:typo": {Unpullable: true}}},
	})}
	served := make(chan error)
	go func() {
		served <- serve(ctx, r.cluster.Config(), options{name: "podset" + rand.String(8), metricsAddress: "0", registry: r.registry})
	}()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-served)
	})
	r.set = &api.PodSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       api.Spec{Replicas: replicas, Template: runtime.RawExtension{Raw: r.json(baseTemplate)}},
	}
	require.NoError(t, r.cluster.Client().Create(ctx, r.set))
	r.waitFor("Done")
	r.cluster.TakeRequests()
	return r
}

func (r *rig) json(text string) []byte {
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(r, err)
	return data
}

// edit sets paths under spec to values in YAML, in one write.
func (r *rig) edit(values map[string]string) {
	var patch []map[string]any
	for path, value := range values {
		patch = append(patch, map[string]any{"op": "add", "path": "/spec/" + path, "value": json.RawMessage(r.json(value))})
	}
	data, err := json.Marshal(patch)
	require.NoError(r, err)
	require.NoError(r, r.cluster.Client().Patch(r.ctx, r.set, client.RawPatch(types.JSONPatchType, data)))
}

// waitFor returns the set's condition once it has the reason.
func (r *rig) waitFor(reason string) (condition metav1.Condition) {
	r.Helper()
	require.EventuallyWithT(r, func(t *assert.CollectT) {
		set := &api.PodSet{}
		assert.NoError(t, r.cluster.Client().Get(r.ctx, client.ObjectKeyFromObject(r.set), set))
		c := meta.FindStatusCondition(set.Status.Conditions, api.Updated)
		if assert.True(t, c != nil && c.ObservedGeneration == set.Generation && c.Reason == reason, "%+v", set.Status) {
			r.set, condition = set, *c
		}
	}, patience, tick)
	return condition
}

func (r *rig) pods() []corev1.Pod {
	var list corev1.PodList
	require.NoError(r, r.cluster.Client().List(r.ctx, &list))
	return list.Items
}

func (r *rig) waitForReplacement(old *corev1.Pod) {
	r.Helper()
	require.Eventually(r, func() bool {
		return slices.ContainsFunc(r.pods(), func(pod corev1.Pod) bool {
			return pod.Name == old.Name && pod.UID != old.UID && !inplace.Unavailable(&pod)
		})
	}, patience, tick)
}

// failPatches fails those that contain text, until allow is called.
func (r *rig) failPatches(resource, text string) (allow func()) {
	return r.cluster.Intercept(func(request fake.Request) error {
		if request.Verb == "patch" && request.Resource == resource && strings.Contains(string(request.Body), text) {
			return apierrors.NewServiceUnavailable("not now")
		}
		return nil
	})
}

// watchAvailability returns a function that gives the fewest pods that were available at once.
func (r *rig) watchAvailability() func() int {
	before, err := r.cluster.Clientset().CoreV1().Pods("").List(r.ctx, metav1.ListOptions{})
	require.NoError(r, err)
	watcher, err := r.cluster.Clientset().CoreV1().Pods("").Watch(r.ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion})
	require.NoError(r, err)
	up := sets.New[string]()
	for i := range before.Items {
		up.Insert(before.Items[i].Name)
	}
	fewest := make(chan int, 1)
	go func() {
		low := up.Len()
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok || pod.Name == "end" {
				break
			}
			if up.Delete(pod.Name); event.Type != watch.Deleted && !inplace.Unavailable(pod) {
				up.Insert(pod.Name)
			}
			low = min(low, up.Len())
		}
		fewest <- low
	}()
	return func() int {
		defer watcher.Stop()
		// Once this pod shows, the watch has delivered all that came before.
		end := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "end"}, Spec: before.Items[0].Spec}
		require.NoError(r, r.cluster.Client().Create(r.ctx, end))
		return <-fewest
	}
}

// deletes counts the requests to delete one of the set's pods.
func (r *rig) deletes() (n int) {
	for _, request := range r.cluster.TakeRequests() {
		if request.Verb == "delete" && !request.Kubelet && len(request.Name) == len("web-0") {
			assert.Equal(r, "pods", request.Resource)
			assert.Contains(r, string(request.Body), `"uid"`)
			n++
		}
	}
	return n
}

func (r *rig) waitForEvents(reason string, want int) {
	r.Helper()
	require.EventuallyWithT(r, func(t *assert.CollectT) {
		var list eventsv1.EventList
		assert.NoError(t, r.cluster.Client().List(r.ctx, &list))
		assert.Len(t, slices.DeleteFunc(list.Items, func(e eventsv1.Event) bool { return e.Reason != reason }), want)
	}, patience, tick)
}

// metric returns a counter's value, or a histogram's count, for one reason.
func (r *rig) metric(name, reason string) (sum int) {
	families, err := r.registry.Gather()
	require.NoError(r, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); family.GetName() == name && labels[len(labels)-1].GetValue() == reason {
				sum += int(m.GetCounter().GetValue()) + int(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}
