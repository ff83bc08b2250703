//go:build linux

package workload

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/operator"
)

// A scene is a settled set, its controller and its observer.
type scene struct {
	*set
	controller *operator.Process
	observer   *observer
	before     []types.UID
	node       node.Node
}

func TestWorkload(t *testing.T) {
	c := cluster.Connect(t)
	local := node.Local(t)
	binary, token := operator.Build(t, source), install(t, c)
	// The scenes mostly wait, so they all run at once, whatever -parallel says.
	var all sync.WaitGroup
	defer all.Wait()
	for name, test := range map[string]struct {
		kind     string
		replicas int
		run      func(*testing.T, scene)
	}{
		"an image and its undo":        {"StatefulSet", 2, imageAndUndo},
		"the same for a DaemonSet":     {"DaemonSet", 1, imageAndUndo},
		"a partition":                  {"StatefulSet", 2, partition},
		"RollingUpdate with no policy": {"StatefulSet", 1, noPolicy},
		"a resize and a label":         {"StatefulSet", 2, resizeAndLabel},
		"a bad tag":                    {"StatefulSet", 2, badTag},
		"a bad tag on a recreated pod": {"StatefulSet", 2, badReplacement},
		"a budget that allows nothing": {"StatefulSet", 2, disruptionBudget},
		"scaling and kills":            {"StatefulSet", 3, scaleAndKill},
	} {
		all.Add(1)
		go func() {
			defer all.Done()
			t.Run(name, func(t *testing.T) {
				s := scene{set: newSet(t, c, test.kind, test.replicas, true), node: local}
				s.controller = operator.Start(t, c, binary, token, "--namespace", s.namespace)
				s.settle()
				s.observer, s.before = s.observe(), s.uids()
				test.run(t, s)
				assert.Empty(t, operator.Refused(s.controller.TakeRequests()))
			})
		}()
	}
}

// assertInPlace checks that every pod is kept, and that containers stopped one at a time, out of service.
func (s scene) assertInPlace(stops ...string) {
	s.t.Helper()
	assert.Equal(s.t, s.before, s.uids())
	assert.Equal(s.t, seen{mostDown: min(1, len(stops)), stops: stops}, s.observer.report(s.set))
}

func imageAndUndo(_ *testing.T, s scene) {
	var order []string
	for _, pod := range s.pods() {
		order = append([]string{pod.Name}, order...)
	}
	s.setImage(cluster.Image("v2"))
	s.wait("")
	s.assertRuns("v2")
	s.undo()
	s.wait("")
	s.assertRuns("v1")
	s.settle()
	s.waitForEvent("RolledOut", fmt.Sprintf("%d of %[1]d pods", s.replicas))
	s.assertInPlace(append(order, order...)...)
}

func partition(t *testing.T, s scene) {
	s.patchObject(s.object, `metadata: {annotations: {podupdate.io/partition: "1"}}`)
	s.setImage(cluster.Image("v2"))
	s.wait(", partition 1")
	assert.Equal(t, []string{"v1", "v2"}, []string{s.Exec(t, &s.pods()[0], "app", "cat", "/version"), s.Exec(t, &s.pods()[1], "app", "cat", "/version")})
	s.patchObject(s.object, `metadata: {annotations: {podupdate.io/partition: null}}`)
	s.wait("")
	s.assertRuns("v2")
	s.assertInPlace("web-1", "web-0")
}

func noPolicy(t *testing.T, s scene) {
	s.patch("{updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}}")
	s.waitForEvent("Invalid", "no admission policy keeps its pods")
	s.setImage(cluster.Image("v2"))
	s.settle()
	s.assertRuns("v2")
	assert.NotEqual(t, s.before, s.uids())
}

func resizeAndLabel(t *testing.T, s scene) {
	if s.HasResize(t) {
		s.patchContainer("resources: {limits: {cpu: 300m}}")
		s.settle()
		for _, uid := range s.before {
			assert.EqualValues(t, 300, s.node.Truth(uid).Limits.CPU)
		}
	}
	s.patch("{template: {metadata: {labels: {tier: gold}}}}")
	s.settle()
	for _, pod := range s.pods() {
		assert.Equal(t, "gold", pod.Labels["tier"])
	}
	s.assertInPlace()

	// A settled set costs no request, also when it is looked at again.
	time.Sleep(2 * time.Second)
	assert.Empty(t, operator.Refused(s.controller.TakeRequests()))
	require.NoError(t, s.Client.Patch(s.ctx, s.object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"look":"again"}}}`))))
	time.Sleep(2 * time.Second)
	assert.Empty(t, s.controller.TakeRequests())

	// The observer does see a restart that has no drain.
	patch := fmt.Appendf(nil, `{"spec":{"containers":[{"name":"app","image":%q}]}}`, cluster.Image("v2"))
	require.NoError(t, s.Client.Patch(s.ctx, &s.pods()[0], client.RawPatch(types.StrategicMergePatchType, patch)))
	s.eventually("the stop", func() bool { return len(s.observer.report(s.set).stops) > 0 })
	assert.Equal(t, []string{"web-0"}, s.observer.report(s.set).whileReady)
}

func badTag(_ *testing.T, s scene) {
	s.setImage(cluster.PullImage("missing"))
	s.waitForEvent("ImagePullFailed", "web-1")
	time.Sleep(3 * time.Second)
	s.undo()
	s.settle()
	s.assertRuns("v1")
	s.assertInPlace("web-1")
}

func badReplacement(t *testing.T, s scene) {
	s.patch(fmt.Sprintf("{template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: b}}, spec: {containers: [{name: app, image: %q}]}}}", cluster.PullImage("missing")))
	s.waitForEvent("RecreateKey", "Evicted pod web-1")
	s.waitForEvent("ImagePullFailed", "web-1")
	time.Sleep(3 * time.Second)
	s.undo()
	s.settle()
	s.assertRuns("v1")
	assert.Equal(t, s.before[0], s.uids()[0])
	seen := s.observer.report(s.set)
	assert.Equal(t, []string{"web-1"}, seen.stops)
	assert.Equal(t, 1, seen.mostDown)
}

func disruptionBudget(t *testing.T, s scene) {
	budget := s.create(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}}`)
	s.eventually("the budget's status", func() bool {
		require.NoError(t, s.Client.Get(s.ctx, client.ObjectKeyFromObject(budget), budget))
		healthy, _, _ := unstructured.NestedInt64(budget.Object, "status", "currentHealthy")
		return int(healthy) == s.replicas
	})
	s.setImage(cluster.Image("v2"))
	s.waitForEvent("Held", "PodDisruptionBudget web allows no more")
	time.Sleep(3 * time.Second)
	s.assertInPlace()
	require.NoError(t, s.Client.Patch(s.ctx, budget, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"maxUnavailable":1}}`))))
	s.settle()
	s.assertRuns("v2")
	s.assertInPlace("web-1", "web-0")
}

func scaleAndKill(_ *testing.T, s scene) {
	s.setImage(cluster.Image("v2"))
	for _, step := range []struct{ down, spec string }{{"web-2", "{replicas: 4}"}, {"web-1", "{replicas: 3}"}} {
		s.eventually(step.down+" to leave service", func() bool { return s.observer.isDown(step.down) })
		s.controller.Kill()
		s.patch(step.spec)
		s.controller.Start()
	}
	s.settle()
	s.assertRuns("v2")
	// Kubernetes' own delete of web-3 has no drain.
	seen := s.observer.report(s.set)
	isExtra := func(pod string) bool { return pod == "web-3" }
	assert.Equal(s.t, []string{"web-2", "web-1", "web-0"}, slices.DeleteFunc(slices.Clone(seen.stops), isExtra))
	assert.Empty(s.t, slices.DeleteFunc(slices.Clone(seen.whileReady), isExtra))
	assert.Equal(s.t, 1, seen.mostDown)
	assert.Equal(s.t, s.before, s.uids())
}
