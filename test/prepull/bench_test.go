// Package prepull_test checks pre-pulling against a real kubelet and registry.
package prepull_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A bench is a namespace, and an updater that has only the permissions that the docs list.
type bench struct {
	*testing.T
	*cluster.Cluster
	ctx       context.Context
	namespace string
	pods      corev1client.PodInterface
	limited   corev1client.PodsGetter
	clock     *skippingClock
	updater   *inplace.Updater
	template  *corev1.PodTemplateSpec
}

// skippingClock lets a test skip the wait before a retry.
type skippingClock struct {
	clock.RealClock
	skipped time.Duration
}

func (c *skippingClock) Now() time.Time { return time.Now().Add(c.skipped) }

func newBench(t *testing.T) *bench {
	b := &bench{T: t, Cluster: cluster.Connect(t), ctx: cluster.Context(t), clock: &skippingClock{}}
	b.namespace = b.Namespace(t)
	b.pods = b.Clientset.CoreV1().Pods(b.namespace)
	b.template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: cluster.Image("v1")}}}}

	name := metav1.ObjectMeta{Namespace: b.namespace, Name: "updater"}
	require.NoError(t, b.Client.Create(b.ctx, &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "create", "patch", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"pods/status"}, Verbs: []string{"patch"}},
	}}))
	require.NoError(t, b.Client.Create(b.ctx, &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name.Name}},
	}))
	config := rest.CopyConfig(b.Config)
	config.Impersonate.UserName = name.Name
	clientset, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	b.limited = clientset.CoreV1()
	b.eventually("the role", func() bool {
		_, err := b.limited.Pods(b.namespace).List(b.ctx, metav1.ListOptions{})
		return err == nil
	})
	b.use(prepull.Options{})
	return b
}

func (b *bench) use(options prepull.Options) {
	b.updater = inplace.NewUpdater(podadapter.NewTyped(b.limited), inplace.Options{Puller: prepull.New(b.limited, options), Clock: b.clock})
}

func (b *bench) eventually(what string, done func() bool) {
	b.Helper()
	require.NoError(b, wait.PollUntilContextTimeout(b.ctx, 100*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil }), "waiting for %s", what)
}

func (b *bench) target(image string, prePull bool) *inplace.Target {
	template := b.template.DeepCopy()
	template.Spec.Containers[0].Image = image
	target, err := inplace.NewTarget(template, inplace.TargetOptions{PrePull: prePull})
	require.NoError(b, err)
	return target
}

// start returns a Ready pod on v1.
func (b *bench) start(name string) *corev1.Pod {
	target := b.target(cluster.Image("v1"), false)
	pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: b.template.Spec})
	require.NoError(b, err)
	pod, err = b.pods.Create(b.ctx, pod, metav1.CreateOptions{})
	require.NoError(b, err)
	b.update(pod, target)
	return b.WaitForPod(b, pod, "Ready", isReady)
}

func isReady(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) }

func (b *bench) reconcile(pod *corev1.Pod, target *inplace.Target) inplace.Result {
	pod, err := b.pods.Get(b.ctx, pod.Name, metav1.GetOptions{})
	require.NoError(b, err)
	result, err := b.updater.Reconcile(b.ctx, pod, target)
	require.NoError(b, err)
	return result
}

// update reconciles for as long as the pod is waiting.
func (b *bench) update(pod *corev1.Pod, target *inplace.Target) (result inplace.Result) {
	b.eventually("the update", func() bool {
		result = b.reconcile(pod, target)
		return result.Phase != inplace.Waiting
	})
	return result
}

// finish updates the pod to the content of v2, with one restart.
func (b *bench) finish(pod *corev1.Pod, target *inplace.Target) {
	result := b.update(pod, target)
	require.Equal(b, inplace.Done, result.Phase, result.String())
	require.Equal(b, "v2", b.Exec(b, pod, "app", "cat", "/version"))
	require.EqualValues(b, 1, result.Pod.Status.ContainerStatuses[0].RestartCount)
}

func (b *bench) pulling() []corev1.Pod {
	list, err := b.pods.List(b.ctx, metav1.ListOptions{})
	require.NoError(b, err)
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
func (b *bench) watch(pod *corev1.Pod) func() []sighting {
	w, err := b.pods.Watch(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: pod.ResourceVersion})
	require.NoError(b, err)
	b.Cleanup(w.Stop)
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
		last, err := b.pods.Get(b.ctx, pod.Name, metav1.GetOptions{})
		require.NoError(b, err)
		for s := range seen {
			if all = append(all, s); s.ResourceVersion == last.ResourceVersion {
				return all
			}
		}
		require.Fail(b, "the watch ended early")
		return nil
	}
}

// stalls checks that the update stalls with the pod untouched throughout, and nothing left behind.
func (b *bench) stalls(pod *corev1.Pod, target *inplace.Target, reason inplace.Reason, message string) {
	history := b.watch(pod)
	result := b.update(pod, target)
	b.Log(result.Status)
	require.Equal(b, inplace.Stalled, result.Phase)
	require.Equal(b, reason, result.Reason)
	require.Contains(b, result.Message, message)
	for _, seen := range history() {
		require.False(b, inplace.Unavailable(seen.Pod))
		require.Equal(b, pod.Spec, seen.Spec)
		require.Equal(b, pod.Status.ContainerStatuses[0].ContainerID, seen.Status.ContainerStatuses[0].ContainerID)
	}
	require.Empty(b, b.pulling())
	b.clock.skipped += result.RequeueAfter
}
