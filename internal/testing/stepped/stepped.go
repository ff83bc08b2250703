// Package stepped is the fixture of the tests that drive an update by hand: a fake cluster whose
// clock and kubelet move only when the test says so.
package stepped

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// A Cluster fails its test on any error.
type Cluster struct {
	*fake.Cluster
	Ctx     context.Context
	Clock   *clocktesting.FakeClock
	Adapter podadapter.AdapterWithPatch
	t       testing.TB
}

// New starts a cluster with no pods. It sets the clock of options.
func New(t testing.TB, options fake.Options) *Cluster {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())
	t.Helper()
	c := &Cluster{t: t, Ctx: context.Background(), Clock: clocktesting.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	options.Clock = c.Clock
	c.Cluster = fake.New(t, options)
	c.Adapter = podadapter.NewRuntime(c.Client())
	return c
}

// Capabilities is what discovery says of the cluster.
func (c *Cluster) Capabilities() inplace.Cluster {
	c.t.Helper()
	capabilities, err := inplace.Discover(c.Ctx, c.Clientset().Discovery())
	require.NoError(c.t, err)
	return capabilities
}

// NewUpdater returns an updater that has the cluster's clock, and asks its node for the kubelet's version.
func (c *Cluster) NewUpdater(options inplace.Options) *inplace.Updater {
	options.Clock = c.Clock
	options.KubeletVersion = func(ctx context.Context, name string) (string, error) {
		node := &corev1.Node{}
		err := c.Client().Get(ctx, client.ObjectKey{Name: name}, node)
		return node.Status.NodeInfo.KubeletVersion, err
	}
	return inplace.NewUpdater(c.Adapter, options)
}

// Create stores the pod. The kubelet has yet to see it.
func (c *Cluster) Create(pod *corev1.Pod) {
	c.t.Helper()
	require.NoError(c.t, c.Client().Create(c.Ctx, pod))
}

// Settle lets the kubelet do all that it can without time passing.
func (c *Cluster) Settle() {
	c.t.Helper()
	require.NoError(c.t, c.Kubelet().Settle(c.Ctx))
}

// Pass lets time pass, with the kubelet at work before and after.
func (c *Cluster) Pass(d time.Duration) {
	c.t.Helper()
	c.Settle()
	c.Clock.Step(d)
	c.Settle()
}

// Pod reads a pod as a cache would: it costs no request.
func (c *Cluster) Pod(key client.ObjectKey) *corev1.Pod {
	c.t.Helper()
	pod := &corev1.Pod{}
	require.NoError(c.t, c.cache().Get(c.Ctx, key, pod))
	return pod
}

// Pods is [Cluster.Pod] for every pod.
func (c *Cluster) Pods() (pods []*corev1.Pod) {
	c.t.Helper()
	var list corev1.PodList
	require.NoError(c.t, c.cache().List(c.Ctx, &list))
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

func (c *Cluster) cache() client.Reader {
	c.t.Helper()
	snapshot, err := c.Snapshot()
	require.NoError(c.t, err)
	return snapshot
}

// Truth is what a container really runs, whatever the pod's status says.
func (c *Cluster) Truth(key client.ObjectKey, container string) fake.Container {
	c.t.Helper()
	truth, ok := c.Kubelet().Container(key, container)
	require.True(c.t, ok, "pod %s has no container %s", key, container)
	return truth
}
