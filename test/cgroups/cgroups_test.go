//go:build linux

package cgroups

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const (
	mebibyte = 1 << 10
	// 500M is no whole number of pages.
	pagesOf500M       = 488280
	restartsForMemory = `, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]`
)

// size takes limits of over a core here. Under less, an emulated node takes minutes to start a container.
func size(limits string) string {
	return `resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {` + limits + `}}`
}

func newPod(t *testing.T) *pod {
	p := &pod{Rig: rig.New(t), t: t}
	if !p.HasResize(t) {
		t.Skip("this version has no pods/resize")
	}
	return p
}

func TestSizesAreInForceAtDone(t *testing.T) {
	for name, scenario := range map[string]func(*pod){
		"amounts that a cgroup cannot hold":         oddAmounts,
		"more memory by a restart":                  raisedByARestart,
		"more memory for a container that needs it": outOfMemory,
		"the whole pod":                             wholePod,
		"the whole pod, with an overhead":           overhead,
		"a container that inherits the pod's limit": heir,
		"a plain init container":                    initContainer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newPod(t))
		})
	}
}

func oddAmounts(p *pod) {
	p.start("", size("cpu: 1300m, memory: 64Mi"))
	p.finish("", size("cpu: 1333m, memory: 500M"), 0)
	p.assertLimits(limits{1333, pagesOf500M}, limits{1333, pagesOf500M})
}

func raisedByARestart(p *pod) {
	p.start("", size("cpu: 1500m, memory: 64Mi")+restartsForMemory)
	p.finish("", size("cpu: 1500m, memory: 96Mi")+restartsForMemory, 1)
	p.assertLimits(limits{1500, 96 * mebibyte}, limits{1500, 96 * mebibyte})
}

func outOfMemory(p *pod) {
	const hungry = `, command: [sh, -c, "busybox dd if=/dev/zero of=/dev/null bs=100M count=1 && exec sleep 86400"]`
	p.live = p.Create("pod", p.template("", size("cpu: 2, memory: 64Mi")+hungry), true)
	p.live = p.WaitForPod(p.t, p.live, "a second exit", func(pod *corev1.Pod) bool {
		s := pod.Status.ContainerStatuses
		return len(s) > 0 && s[0].State.Running == nil && s[0].RestartCount > 0
	})

	var result inplace.Result
	// The container's own failure is a stall, for as long as status shows it.
	p.Eventually("a verdict", func() bool {
		result = p.update("", size("cpu: 2, memory: 200Mi")+hungry)
		return result.Phase != inplace.Stalled
	})
	if !p.KeepsRaises() {
		require.Equal(p.t, inplace.ReasonDownAtOldSize, result.Reason, result.String())
		return
	}
	require.Equal(p.t, inplace.Done, result.Phase, result.String())
	p.WaitForPod(p.t, p.live, "Ready", rig.IsReady)
	p.assertLimits(limits{2000, 200 * mebibyte}, limits{2000, 200 * mebibyte})
}

// needsNewerResizes has the updater go by the features that the real node declares.
func (p *pod) needsNewerResizes() {
	if p.Minor < 36 || !newer.ShowsPodResize() {
		p.t.Skip("this needs Kubernetes 1.36, and Go types as new: see hack/with-deps")
	}
	p.Options.NodeFeatures = func(ctx context.Context, name string) ([]string, error) {
		var node struct {
			Status struct{ DeclaredFeatures []string }
		}
		body, err := p.Clientset.CoreV1().RESTClient().Get().Resource("nodes").Name(name).SetHeader("Accept", "application/json").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &node)
		}
		return node.Status.DeclaredFeatures, err
	}
	p.Updater = inplace.NewUpdater(p.Adapter, p.Options)
}

func wholePod(p *pod) {
	p.needsNewerResizes()
	p.start(size("cpu: 1300m, memory: 64Mi")+",", "")
	p.finish(`resources: {requests: {cpu: 33m, memory: 20M}, limits: {cpu: 1333m, memory: 500M}},`, "", 0)
	p.assertLimits(limits{1333, pagesOf500M}, limits{1333, pagesOf500M})
}

func overhead(p *pod) {
	p.needsNewerResizes()
	class := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: p.Namespace}, Handler: "runc", Overhead: &nodev1.Overhead{
		PodFixed: corev1.ResourceList{"cpu": resource.MustParse("25m"), "memory": resource.MustParse("10Mi")},
	}}
	require.NoError(p.t, p.Client.Create(p.Ctx, class))
	p.t.Cleanup(func() { assert.NoError(p.t, p.Client.Delete(context.Background(), class)) })
	named := `, runtimeClassName: ` + class.Name + `,`
	p.start(size("cpu: 1300m, memory: 64Mi")+named, "")
	p.finish(`resources: {requests: {cpu: 50m, memory: 32Mi}, limits: {cpu: 1400m, memory: 500M}}`+named, "", 0)
	p.assertLimits(limits{1400, pagesOf500M}, limits{1425, pagesOf500M + 10*mebibyte})
}

func heir(p *pod) {
	p.needsNewerResizes()
	p.start(size("cpu: 1500m, memory: 64Mi")+",", "workingDir: /"+restartsForMemory)
	p.finish(size("cpu: 1500m, memory: 96Mi")+",", "workingDir: /"+restartsForMemory, 1)
	p.assertLimits(limits{1500, 96 * mebibyte}, limits{1500, 96 * mebibyte})
}

func initContainer(p *pod) {
	p.needsNewerResizes()
	init := func(limits string) string {
		return `initContainers: [{name: init, image: "` + cluster.Image("v1") + `", command: [sleep, "0"], ` + size(limits) + `}],`
	}
	p.start(init("cpu: 1500m, memory: 64Mi"), size("cpu: 1500m, memory: 64Mi"))
	p.finish(init("cpu: 1500m, memory: 96Mi"), size("cpu: 1500m, memory: 64Mi"), 0)
	status := p.live.Status.InitContainerStatuses[0]
	assert.Equal(p.t, "96Mi", status.Resources.Limits.Memory().String())
	assert.Zero(p.t, status.RestartCount)
}

// This one runs alone, because it restarts the kubelet.
func TestACPULimitThatNothingEnforcesHoldsNothingUp(t *testing.T) {
	p := newPod(t)
	node.Local(t).Reconfigure(t, "cpuCFSQuota: false")
	const quickToStop = "terminationGracePeriodSeconds: 1,"
	p.start(quickToStop, size("cpu: 300m, memory: 64Mi"))
	p.finish(quickToStop, size("cpu: 500m, memory: 64Mi"), 0)
	t.Log("status shows the limit", p.live.Status.ContainerStatuses[0].Resources.Limits.Cpu())
	p.finish(quickToStop, size("cpu: 500m, memory: 96Mi"), 0)
	p.assertLimits(limits{0, 96 * mebibyte}, limits{0, 96 * mebibyte})
}
