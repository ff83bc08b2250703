// Package prepull_test checks pre-pulling against a real kubelet and registry.
package prepull_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A fixture is a namespace, and an updater that has only the permissions that the docs list.
type fixture struct {
	*testing.T
	*rig.Rig
	limited  corev1client.PodsGetter
	clock    *skippingClock
	template *corev1.PodTemplateSpec
}

// skippingClock lets a test skip the wait before a retry.
type skippingClock struct {
	clock.RealClock
	skipped time.Duration
}

func (c *skippingClock) Now() time.Time { return time.Now().Add(c.skipped) }

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Rig: rig.New(t), clock: &skippingClock{}}
	f.template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: cluster.Image("v1")}}}}

	name := metav1.ObjectMeta{Namespace: f.Namespace, Name: "updater"}
	require.NoError(t, f.Client.Create(f.Ctx, &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "create", "patch", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"pods/status"}, Verbs: []string{"patch"}},
	}}))
	require.NoError(t, f.Client.Create(f.Ctx, &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name.Name}},
	}))
	config := rest.CopyConfig(f.Config)
	config.Impersonate.UserName = name.Name
	clientset, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	f.limited = clientset.CoreV1()
	f.Eventually("the role", func() bool {
		_, err := f.limited.Pods(f.Namespace).List(f.Ctx, metav1.ListOptions{})
		return err == nil
	})
	f.use(prepull.Options{})
	return f
}

func (f *fixture) use(options prepull.Options) {
	f.Updater = inplace.NewUpdater(podadapter.NewTyped(f.limited), inplace.Options{Puller: prepull.New(f.limited, options), Clock: f.clock})
}

func (f *fixture) target(image string, prePull bool) *inplace.Target {
	template := f.template.DeepCopy()
	template.Spec.Containers[0].Image = image
	return f.Target(template, inplace.TargetOptions{PrePull: prePull})
}

// start returns a Ready pod on v1.
func (f *fixture) start(name string) *corev1.Pod { return f.Start(name, f.template, true) }

// finish updates the pod to the content of v2, with one restart.
func (f *fixture) finish(pod *corev1.Pod, target *inplace.Target) {
	result := f.Update(pod, target)
	require.Equal(f, inplace.Done, result.Phase, result.String())
	require.Equal(f, "v2", f.Content(pod, "app"))
	require.EqualValues(f, 1, result.Pod.Status.ContainerStatuses[0].RestartCount)
}

func (f *fixture) pulling() []corev1.Pod {
	list, err := f.Pods.List(f.Ctx, metav1.ListOptions{})
	require.NoError(f, err)
	var extra []corev1.Pod
	for _, pod := range list.Items {
		if pod.Annotations["podupdate.io/stamp"] == "" {
			extra = append(extra, pod)
		}
	}
	return extra
}

type sighting struct {
	*corev1.Pod
	at time.Time
}

// watch returns a function that gives every version of pod from this one up to the present.
func (f *fixture) watch(pod *corev1.Pod) func() []sighting {
	w, err := f.Pods.Watch(f.Ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion})
	require.NoError(f, err)
	f.Cleanup(w.Stop)
	seen := make(chan sighting, 1000)
	go func() {
		defer close(seen)
		for event := range w.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				seen <- sighting{pod, time.Now()}
			}
		}
	}()
	return func() (all []sighting) {
		last, err := f.Pods.Get(f.Ctx, pod.Name, metav1.GetOptions{})
		require.NoError(f, err)
		for s := range seen {
			if all = append(all, s); s.ResourceVersion == last.ResourceVersion {
				return all
			}
		}
		require.Fail(f, "the watch ended early")
		return nil
	}
}

// stalls checks that the update stalls with the pod untouched throughout, and nothing left behind.
func (f *fixture) stalls(pod *corev1.Pod, target *inplace.Target, reason inplace.Reason, message string) {
	history := f.watch(pod)
	result := f.Update(pod, target)
	f.Log(result.Status)
	require.Equal(f, inplace.Stalled, result.Phase)
	require.Equal(f, reason, result.Reason)
	require.Contains(f, result.Message, message)
	for _, seen := range history() {
		require.False(f, inplace.Unavailable(seen.Pod))
		require.Equal(f, pod.Spec, seen.Spec)
		require.Equal(f, pod.Status.ContainerStatuses[0].ContainerID, seen.Status.ContainerStatuses[0].ContainerID)
	}
	require.Empty(f, f.pulling())
	f.clock.skipped += result.RequeueAfter
}
