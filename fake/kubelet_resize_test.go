package fake_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
)

const oneCPU = `resources: {requests: {cpu: 1}}`

func fourCPUs(version string) fake.Options {
	return fake.Options{Version: version, ResizeGate: ptr.To(true), Kubelet: fake.KubeletOptions{
		Capacity: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")},
	}}
}

func (p *pod) requestCPU(cpu string) {
	p.t.Helper()
	p.patch(`spec: {containers: [{name: app, resources: {requests: {cpu: `+cpu+`}}}]}`, "resize")
}

// resizeState is the CPU request in status, followed by any sign of a resize in either form.
func (p *pod) resizeState() string {
	words := []string{p.status().Resources.Requests.Cpu().String(), p.field("status", "resize")}
	for _, c := range p.get().Status.Conditions {
		if kind, ok := strings.CutPrefix(string(c.Type), "PodResize"); ok {
			words = append(words, kind+":"+c.Reason)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestAResizeShowsEachStageInItsVersionsForm(t *testing.T) {
	tests := []struct {
		version, subresource, cpu string
		want                      []string
	}{
		{"1.31", "", "2", []string{"1 Proposed", "1", "1 InProgress", "2 InProgress", "2"}},
		{"1.32", "resize", "2", []string{"1 Proposed", "1", "1 InProgress", "2 InProgress", "2"}},
		{"1.32", "resize", "3", []string{"1 Proposed", "1", "1 Deferred"}},
		{"1.32", "resize", "5", []string{"1 Proposed", "1", "1 Infeasible"}},
		{"1.33", "resize", "2", []string{"1", "1 InProgress:", "2 InProgress:", "2"}},
		{"1.34", "resize", "2", []string{"1", "1 InProgress:", "2 InProgress:", "2"}},
		{"1.34", "resize", "3", []string{"1", "1 Pending:Deferred"}},
		{"1.34", "resize", "5", []string{"1", "1 Pending:Infeasible"}},
		{"1.34", "resize", "1E", []string{"1", "1 Pending:Infeasible"}},
	}
	for _, test := range tests {
		t.Run(test.version+" to "+test.cpu, func(t *testing.T) {
			w := newWorld(t, fourCPUs(test.version))
			w.run("neighbour", app(`resources: {requests: {cpu: 2}}`))
			p := w.run("p", app(oneCPU))
			p.patch(`spec: {containers: [{name: app, resources: {requests: {cpu: "`+test.cpu+`"}}}]}`, strings.Fields(test.subresource)...)
			assert.Equal(t, test.want, p.trace(p.resizeState))
			assert.Empty(t, p.events())
		})
	}
}

func TestADeferredResizeGoesAheadWhenThereIsRoom(t *testing.T) {
	w := newWorld(t, fourCPUs("1.34"))
	p, neighbour := w.run("a", app(oneCPU)), w.run("b", app(`resources: {requests: {cpu: 2}}`))
	p.requestCPU("3")
	w.settle()
	assert.Equal(t, "1", ptr.To(p.truth("app").Resources).Requests.Cpu().String())

	require.NoError(t, w.Client().Delete(w.ctx, neighbour.get()))
	w.settle()
	assert.Equal(t, "3", p.resizeState())
	assert.Equal(t, "3", ptr.To(p.truth("app").Resources).Requests.Cpu().String())
}

func TestAnInfeasibleConditionOutlivesItsGeneration(t *testing.T) {
	p := newWorld(t, fourCPUs("1.34")).run("p", app(oneCPU))
	look := func() string {
		return p.field("status", "observedGeneration") + "/" + p.field("status", "conditions", "PodResizePending", "observedGeneration") + " " + p.resizeState()
	}
	p.requestCPU("5")
	p.settle()
	p.setImage("app:v2")
	p.settle()
	assert.Equal(t, "3/2 1 Pending:Infeasible", look())
	assert.Equal(t, "app:v2", p.truth("app").Image)

	p.requestCPU("1")
	assert.Equal(t, []string{"3/2 1 Pending:Infeasible", "4/2 1 Pending:Infeasible", "4/ 1"}, p.trace(look))
}

func TestAResizeCanBeSlowAndFailForAWhile(t *testing.T) {
	opts := fourCPUs("1.34")
	opts.Kubelet.ResizeTime = time.Minute
	p := newWorld(t, opts).run("p", app(oneCPU))
	require.NoError(t, p.Kubelet().FailNextResize(p.key, "cgroup is busy"))
	p.requestCPU("2")
	p.settle()
	assert.Equal(t, "1 InProgress:", p.resizeState())
	p.pass(time.Minute)
	assert.Equal(t, "1 InProgress:Error", p.resizeState())
	assert.Equal(t, "cgroup is busy", p.field("status", "conditions", "PodResizeInProgress", "message"))
	p.pass(10 * time.Second)
	assert.Equal(t, "2", p.resizeState())
}

func TestOnlyTheResourceUnderRestartContainerRestarts(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", app(`resources: {requests: {cpu: 1, memory: 1Gi}},
		resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]`))
	p.requestCPU("2")
	p.settle()
	assert.Empty(t, p.events())

	p.patch(`spec: {containers: [{name: app, resources: {requests: {memory: 2Gi}}}]}`, "resize")
	p.settle()
	assert.Equal(t, []string{"stop app app:v1 Resize", "start app app:v1 Resize"}, p.events())
	assert.Equal(t, "2Gi", p.status().Resources.Requests.Memory().String())
	assert.Equal(t, "2", p.resizeState())
}

func TestStatusShowsCPUFloors(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", app(`resources: {requests: {cpu: 1m}, limits: {cpu: 5m}}`))
	shown := p.status().Resources
	assert.Equal(t, []string{"2m", "10m"}, []string{shown.Requests.Cpu().String(), shown.Limits.Cpu().String()})
}

func TestAKubeletWithoutTheGateMakesTheServerRefuseResizes(t *testing.T) {
	p := newWorld(t, fake.Options{Version: "1.33", Kubelet: fake.KubeletOptions{Version: "1.32"}}).run("p", app(oneCPU))
	assert.Nil(t, p.status().Resources)
	assert.ErrorContains(t, p.tryPatch(`spec: {containers: [{name: app, resources: {requests: {cpu: 2}}}]}`, "resize"), "without support for resize")
}
