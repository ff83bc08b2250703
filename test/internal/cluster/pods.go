package cluster

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/yaml"
)

// Exec runs a command in a container of the pod and returns its output, trimmed.
func (c *Cluster) Exec(t testing.TB, pod *corev1.Pod, container string, command ...string) string {
	t.Helper()
	url := c.Clientset.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdout: true, Stderr: true}, scheme.ParameterCodec).
		URL()
	executor, err := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, url)
	require.NoError(t, err)
	var stdout, stderr bytes.Buffer
	err = executor.StreamWithContext(Context(t), remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr})
	require.NoError(t, err, "run %q in %s of pod %s: %s", command, container, pod.Name, &stderr)
	return strings.TrimSpace(stdout.String())
}

// WaitForPod reads the pod until done accepts it, and returns that reading. After two minutes it
// fails the test with what it was waiting for and the last status.
func (c *Cluster) WaitForPod(t testing.TB, pod *corev1.Pod, what string, done func(*corev1.Pod) bool) *corev1.Pod {
	t.Helper()
	last := pod
	err := wait.PollUntilContextTimeout(Context(t), 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		live, err := c.Clientset.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		last = live
		return done(live), nil
	})
	if err != nil {
		status, _ := yaml.Marshal(last.Status)
		t.Fatalf("pod %s: waiting for %s: %v\n%s", pod.Name, what, err, status)
	}
	return last
}
