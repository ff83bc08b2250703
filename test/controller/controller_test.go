package controller

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

const cpuLimit = "template/spec/containers/0/resources/limits/cpu"

func TestController(t *testing.T) {
	c := cluster.Connect(t)
	binary := operator.Build(t, source)
	install(t, c)
	for name, test := range map[string]func(*testing.T, *cluster.Cluster, string){
		"rolls out within its budget":           func(t *testing.T, c *cluster.Cluster, binary string) { rollOut(t, c, binary, false) },
		"does the same when killed":             func(t *testing.T, c *cluster.Cluster, binary string) { rollOut(t, c, binary, true) },
		"deletes nothing when it cannot resize": resizeDenied,
		"pulls ahead and restarts for env":      pullAndRestart,
		"deletes nothing for a misspelt field":  misspeltField,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c, binary)
		})
	}
}

func rollOut(t *testing.T, c *cluster.Cluster, binary string, kill bool) {
	namespace := c.Namespace(t)
	flags := []string{"--namespace", namespace}
	if kill {
		// The successor would wait for the lease to run out.
		flags = append(flags, "--lease-namespace=")
	}
	o := operator.Start(t, c, binary, operator.Token(t, c, "podset-system", account), flags...)
	s := newSet(t, c, namespace, 5, 1)
	s.waitFor(t, "Done")
	uids := s.uids(t)

	// step makes an edit, and returns the controller's requests once the set has settled.
	step := func(name string, down int, edit func(*witness)) []operator.Request {
		t.Helper()
		w := s.watch(t)
		o.TakeRequests()
		edit(w)
		s.waitFor(t, "Done")
		assert.Equal(t, down, s.mostDown(t, w), "pods down at once during %s", name)
		requests := o.TakeRequests()
		assert.Empty(t, operator.Refused(requests), name)
		return requests
	}
	interrupt := func(w *witness, pods ...string) {
		for _, pod := range pods {
			if kill {
				w.waitUntilDown(t, pod)
				o.Kill()
				o.Start()
			}
		}
	}
	keptInPlace := func(requests []operator.Request) {
		t.Helper()
		assert.Empty(t, operator.Deletes(requests))
		assert.Equal(t, uids, s.uids(t))
		for _, pod := range s.list(t).Items {
			assert.Equal(t, "v2", c.Exec(t, &pod, "app", "cat", "/version"))
		}
	}

	keptInPlace(step("the image change", 1, func(w *witness) {
		s.setImage(t, cluster.Image("v2"))
		interrupt(w, "web-4", "web-2")
	}))

	if c.HasResize(t) {
		keptInPlace(step("the resize", 0, func(*witness) { s.edit(t, cpuLimit, "200m") }))
		for _, pod := range s.list(t).Items {
			assert.Equal(t, "200m", pod.Status.ContainerStatuses[0].Resources.Limits.Cpu().String())
			assert.EqualValues(t, 1, pod.Status.ContainerStatuses[0].RestartCount)
		}
	}

	keptInPlace(step("the bad image and its rollback", 1, func(w *witness) {
		s.setImage(t, cluster.PullImage("missing"))
		status := s.waitFor(t, "ImagePullFailed")
		assert.Contains(t, status.Conditions[0].Message, "web-4")
		assert.EqualValues(t, 4, status.AvailableReplicas)
		waitForEvent(t, s, "ImagePullFailed", "web-4")
		interrupt(w, "web-4")
		s.setImage(t, cluster.Image("v2"))
	}))

	provideVolumes(t, s)
	requests := step("the added claim template", 1, func(w *witness) {
		s.edit(t, "claimTemplates", `[{metadata: {name: data}, spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]`)
		interrupt(w, "web-3")
	})
	assert.Equal(t, []string{"web-0", "web-1", "web-2", "web-3", "web-4"}, operator.Deletes(requests))
	assert.Empty(t, uids.Intersection(s.uids(t)))
	for _, pod := range s.list(t).Items {
		assert.True(t, slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == "data-"+pod.Name
		}), pod.Name)
	}
	assert.Equal(t, "VolumeMissing", s.waitFor(t, "Done").LastRecreation.Reason)
	waitForEvent(t, s, "VolumeMissing", "web-0")
}

func resizeDenied(t *testing.T, c *cluster.Cluster, binary string) {
	if !c.HasResize(t) {
		t.Skip("the server has no pods/resize")
	}
	namespace := c.Namespace(t)
	token, restore := tokenWithout(t, c, namespace, "pods/resize")
	o := operator.Start(t, c, binary, token, "--namespace", namespace, "--lease-namespace=")
	s := newSet(t, c, namespace, 2, 1)
	s.waitFor(t, "Done")
	uids, w := s.uids(t), s.watch(t)

	s.edit(t, cpuLimit, "200m")
	assert.Contains(t, s.waitFor(t, "WriteDenied").Conditions[0].Message, `cannot patch resource "pods/resize"`)
	waitForEvent(t, s, "WriteDenied", "web-0")

	restore()
	s.waitFor(t, "Done")
	requests := o.TakeRequests()
	assert.Contains(t, requests, operator.Request{Method: http.MethodPatch, Path: "/api/v1/namespaces/" + namespace + "/pods/web-0/resize", Code: http.StatusForbidden})
	assert.Empty(t, operator.Deletes(requests))
	assert.Equal(t, uids, s.uids(t))
	assert.Zero(t, s.mostDown(t, w))
}

func pullAndRestart(t *testing.T, c *cluster.Cluster, binary string) {
	namespace := c.Namespace(t)
	s := newSet(t, c, namespace, 2, 1)
	s.edit(t, "prePull", "true")
	s.edit(t, "staleEnv", "restart")
	s.edit(t, "template/spec/containers/0/env", `[{name: MODE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['mode']"}}}]`)
	o := operator.Start(t, c, binary, operator.Token(t, c, "podset-system", account), "--namespace", namespace, "--lease-namespace=")
	s.waitFor(t, "Done")
	uids, w := s.uids(t), s.watch(t)

	s.setImage(t, cluster.PullImage("missing"))
	s.waitFor(t, "ImagePullFailed")
	assert.Zero(t, s.mostDown(t, w))

	s.setImage(t, cluster.PullImage("v3"))
	s.waitFor(t, "Done")
	s.edit(t, "template/metadata", "{annotations: {mode: fast}}")
	s.waitFor(t, "Done")
	for _, pod := range s.list(t).Items {
		assert.Equal(t, "fast v3", c.Exec(t, &pod, "app", "sh", "-c", "echo $MODE $(cat /version)"))
	}
	assert.Equal(t, 1, s.mostDown(t, w))
	assert.Equal(t, uids, s.uids(t))
	assert.Empty(t, operator.Refused(o.TakeRequests()))
	assert.Eventually(t, func() bool {
		var all corev1.PodList
		return c.Client.List(cluster.Context(t), &all, client.InNamespace(namespace)) == nil && len(all.Items) == s.replicas
	}, patience, tick, "no pulling pod remains")
}

func misspeltField(t *testing.T, c *cluster.Cluster, binary string) {
	namespace := c.Namespace(t)
	o := operator.Start(t, c, binary, operator.Token(t, c, "podset-system", account), "--namespace", namespace, "--lease-namespace=")
	s := newSet(t, c, namespace, 1, 1)
	s.waitFor(t, "Done")
	s.edit(t, "template/spec/hostnme", "h")
	assert.Contains(t, s.waitFor(t, "Error").Conditions[0].Message, "spec.hostnme")
	assert.Empty(t, operator.Deletes(o.TakeRequests()))
}

// provideVolumes reserves a volume for each claim of the template named data.
func provideVolumes(t *testing.T, s *set) {
	namespace := s.object.GetNamespace()
	for i := range s.replicas {
		name := fmt.Sprintf("%s-%d", namespace, i)
		create(t, s.c, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PersistentVolumeSpec{
				Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				ClaimRef:    &corev1.ObjectReference{Namespace: namespace, Name: fmt.Sprint("data-web-", i)},
				PersistentVolumeSource: corev1.PersistentVolumeSource{
					HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/" + name, Type: ptr.To(corev1.HostPathDirectoryOrCreate)},
				},
			},
		})
	}
}

func waitForEvent(t *testing.T, s *set, reason, pod string) {
	t.Helper()
	require.Eventually(t, func() bool {
		var list eventsv1.EventList
		return s.c.Client.List(cluster.Context(t), &list, client.InNamespace(s.object.GetNamespace())) == nil &&
			slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool {
				return e.Regarding.Kind == "PodSet" && e.Reason == reason && strings.Contains(e.Note, pod)
			})
	}, patience, tick, "an event with reason %s for %s", reason, pod)
}
