package fake_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podupdate/podupdate/fake"
)

const limited = `resources: {requests: {cpu: 100m, memory: 16Mi}, limits: {cpu: 200m, memory: 32Mi}}`

func (p *pod) setLimits(limits string) {
	p.t.Helper()
	p.patch(`spec: {containers: [{name: app, resources: {limits: {`+limits+`}}}]}`, "resize")
	p.settle()
}

func (p *pod) memoryInForce() string {
	limits := p.truth("app").LimitsInForce
	return limits.Memory().String()
}

func TestALimitRaisedWhileDownIsCappedByThePodsCgroup(t *testing.T) {
	tests := []struct{ name, others, limits, state, memory string }{
		{"memory", "", "memory: 1Gi", "Running", "32Mi"},
		{"CPU", "", "cpu: 1", "CrashLoopBackOff", "32Mi"},
		{"a sidecar adds to the pod's limit", `{name: a, image: a, restartPolicy: Always, ` + limited + `}`, "cpu: 400m, memory: 1Gi", "Running", "64Mi"},
		{"a larger init container sets it", `{name: a, image: a, resources: {limits: {memory: 48Mi}}}`, "memory: 1Gi", "Running", "48Mi"},
		{"a container with no limit lifts it", `{name: a, image: a}`, "cpu: 1, memory: 1Gi", "Running", "1Gi"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			p := newWorld(t, withImages(map[string]fake.Image{"app:gone": {Unpullable: true}})).
				run("p", `{initContainers: [`+test.others+`], `+app(limited)[1:])
			p.setImage("app:gone")
			p.settle()
			p.setLimits(test.limits)
			p.setImage("app:v2")
			p.settle()
			assert.Equal(t, []string{test.state, test.memory}, []string{p.state(), p.memoryInForce()})
		})
	}
}

func TestAHungryContainerIsKilledUnlessItsLimitRisesInTime(t *testing.T) {
	w := newWorld(t, withImages(map[string]fake.Image{"app:v1": {MemoryBytes: 64 << 20, CrashAfter: time.Second}}))
	killed, saved := w.run("killed", app(limited)), w.run("saved", app(limited))
	assert.True(t, killed.ready())
	saved.setLimits("memory: 128Mi")
	w.pass(time.Second)
	assert.Equal(t, "OOMKilled", killed.status().LastTerminationState.Terminated.Reason)
	assert.Zero(t, saved.status().RestartCount)

	saved.setLimits("memory: 32Mi")
	w.pass(time.Hour)
	assert.Equal(t, []string{"100m InProgress:Error", "128Mi"}, []string{saved.resizeState(), saved.memoryInForce()})
}

func TestVolumesFollowThePodOnlyInPart(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", `{volumes: [
		{name: whole, emptyDir: {medium: Memory}}, {name: capped, emptyDir: {medium: Memory, sizeLimit: 1Mi}}, {name: disk, emptyDir: {}},
		{name: info, downwardAPI: {items: [{path: d/a, fieldRef: {fieldPath: "metadata.labels['a']"}}, {path: dall, fieldRef: {fieldPath: metadata.labels}}]}}], `+
		app(limited + `, volumeMounts: [{name: whole, mountPath: /whole}, {name: capped, mountPath: /capped}, {name: disk, mountPath: /disk},
		{name: info, mountPath: /info}, {name: info, mountPath: /file, subPath: d/a}, {name: info, mountPath: /folder, subPath: d}]`)[1:])
	p.patch(`metadata: {labels: {a: b}}`)
	p.setLimits("memory: 64Mi")

	assert.Equal(t, map[string]int64{"/whole": 32 << 20, "/capped": 1 << 20}, p.truth("app").MemoryVolumes)
	assert.Equal(t, map[string]string{
		"/info/d/a": "b", "/info/dall": `a="b"`, "/file": "", "/folder/a": "", "/var/run/secrets/kubernetes.io/serviceaccount/namespace": "default",
	}, p.truth("app").Files)
}

func TestAnInfeasibleResizeHidesANewContainerUpTo131(t *testing.T) {
	p := newWorld(t, fourCPUs("1.31")).run("p", app(oneCPU+`, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]`))
	before := p.status()
	p.patch(`spec: {containers: [{name: app, image: "app:v2", resources: {requests: {cpu: 9}}}]}`)
	p.settle()
	assert.Equal(t, before, p.status())
	assert.Equal(t, p.get().Spec.Containers[0].Resources, p.truth("app").Resources)

	p.patch(`spec: {containers: [{name: app, ` + oneCPU + `}]}`)
	p.settle()
	assert.Equal(t, p.truth("app").ID, p.status().ContainerID)
	assert.Equal(t, "1", p.resizeState())
}
