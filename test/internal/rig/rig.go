// Package rig is the fixture of the suites under test/: a namespace of a real cluster, an updater
// for its pods, and ways to wait for them.
package rig

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A Rig fails its test on any error.
type Rig struct {
	*cluster.Cluster
	Ctx          context.Context
	Namespace    string
	Pods         corev1client.PodInterface
	Adapter      podadapter.AdapterWithPatch
	Capabilities inplace.Cluster
	// Options has the capabilities, and looks up the kubelet's version.
	Options inplace.Options
	// Updater has those options. A test may put another in its place.
	Updater *inplace.Updater
	t       testing.TB
}

// New makes a namespace for the test, or skips it if there is no cluster.
func New(t testing.TB) *Rig {
	t.Helper()
	c := cluster.Connect(t)
	r := &Rig{Cluster: c, t: t, Ctx: cluster.Context(t), Namespace: c.Namespace(t), Adapter: podadapter.NewRuntime(c.Client)}
	r.Pods = c.Clientset.CoreV1().Pods(r.Namespace)
	var err error
	r.Capabilities, err = inplace.Discover(r.Ctx, c.Clientset.Discovery())
	require.NoError(t, err)
	r.Options = inplace.Options{Cluster: r.Capabilities, KubeletVersion: func(ctx context.Context, name string) (string, error) {
		node, err := c.Clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return node.Status.NodeInfo.KubeletVersion, err
	}}
	r.Updater = inplace.NewUpdater(r.Adapter, r.Options)
	return r
}

// IsReady reports whether the pod's status says Ready.
func IsReady(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) }

// Eventually calls done until it says yes, for at most two minutes.
func (r *Rig) Eventually(what string, done func() bool) {
	r.t.Helper()
	require.NoError(r.t, wait.PollUntilContextTimeout(r.Ctx, 100*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil }), "waiting for %s", what)
}

// Target is [inplace.NewTarget].
func (r *Rig) Target(template *corev1.PodTemplateSpec, options inplace.TargetOptions) *inplace.Target {
	r.t.Helper()
	target, err := inplace.NewTarget(template, options)
	require.NoError(r.t, err)
	return target
}

// Create makes a stamped pod of the template. Stamping adds the gate, unless gated is false.
func (r *Rig) Create(name string, template *corev1.PodTemplateSpec, gated bool) *corev1.Pod {
	r.t.Helper()
	pod, err := r.Target(template, inplace.TargetOptions{}).Stamp(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	require.NoError(r.t, err)
	if pod.Name = name; !gated {
		pod.Spec.ReadinessGates = nil
	}
	pod, err = r.Pods.Create(r.Ctx, pod, metav1.CreateOptions{})
	require.NoError(r.t, err)
	return pod
}

// Start is [Rig.Create], and returns the pod once it is Ready.
func (r *Rig) Start(name string, template *corev1.PodTemplateSpec, gated bool) *corev1.Pod {
	r.t.Helper()
	pod := r.Create(name, template, gated)
	r.Update(pod, r.Target(template, inplace.TargetOptions{}))
	return r.WaitForPod(r.t, pod, "Ready", IsReady)
}

// Read returns the server's version of the pod.
func (r *Rig) Read(pod *corev1.Pod) *corev1.Pod {
	r.t.Helper()
	live, err := r.Pods.Get(r.Ctx, pod.Name, metav1.GetOptions{})
	require.NoError(r.t, err)
	return live
}

// Reconcile makes one pass over a fresh read of the pod.
func (r *Rig) Reconcile(pod *corev1.Pod, target *inplace.Target) inplace.Result {
	r.t.Helper()
	result, err := r.Updater.Reconcile(r.Ctx, r.Read(pod), target)
	require.NoError(r.t, err)
	return result
}

// Update reconciles for as long as the pod is Waiting.
func (r *Rig) Update(pod *corev1.Pod, target *inplace.Target) (result inplace.Result) {
	r.t.Helper()
	r.Eventually("the update", func() bool {
		result = r.Reconcile(pod, target)
		return result.Phase != inplace.Waiting
	})
	return result
}

// Content asks a container which of the test images it runs.
func (r *Rig) Content(pod *corev1.Pod, container string) string {
	r.t.Helper()
	return r.Exec(r.t, pod, container, "cat", "/version")
}
