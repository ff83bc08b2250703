package update

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A node is all that a scenario may know of the cluster that it runs on.
type node struct {
	clients               kubernetes.Interface
	kubeconfig, namespace string
	minor                 int
	resizes               bool
	// content and env ask the container itself, not the pod's status.
	content func(pod *corev1.Pod, container string) string
	env     func(pod *corev1.Pod, container, name string) string
	// slowToStop returns the command of a container that takes 4 seconds to stop.
	slowToStop func() []string
}

func realNode(t *testing.T) node {
	c := cluster.Connect(t)
	return node{
		clients: c.Clientset, kubeconfig: c.Kubeconfig, namespace: c.Namespace(t), minor: c.Minor, resizes: c.HasResize(t),
		content: func(pod *corev1.Pod, container string) string { return c.Exec(t, pod, container, "cat", "/version") },
		env: func(pod *corev1.Pod, container, name string) string {
			_, rest, _ := strings.Cut(c.Exec(t, pod, container, "cat", "/proc/1/environ"), name+"=")
			value, _, _ := strings.Cut(rest, "\x00")
			return value
		},
		slowToStop: func() []string { return []string{"sh", "-c", "trap 'sleep 4; exit 0' TERM; sleep 86400 & wait"} },
	}
}

func fakeNode(t *testing.T) node {
	images := map[string]fake.Image{cluster.PullImage("missing"): {Unpullable: true}}
	for tag, content := range map[string]string{"v1": "v1", "v1-alias": "v1", "v2": "v2", "v3": "v3", "crash": "crash"} {
		images[cluster.Image(tag)] = fake.Image{Content: content, SideLoaded: true, Crashes: tag == "crash"}
		images[cluster.PullImage(tag)] = fake.Image{Content: content, Crashes: tag == "crash"}
	}
	c := fake.New(t, fake.Options{Listen: true, RunKubelet: true, Kubelet: fake.KubeletOptions{Images: images}})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c"}}],
		"clusters":[{"name":"c","cluster":{"server":"`+c.Config().Host+`"}}]}`), 0o600))
	truth := func(pod *corev1.Pod, container string) fake.Container {
		truth, _ := c.Kubelet().Container(client.ObjectKeyFromObject(pod), container)
		require.True(t, truth.Running, "container %s is not running", container)
		return truth
	}
	return node{
		clients: c.Clientset(), kubeconfig: kubeconfig, namespace: "default", minor: 34, resizes: true,
		content: func(pod *corev1.Pod, container string) string { return truth(pod, container).Content },
		env:     func(pod *corev1.Pod, container, name string) string { return truth(pod, container).Env[name] },
		slowToStop: func() []string {
			require.NoError(t, c.Kubelet().SetImage(cluster.Image("v1"), fake.Image{Content: "v1", SideLoaded: true, StopTime: 4 * time.Second}))
			return nil
		},
	}
}
