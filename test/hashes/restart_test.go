package hashes

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// change is one container of the pod under test, named for what happens to it.
type change struct {
	name string
	role role
	// restartOn is the resource whose resize policy is RestartContainer, if any.
	restartOn corev1.ResourceName
	edit      func(*corev1.Container)
}

type role int

const (
	regular role = iota
	sidecar
	plainInit
)

func TestWillRestartAgreesWithTheKubeletOnImages(t *testing.T) {
	c := cluster.Connect(t)
	image := func(tag string) func(*corev1.Container) {
		return func(container *corev1.Container) { container.Image = cluster.Image(tag) }
	}
	checkRestarts(t, c, podadapter.NewRuntime(c.Client).PatchPod, []change{
		{name: "untouched", edit: image("v1")},
		{name: "new-content", edit: image("v2")},
		{name: "same-content", edit: image("v1-alias")},
		{name: "sidecar", role: sidecar, edit: image("v2")},
		{name: "plain-init", role: plainInit, edit: image("v2")},
	})
}

func TestWillRestartAgreesWithTheKubeletOnResizes(t *testing.T) {
	c := cluster.Connect(t)
	if !c.HasResize(t) {
		t.Skip("the server has no pods/resize")
	}
	const cpu, memory = corev1.ResourceCPU, corev1.ResourceMemory
	limit := func(name corev1.ResourceName, value string) func(*corev1.Container) {
		return func(container *corev1.Container) { container.Resources.Limits[name] = resource.MustParse(value) }
	}
	request := func(name corev1.ResourceName, value string) func(*corev1.Container) {
		return func(container *corev1.Container) { container.Resources.Requests[name] = resource.MustParse(value) }
	}
	changes := []change{
		{name: "no-policy", edit: limit(cpu, "300m")},
		{name: "policy-of-other-resource", restartOn: memory, edit: limit(cpu, "300m")},
		{name: "cpu-limit", restartOn: cpu, edit: limit(cpu, "300m")},
		{name: "cpu-request", restartOn: cpu, edit: request(cpu, "20m")},
		{name: "memory-limit", restartOn: memory, edit: limit(memory, "96Mi")},
		{name: "memory-request", restartOn: memory, edit: request(memory, "24Mi")},
		{name: "sidecar-no-policy", role: sidecar, edit: limit(cpu, "300m")},
	}
	if c.Minor >= 33 { // An older server refuses a sidecar that has a resize policy.
		changes = append(changes, change{name: "sidecar-cpu-limit", role: sidecar, restartOn: cpu, edit: limit(cpu, "300m")})
	}
	checkRestarts(t, c, podadapter.NewRuntime(c.Client).PatchPodResource, changes)
}

type patchFunc func(context.Context, *corev1.Pod, client.Patch, ...client.PatchOption) (*corev1.Pod, error)

func checkRestarts(t *testing.T, c *cluster.Cluster, patch patchFunc, changes []change) {
	t.Helper()
	before, kubelet := start(t, c, podFor(c.Namespace(t), changes))
	wanted := before.DeepCopy()
	for _, change := range changes {
		change.edit(containerOf(wanted, change.name))
	}
	after, err := patch(cluster.Context(t), wanted, client.StrategicMergeFrom(before))
	require.NoError(t, err)
	after = c.WaitForPod(t, after, "the resources of its containers", func(pod *corev1.Pod) bool {
		for _, container := range pod.Spec.Containers {
			if got := statusOf(pod, container.Name).Resources; got != nil && !equality.Semantic.DeepEqual(*got, container.Resources) {
				return false
			}
		}
		return true
	})
	after = passKubeletSync(t, c, after)

	for _, change := range changes {
		t.Run(change.name, func(t *testing.T) {
			predicted, err := hashing.WillRestart(kubelet, before, containerOf(wanted, change.name))
			require.NoError(t, err)
			restarted := statusOf(after, change.name).ContainerID != statusOf(before, change.name).ContainerID
			assert.Equal(t, restarted, predicted, "expected is what kubelet %s did", kubelet)
		})
	}
}

// passKubeletSync restarts the witness container and waits for that. The kubelet has then acted on
// every earlier change, so a container that has not restarted never will.
func passKubeletSync(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	next := pod.DeepCopy()
	containerOf(next, "witness").Image = cluster.Image("v2")
	require.NoError(t, c.Client.Patch(cluster.Context(t), next, client.StrategicMergeFrom(pod)))
	return c.WaitForPod(t, pod, "the witness to restart", func(live *corev1.Pod) bool {
		return statusOf(live, "witness").RestartCount > 0 && condition.IsTrue(live, corev1.PodReady)
	})
}

func podFor(namespace string, changes []change) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "restarts"}}
	for _, change := range append([]change{{name: "witness"}}, changes...) {
		container := corev1.Container{Name: change.name, Image: cluster.Image("v1"), Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("10m"), "memory": resource.MustParse("16Mi")},
			Limits:   corev1.ResourceList{"cpu": resource.MustParse("200m"), "memory": resource.MustParse("64Mi")},
		}}
		if change.restartOn != "" {
			container.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: change.restartOn, RestartPolicy: corev1.RestartContainer}}
		}
		switch change.role {
		case regular:
			pod.Spec.Containers = append(pod.Spec.Containers, container)
			continue
		case sidecar:
			container.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		case plainInit:
			container.Command = []string{"sh", "-c", "exit 0"}
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	}
	return pod
}

func containerOf(pod *corev1.Pod, name string) *corev1.Container {
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			if list[i].Name == name {
				return &list[i]
			}
		}
	}
	return nil
}
