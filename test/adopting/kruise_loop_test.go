package adopting_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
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

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const lifecycleLabel = "lifecycle.apps.kruise.io/state"

// A cloneSet is a controller that works as Kruise's do. It sees pods only through a watch, runs only
// for an event that passes the filter or a delay that it was told, and goes by labels alone.
type cloneSet struct {
	*testing.T
	ctx       context.Context
	api       corev1client.PodInterface
	events    watch.Interface
	glue      *realControl
	revisions []*appsv1.ControllerRevision
	wanted    *appsv1.ControllerRevision
	// cache has the pods by name, and awaited the versions of our writes that it has yet to show.
	cache   map[string]*corev1.Pod
	awaited map[string]string
	// closings counts how often the gates have closed, and uids the pods that there have been.
	closings int
	uids     map[types.UID]bool
}

const (
	cloneSetReplicas = 3
	cloneSetMaxDown  = 2
)

func newCloneSet(t *testing.T, clientset kubernetes.Interface, namespace string) *cloneSet {
	server, err := clientset.Discovery().ServerVersion()
	require.NoError(t, err)
	s := &cloneSet{
		T: t, ctx: cluster.Context(t), api: clientset.CoreV1().Pods(namespace),
		cache: map[string]*corev1.Pod{}, awaited: map[string]string{}, uids: map[types.UID]bool{},
		glue: &realControl{control: kruise.NewControl(podadapter.NewTyped(clientset.CoreV1()), kruise.Options{Server: server, VerticalScaling: true})},
	}
	s.events, err = s.api.Watch(s.ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	t.Cleanup(s.events.Stop)
	spec := s.aim(cluster.Image("v1"), "10m")
	for i := range cloneSetReplicas {
		_, err := s.api.Create(s.ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint("web-", i), Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: s.wanted.Name, lifecycleLabel: "Normal"},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	s.runUntil(s.rolledOut)
	return s
}

// aim makes a revision the wanted one, and adds it if it is new.
func (s *cloneSet) aim(image, cpu string) corev1.PodSpec {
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
	s.wanted = s.revisions[i]
	return spec
}

func (s *cloneSet) runUntil(done func() bool) {
	s.Helper()
	giveUp, again := time.After(time.Minute), time.After(0)
	for !done() {
		select {
		case <-giveUp:
			require.FailNow(s, "the rollout is stuck", "%+v", slices.Collect(maps.Values(s.cache)))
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

// observe reports whether the event passes the filter.
func (s *cloneSet) observe(pod *corev1.Pod) bool {
	old := s.cache[pod.Name]
	s.cache[pod.Name], s.uids[pod.UID] = pod, true
	if s.awaited[pod.Name] == pod.ResourceVersion {
		delete(s.awaited, pod.Name)
	}
	if old == nil {
		return true
	}
	if condition.IsTrue(old, inplace.DefaultGate) && !condition.IsTrue(pod, inplace.DefaultGate) {
		s.closings++
	}
	return !maps.Equal(old.Labels, pod.Labels) || rig.IsReady(old) != rig.IsReady(pod) || !ignorePodUpdateEvent(old, pod)
}

func (s *cloneSet) isAvailable(pod *corev1.Pod) bool {
	return pod.Labels[lifecycleLabel] == "Normal" && rig.IsReady(pod) && condition.IsTrue(pod, inplace.DefaultGate)
}

func (s *cloneSet) isUpdated(pod *corev1.Pod) bool {
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == s.wanted.Name
}

func (s *cloneSet) count(holds func(*corev1.Pod) bool) int {
	return len(slices.DeleteFunc(slices.Collect(maps.Values(s.cache)), func(pod *corev1.Pod) bool { return !holds(pod) }))
}

func (s *cloneSet) rolledOut() bool {
	return s.count(s.isUpdated) == cloneSetReplicas && s.count(s.isAvailable) == cloneSetReplicas
}

func (s *cloneSet) reconcile() (delay time.Duration) {
	if len(s.awaited) > 0 {
		return 0
	}
	wakeIn := func(d time.Duration) {
		if d > 0 && (delay == 0 || d < delay) {
			delay = d
		}
	}
	opts := &UpdateOptions{Revisions: s.revisions, GracePeriodSeconds: 1, AdditionalFuncs: []func(*corev1.Pod){
		func(pod *corev1.Pod) { pod.Labels[lifecycleLabel] = "Updating" },
	}}
	for _, pod := range s.cache {
		result := s.glue.Refresh(pod, opts)
		require.NoError(s, result.RefreshErr)
		if wakeIn(result.DelayDuration); pod.Labels[lifecycleLabel] == "Updating" && DefaultCheckInPlaceUpdateCompleted(pod) == nil {
			s.markNormal(pod)
		}
	}
	down := cloneSetReplicas - s.count(s.isAvailable)
	for _, pod := range s.cache {
		if s.isUpdated(pod) || s.isAvailable(pod) && down >= cloneSetMaxDown || s.awaited[pod.Name] != "" {
			continue
		}
		if s.isAvailable(pod) {
			down++
		}
		wakeIn(s.update(pod, opts))
	}
	return delay
}

// markNormal is where a lifecycle hook would run, so the pod has to have all of its revision.
func (s *cloneSet) markNormal(pod *corev1.Pod) {
	if s.isUpdated(pod) {
		assert.Contains(s, string(s.wanted.Data.Raw), `"`+pod.Status.ContainerStatuses[0].Image+`"`, "complete too early")
	}
	answer, err := s.api.Patch(s.ctx, pod.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"Normal"}}}`, lifecycleLabel), metav1.PatchOptions{})
	require.NoError(s, err)
	s.awaited[pod.Name] = answer.ResourceVersion
}

func (s *cloneSet) update(pod *corev1.Pod, opts *UpdateOptions) time.Duration {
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

// expect checks each pod's content, restart count and size, and that no pod has been replaced.
func (s *cloneSet) expect(content func(*corev1.Pod) string, want string) {
	s.Helper()
	for _, pod := range s.cache {
		status := pod.Status.ContainerStatuses[0]
		got := fmt.Sprintf("%s×%d", content(pod), status.RestartCount)
		if status.Resources != nil {
			got += " " + status.Resources.Requests.Cpu().String()
		}
		assert.Equal(s, want, got, pod.Name)
	}
	assert.Len(s, s.uids, cloneSetReplicas)
}

func TestKruisesLoopFinishesEachRollout(t *testing.T) {
	t.Parallel()
	badTag := cluster.PullImage("missing")
	clusters := map[string]func(*testing.T) (*cloneSet, func(*corev1.Pod) string){
		"on the fake": func(t *testing.T) (*cloneSet, func(*corev1.Pod) string) {
			c := fake.New(t, fake.Options{RunKubelet: true, Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{badTag: {Unpullable: true}}}})
			return newCloneSet(t, c.Clientset(), "default"), func(pod *corev1.Pod) string {
				truth, _ := c.Kubelet().Container(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, "app")
				return truth.Image[len(cluster.Image("")):]
			}
		},
		"on a real node": func(t *testing.T) (*cloneSet, func(*corev1.Pod) string) {
			r := rig.New(t)
			if !r.HasResize(t) {
				t.Skip("the server has no pods/resize")
			}
			return newCloneSet(t, r.Clientset, r.Namespace), func(pod *corev1.Pod) string { return r.Content(pod, "app") }
		},
	}
	rollouts := map[string]struct {
		tag, cpu, want string
		closings       int
	}{
		"an image": {"v2", "10m", "v2×1 10m", 3},
		"a resize": {"v1", "20m", "v1×0 20m", 0},
		"both":     {"v2", "20m", "v2×1 20m", 3},
	}
	for where, start := range clusters {
		for name, tt := range rollouts {
			if where == "on a real node" && name != "both" {
				// Starting pods is what takes a small node its time, and this case has the other two in it.
				continue
			}
			t.Run(name+" "+where, func(t *testing.T) {
				t.Parallel()
				s, content := start(t)
				s.aim(cluster.Image(tt.tag), tt.cpu)
				s.runUntil(s.rolledOut)
				s.expect(content, tt.want)
				assert.Equal(t, tt.closings, s.closings)
			})
		}
		t.Run("a rollback from a bad tag "+where, func(t *testing.T) {
			t.Parallel()
			s, content := start(t)
			s.aim(badTag, "10m")
			s.runUntil(func() bool {
				return cloneSetMaxDown == s.count(func(pod *corev1.Pod) bool {
					status, err := kruise.Progress(pod, time.Now())
					return err == nil && status.Phase == inplace.Stalled
				})
			})
			s.aim(cluster.Image("v1"), "10m")
			s.runUntil(s.rolledOut)
			var restarts []int32
			for _, pod := range s.cache {
				assert.Equal(t, "v1", content(pod))
				restarts = append(restarts, pod.Status.ContainerStatuses[0].RestartCount)
			}
			assert.ElementsMatch(t, []int32{1, 1, 0}, restarts)
			assert.Equal(t, cloneSetMaxDown, s.closings)
		})
	}
}
