package fake_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/fake"
)

func slowToStop() fake.Options {
	return withImages(map[string]fake.Image{"app:v1": {StopTime: 10 * time.Second}, "app:v2": {StopTime: 10 * time.Second}})
}

const gated = `{readinessGates: [{conditionType: a/gate}], containers: [{name: app, image: "app:v1"}]}`

func (p *pod) openGate() { p.patch(`status: {conditions: [{type: a/gate, status: "True"}]}`, "status") }

func TestNoOrderOfMovesLetsAGateOvertakeASyncThatHasShown(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", gated)
	p.setImage("app:v2")
	require.True(t, p.step(fake.Observe))
	require.True(t, p.step(fake.Publish))
	p.openGate()
	for !p.ready() {
		require.True(t, p.step(fake.Observe, fake.Publish, fake.Act))
	}
	assert.Equal(t, "app:v2", p.truth("app").Image)
}

func TestAVersionThatWaitedForASyncIsInTheNextStatus(t *testing.T) {
	p := newWorld(t, slowToStop()).run("p", plain)
	for _, image := range []string{"app:v2", "app:v3"} {
		p.setImage(image)
		p.settle()
	}
	p.clock.Step(10 * time.Second)
	assert.Equal(t, []string{"2 docker.io/library/app:v1 true", "3 docker.io/library/app:v2 true"},
		p.trace(func() string {
			return fmt.Sprintf("%s %s %t", p.field("status", "observedGeneration"), p.status().Image, p.ready())
		}))
	assert.True(t, p.truth("app").Stopping)
}

func TestAContainerThatHasRestartedShowsOnlyWhenItsNeighbourHasToo(t *testing.T) {
	p := newWorld(t, withImages(map[string]fake.Image{"other:v2": {PullTime: time.Minute}})).
		run("p", `{containers: [{name: app, image: "app:v1"}, {name: other, image: "other:v1"}]}`)
	before := p.status()
	p.patch(`spec: {containers: [{name: app, image: "app:v2"}, {name: other, image: "other:v2"}]}`)
	p.settle()
	assert.Equal(t, "app:v2", p.truth("app").Image)
	assert.Equal(t, before, p.status())
}

func TestFailedPullsLookLikeACrashLoopForMinutes(t *testing.T) {
	p := newWorld(t, withImages(map[string]fake.Image{"app:gone": {Unpullable: true}})).run("p", plain)
	p.setImage("app:gone")
	p.settle()
	var states []string
	for range 60 {
		states = append(states, p.state())
		p.pass(10 * time.Second)
	}
	const pull, crash = "ImagePullBackOff", "CrashLoopBackOff"
	assert.Equal(t, []string{pull, crash, pull, crash, pull, crash, pull, crash, pull}, slices.Compact(states))
}

func TestAReturnToANameWaitsOnlyInQuickSuccession(t *testing.T) {
	for pause, want := range map[time.Duration]string{time.Second: "CrashLoopBackOff", 10 * time.Second: "Running"} {
		p := newWorld(t, fake.Options{}).run("p", plain)
		for _, image := range []string{"app:v2", "app:v1", "app:v2", "app:v1"} {
			require.Equal(t, "Running", p.state())
			p.pass(pause)
			p.setImage(image)
			p.settle()
		}
		assert.Equal(t, want, p.state(), pause)
		p.pass(10 * time.Second)
		assert.EqualValues(t, 4, p.status().RestartCount)
	}
}

func TestAKilledSandboxStartsThePodAgainFromItsInitContainers(t *testing.T) {
	w := newWorld(t, fake.Options{})
	p := w.run("p", withInit)
	require.NoError(t, w.Kubelet().KillSandbox(p.key))
	w.settle()
	assert.Equal(t, []string{
		"stop side side:v1 Crash", "stop app app:v1 Crash",
		"start side side:v1 Crash", "start init init:v1 Completion", "stop init init:v1 Completion", "start app app:v1 Crash",
	}, w.events())

	never := w.run("never", `{restartPolicy: Never, `+plain[1:])
	require.NoError(t, w.Kubelet().KillSandbox(never.key))
	w.settle()
	assert.Equal(t, "Succeeded", never.field("status", "phase"))
}

func TestARestartedKubeletLosesTrackOfAShutdown(t *testing.T) {
	p := newWorld(t, slowToStop()).run("p", gated)
	p.setImage("app:v2")
	p.settle()
	p.setImage("app:v1")
	p.openGate()

	p.Kubelet().Restart()
	assert.False(t, p.step(fake.Publish, fake.Act), "it has not read the pod yet")
	p.settle()
	assert.True(t, p.ready())
	assert.True(t, p.truth("app").Stopping)

	p.pass(10 * time.Second)
	assert.Equal(t, []string{"stop app app:v1 SpecChange", "start app app:v1 SpecChange"}, p.events())
}
