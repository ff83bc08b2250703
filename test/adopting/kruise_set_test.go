package adopting_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A kruiseSite is a namespace of a cluster.
type kruiseSite struct {
	clientset kubernetes.Interface
	client    client.Client
	namespace string
	// nodes has one name for each pod, or none to leave that to the scheduler.
	nodes []string
	// content says which image a pod truly runs.
	content func(*corev1.Pod) string
}

// A kruiseSet is what Kruise's controllers share. It sees pods only through a watch, runs only for an
// event that passes the filter or a delay that it was told, and fails the test if too many pods are down.
type kruiseSet struct {
	*testing.T
	kruiseLoop
	site      kruiseSite
	ctx       context.Context
	api       corev1client.PodInterface
	events    watch.Interface
	glue      Interface
	warnings  *record.FakeRecorder
	revisions []*appsv1.ControllerRevision
	wanted    *appsv1.ControllerRevision
	// cache has the pods by name, and awaited the versions of our writes that it has yet to show.
	cache   map[string]*corev1.Pod
	awaited map[string]string
	// closings counts how often the gates have closed, and uids the pods that there have been.
	closings int
	uids     map[types.UID]bool
	// started says that every pod has been Ready.
	started bool

	// These are the workload's status.
	updated    int
	conditions []appsv1.DaemonSetCondition
}

const kruiseReplicas = 3

func newKruiseSet(t *testing.T, site kruiseSite, loop kruiseLoop) *kruiseSet {
	server, err := site.clientset.Discovery().ServerVersion()
	require.NoError(t, err)
	s := &kruiseSet{
		T: t, kruiseLoop: loop, site: site, ctx: cluster.Context(t), api: site.clientset.CoreV1().Pods(site.namespace),
		cache: map[string]*corev1.Pod{}, awaited: map[string]string{}, uids: map[types.UID]bool{},
		glue: newGlue(site.client, server), warnings: record.NewFakeRecorder(100),
	}
	s.events, err = s.api.Watch(s.ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	t.Cleanup(s.events.Stop)
	// Any kind will do for an owner, as long as the garbage collector finds it.
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: site.namespace, Name: "web"}}
	require.NoError(t, site.client.Create(s.ctx, owner))
	spec := s.aim(cluster.Image("v1"), "10m")
	for i := range kruiseReplicas {
		if len(site.nodes) > 0 {
			spec.NodeName = site.nodes[i]
		}
		_, err := s.api.Create(s.ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("web-", i), Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: s.wanted.Name},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	s.runUntil(s.rolledOut)
	s.started = true
	return s
}

// aim makes a revision the wanted one, and adds it if it is new.
func (s *kruiseSet) aim(image, cpu string) corev1.PodSpec {
	spec := corev1.PodSpec{
		ReadinessGates: []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}},
		Containers: []corev1.Container{{
			Name: "app", Image: image, Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}},
		}},
	}
	data, err := json.Marshal(spec)
	require.NoError(s, err)
	data = fmt.Appendf(nil, `{"spec":{"template":{"$patch":"replace","spec":%s}}}`, data)
	i := slices.IndexFunc(s.revisions, func(r *appsv1.ControllerRevision) bool { return slices.Equal(r.Data.Raw, data) })
	if i < 0 {
		i = len(s.revisions)
		s.revisions = append(s.revisions, &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-r", i)}, Data: runtime.RawExtension{Raw: data},
		})
	}
	s.wanted, s.updated = s.revisions[i], 0
	return spec
}

func (s *kruiseSet) runUntil(done func() bool) {
	s.Helper()
	giveUp, again := time.After(time.Minute), time.After(0)
	for !done() {
		select {
		case <-giveUp:
			require.FailNow(s, "the rollout is stuck", "%+v", s.pods())
		case <-again:
		case event := <-s.events.ResultChan():
			require.IsType(s, &corev1.Pod{}, event.Object, "%v", event)
			if !s.observe(event.Object.(*corev1.Pod)) {
				continue
			}
		}
		if delay := s.reconcile(); delay > 0 {
			again = time.After(delay)
		}
	}
}

// observe reports whether the event passes the filter. The watch shows every state that the pods have had together.
func (s *kruiseSet) observe(pod *corev1.Pod) bool {
	old := s.cache[pod.Name]
	s.cache[pod.Name], s.uids[pod.UID] = pod, true
	if s.awaited[pod.Name] == pod.ResourceVersion {
		delete(s.awaited, pod.Name)
	}
	if s.started {
		require.LessOrEqual(s, kruiseReplicas-s.count(rig.IsReady), s.maxUnavailable, "too many pods are down")
	}
	if old == nil {
		return true
	}
	if condition.IsTrue(old, inplace.DefaultGate) && !condition.IsTrue(pod, inplace.DefaultGate) {
		s.closings++
	}
	return !maps.Equal(old.Labels, pod.Labels) || rig.IsReady(old) != rig.IsReady(pod) || !ignorePodUpdateEvent(old, pod)
}

func (s *kruiseSet) pods() []*corev1.Pod {
	return slices.SortedFunc(maps.Values(s.cache), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
}

func (s *kruiseSet) count(holds func(*corev1.Pod) bool) int {
	return len(slices.DeleteFunc(s.pods(), func(pod *corev1.Pod) bool { return !holds(pod) }))
}

func (s *kruiseSet) hasLabel(pod *corev1.Pod) bool {
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == s.wanted.Name
}

func (s *kruiseSet) rolledOut() bool {
	return s.updated == kruiseReplicas && s.count(s.isAvailable) == kruiseReplicas && len(s.conditions) == 0
}

func (s *kruiseSet) reconcile() (delay time.Duration) {
	if len(s.awaited) > 0 {
		return 0
	}
	wakeIn := func(d time.Duration) {
		if d > 0 && (delay == 0 || d < delay) {
			delay = d
		}
	}
	pods, opts := s.pods(), &UpdateOptions{GracePeriodSeconds: s.graceSeconds, Revisions: s.revisions, Recorder: s.warnings}
	if s.hasLifecycle {
		opts.AdditionalFuncs = append(opts.AdditionalFuncs, func(pod *corev1.Pod) { pod.Labels[lifecycleLabel] = "Updating" })
	}
	for _, pod := range pods {
		result := s.glue.Refresh(pod, opts)
		require.NoError(s, result.RefreshErr, "Kruise would go no further")
		if wakeIn(result.DelayDuration); pod.Labels[lifecycleLabel] == "Updating" && DefaultCheckInPlaceUpdateCompleted(pod) == nil {
			s.markNormal(pod)
		}
	}
	if len(s.awaited) == 0 && len(pods) == kruiseReplicas {
		for _, pod := range s.choose(s, pods) {
			wakeIn(s.update(pod, opts))
		}
	}
	s.updated = s.count(func(pod *corev1.Pod) bool { return s.hasLabel(pod) && !kruise.Updating(pod) })
	if conditions := kruise.WithStall(s.conditions, pods); !kruise.SameStall(s.conditions, conditions) {
		s.conditions = conditions
	}
	return delay
}

// markNormal is where a lifecycle hook would run, so the pod has to have all of its revision.
func (s *kruiseSet) markNormal(pod *corev1.Pod) {
	if s.hasLabel(pod) {
		assert.Contains(s, string(s.wanted.Data.Raw), `"`+pod.Status.ContainerStatuses[0].Image+`"`, "complete too early")
	}
	answer, err := s.api.Patch(s.ctx, pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"Normal"}}}`, lifecycleLabel), metav1.PatchOptions{})
	require.NoError(s, err)
	s.awaited[pod.Name] = answer.ResourceVersion
}

func (s *kruiseSet) update(pod *corev1.Pod, opts *UpdateOptions) time.Duration {
	from := s.revisions[slices.IndexFunc(s.revisions, func(r *appsv1.ControllerRevision) bool {
		return r.Name == pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	})]
	require.True(s, s.glue.CanUpdateInPlace(from, s.wanted, opts))
	result := s.glue.Update(pod, from, s.wanted, opts)
	if apierrors.IsConflict(result.UpdateErr) {
		return 100 * time.Millisecond
	}
	require.NoError(s, result.UpdateErr)
	require.True(s, result.InPlaceUpdate)
	s.awaited[pod.Name] = result.NewResourceVersion
	return result.DelayDuration
}

// runs returns each pod's content, restart count and size, and checks that no pod has been replaced.
func (s *kruiseSet) runs() (all []string) {
	for _, pod := range s.pods() {
		status := pod.Status.ContainerStatuses[0]
		got := fmt.Sprintf("%s×%d", s.site.content(pod), status.RestartCount)
		if status.Resources != nil {
			got += " " + status.Resources.Requests.Cpu().String()
		}
		all = append(all, got)
	}
	assert.Len(s, s.uids, kruiseReplicas)
	return all
}
