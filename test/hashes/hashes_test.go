// Package hashes checks the hashing package against a real kubelet and container runtime.
package hashes

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

func TestHashEqualsTheRuntimesAnnotation(t *testing.T) {
	c := cluster.Connect(t)
	if os.Getenv("REAL_NODE_CGROUP") == "" {
		t.Skip("reads the node's container runtime, which only hack/real-node exposes")
	}
	data, err := os.ReadFile("../../testdata/database.yaml")
	require.NoError(t, err)
	pod := &corev1.Pod{}
	require.NoError(t, yaml.Unmarshal(data, pod))
	pod.Name, pod.Namespace = "database", c.Namespace(t)
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name:  "escapes",
		Image: cluster.PullImage("v2"),
		Env:   []corev1.EnvVar{{Name: "A", Value: "<x>&é\"\\\n\u2028"}},
	})
	pod, kubelet := start(t, c, pod)

	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		t.Run(container.Name, func(t *testing.T) {
			want := runtimeHash(t, statusOf(pod, container.Name).ContainerID)
			got, err := hashing.ContainerForKubelet(kubelet, &container)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.Equal(t, kubelet.Minor() >= 31, hashing.Container(&container) == want, "Container is the hash from 1.31 on")
		})
	}
}

func runtimeHash(t *testing.T, containerID string) uint64 {
	t.Helper()
	out, err := exec.Command("ctr", "-n", "k8s.io", "containers", "info", strings.TrimPrefix(containerID, "containerd://")).Output()
	require.NoError(t, err)
	var info struct {
		Extensions map[string]struct{ Value []byte }
	}
	require.NoError(t, json.Unmarshal(out, &info))
	var record struct {
		Metadata struct {
			Config struct{ Annotations map[string]string }
		}
	}
	require.NoError(t, json.Unmarshal(info.Extensions["io.cri-containerd.container.metadata"].Value, &record))
	hash, err := strconv.ParseUint(record.Metadata.Config.Annotations["io.kubernetes.container.hash"], 16, 64)
	require.NoError(t, err)
	return hash
}

// start creates the pod and returns it once it is ready, with its kubelet's version.
func start(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) (*corev1.Pod, *version.Version) {
	t.Helper()
	ctx := cluster.Context(t)
	require.NoError(t, c.Client.Create(ctx, pod))
	pod = c.WaitForPod(t, pod, "Ready", func(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) })
	node := &corev1.Node{}
	require.NoError(t, c.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node))
	kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	require.NoError(t, err)
	return pod, kubelet
}

func statusOf(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}
