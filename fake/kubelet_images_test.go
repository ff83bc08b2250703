package fake_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

func TestANewImageRestartsOnlyItsContainer(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", `{containers: [{name: app, image: "app:v1"}, {name: other, image: "app:v1"}]}`)
	before := p.status()

	p.setImage("app:v2")
	p.settle()

	after := p.status()
	assert.Equal(t, []string{"stop app app:v1 SpecChange", "start app app:v2 SpecChange"}, p.events())
	assert.Equal(t, "docker.io/library/app:v2", after.Image)
	assert.NotEqual(t, before.ImageID, after.ImageID)
	assert.Equal(t, p.truth("app").ID, after.ContainerID)
	assert.Equal(t, before.ContainerID, after.LastTerminationState.Terminated.ContainerID)
	assert.EqualValues(t, 1, after.RestartCount)
	assert.False(t, p.step())
}

func TestAnotherNameForTheSameContentRestartsAndKeepsTheImageID(t *testing.T) {
	tests := map[string]func(digest string) string{
		"alias":          func(string) string { return "mirror.test/app:alias" },
		"full spelling":  func(string) string { return "docker.io/library/app:v1" },
		"tag and digest": func(digest string) string { return "app:v1@" + digest },
		"digest":         func(digest string) string { return "app@" + digest },
		"digest in another repository": func(digest string) string {
			return "other/app@" + digest
		},
	}
	for name, rename := range tests {
		t.Run(name, func(t *testing.T) {
			p := newWorld(t, withImages(map[string]fake.Image{"mirror.test/app:alias": {Content: "app:v1"}})).run("p", plain)
			before := p.status()
			_, digest, _ := strings.Cut(before.ImageID, "@")

			p.setImage(rename(digest))
			p.settle()

			after := p.status()
			assert.Equal(t, []string{before.Image, before.ImageID}, []string{after.Image, after.ImageID})
			assert.NotEqual(t, before.ContainerID, after.ContainerID)
			assert.EqualValues(t, 1, after.RestartCount)
			assert.Equal(t, []string{rename(digest), "app:v1"}, []string{p.truth("app").Image, p.truth("app").Content})
		})
	}
}

func TestImageIDHasARepositoryOnlyIfPulled(t *testing.T) {
	assert.Regexp(t, `^docker.io/library/app@sha256:[0-9a-f]{64}$`, newWorld(t, fake.Options{}).run("p", plain).status().ImageID)
	sideLoaded := withImages(map[string]fake.Image{"app:v1": {SideLoaded: true, Unpullable: true}})
	assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, newWorld(t, sideLoaded).run("p", plain).status().ImageID)
}

func TestAMovedTagReachesOnlyPodsThatPullAlways(t *testing.T) {
	w := newWorld(t, fake.Options{})
	w.run("first", plain)
	require.NoError(t, w.Kubelet().SetImage("app:v1", fake.Image{Content: "rebuilt"}))
	assert.Equal(t, "app:v1", w.run("cached", plain).truth("app").Content)
	assert.Equal(t, "rebuilt", w.run("always", app(`imagePullPolicy: Always`)).truth("app").Content)
}

func TestASlowStopShowsReadyThroughout(t *testing.T) {
	tests := []struct {
		name     string
		stopTime time.Duration
		wait     time.Duration
		exitCode int32
	}{
		{"within the grace period", 5 * time.Second, 5 * time.Second, 0},
		{"killed at its end", time.Hour, 30 * time.Second, 137},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			p := newWorld(t, withImages(map[string]fake.Image{"app:v1": {StopTime: test.stopTime}})).run("p", plain)
			before := p.status()
			p.setImage("app:v2")
			p.settle()
			p.pass(test.wait - time.Second)
			assert.True(t, p.truth("app").Stopping)
			assert.Equal(t, before, p.status())

			p.clock.Step(time.Second)
			assert.Equal(t, []string{"true"}, p.trace(func() string { return fmt.Sprint(p.ready()) }))
			assert.Equal(t, "app:v2", p.truth("app").Image)
			assert.Equal(t, test.exitCode, p.status().LastTerminationState.Terminated.ExitCode)
		})
	}
}

func TestASlowPullComesAfterTheStopAndIsPaidOncePerNode(t *testing.T) {
	w := newWorld(t, withImages(map[string]fake.Image{"app:v2": {PullTime: time.Minute}}))
	first, second := w.run("first", app(`readinessProbe: {exec: {command: [a]}}`)), w.run("second", plain)

	first.setImage("app:v2")
	w.settle()
	assert.False(t, first.truth("app").Running)
	assert.False(t, first.ready(), "the probe notices")
	w.pass(time.Minute)
	assert.True(t, first.ready())

	second.setImage("app:v2")
	w.settle()
	assert.Equal(t, "app:v2", second.truth("app").Image)
}

func TestAnUnpullableImageIsAnOutageUntilItIsReplaced(t *testing.T) {
	p := newWorld(t, withImages(map[string]fake.Image{"app:gone": {Unpullable: true}})).run("p", plain)
	before := p.status()

	p.setImage("app:gone")
	assert.Equal(t, []string{"Running", "ErrImagePull", "ImagePullBackOff"}, p.trace(p.state))
	assert.Equal(t, []string{before.ContainerID, before.ImageID}, []string{p.status().ContainerID, p.status().ImageID})
	assert.False(t, p.ready())
	p.clock.Step(10 * time.Second)
	assert.Equal(t, []string{"ImagePullBackOff", "ErrImagePull", "ImagePullBackOff"}, p.trace(p.state))

	p.setImage("app:v1")
	assert.Equal(t, []string{"2 ImagePullBackOff", "3 ImagePullBackOff", "3 Running"},
		p.trace(func() string { return p.field("status", "observedGeneration") + " " + p.state() }))
	assert.NotEqual(t, before.ContainerID, p.status().ContainerID)
	assert.Equal(t, before.ImageID, p.status().ImageID)
}

func TestImagesThatCannotStart(t *testing.T) {
	w := newWorld(t, fake.Options{})
	assert.Equal(t, "InvalidImageName", w.run("invalid", `{containers: [{name: app, image: "UPPER:case"}]}`).state())
	assert.Equal(t, "ErrImageNeverPull", w.run("never", app(`imagePullPolicy: Never`)).state())
	_, started := w.Kubelet().Container(w.pod("never").key, "app")
	assert.False(t, started)
}

func TestARollbackThatIsSeenLateReallyRunsTheMiddleVersion(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	p.setImage("app:v2")
	require.True(t, p.step(fake.Observe))
	p.setImage("app:v1")

	seen := p.trace(func() string {
		truth := p.truth("app")
		return fmt.Sprintf("generation %s, ready %t, %s running %t", p.field("status", "observedGeneration"), p.ready(), truth.Image, truth.Running)
	})

	assert.Contains(t, seen, "generation 3, ready true, app:v2 running true")
	assert.Equal(t, "generation 3, ready true, app:v1 running true", seen[len(seen)-1])
	assert.EqualValues(t, 2, p.status().RestartCount)
}

func TestACrashAsAPatchLandsRestartsTheOldImageFirst(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	p.setImage("app:v2")
	require.NoError(t, p.Kubelet().Crash(p.key, "app"))
	p.settle()
	assert.Equal(t, []string{"stop app app:v1 Crash", "start app app:v1 Crash", "stop app app:v1 SpecChange", "start app app:v2 SpecChange"}, p.events())
}

func TestAContainerExitsWithTheCodeThatItIsGiven(t *testing.T) {
	for code, reason := range map[int32]string{0: "Completed", 137: "Error", 143: "Error"} {
		p := newWorld(t, fake.Options{}).run("p", plain)
		require.NoError(t, p.Kubelet().Exit(p.key, "app", code))
		require.ErrorContains(t, p.Kubelet().Exit(p.key, "app", code), "no running container")
		p.settle()
		exit := p.status().LastTerminationState.Terminated
		require.NotNil(t, exit)
		assert.Equal(t, code, exit.ExitCode)
		assert.Equal(t, reason, exit.Reason)
		assert.Equal(t, []string{"stop app app:v1 Crash", "start app app:v1 Crash"}, p.events())
	}
}

func TestAnExitCodeThatNoProcessCanHaveIsRefused(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	for _, code := range []int32{-1, 256} {
		require.ErrorContains(t, p.Kubelet().Exit(p.key, "app", code), "not from 0 to 255")
	}
	assert.True(t, p.truth("app").Running)
}

func TestACrashLoopBacksOffUntilAFix(t *testing.T) {
	p := newWorld(t, withImages(map[string]fake.Image{"app:bad": {Crashes: true}})).run("p", plain)
	p.setImage("app:bad")
	assert.Equal(t, []string{"Running", "Error", "CrashLoopBackOff"}, p.trace(p.state))
	var restarts []int32
	for range 4 {
		restarts = append(restarts, p.status().RestartCount)
		p.pass(10 * time.Second)
	}
	assert.Equal(t, []int32{2, 3, 3, 4}, restarts)

	p.setImage("app:v2")
	p.settle()
	assert.True(t, p.ready())
}

func TestAnImageCanCrashLaterOrNeverTurnReady(t *testing.T) {
	late := newWorld(t, withImages(map[string]fake.Image{"app:v1": {Crashes: true, CrashAfter: time.Hour}})).run("p", plain)
	assert.True(t, late.ready())
	for range 2 { // An hour of running forgives the crash before, so neither restart waits.
		late.pass(time.Hour)
		assert.Equal(t, []string{"stop app app:v1 Crash", "start app app:v1 Crash"}, late.events())
	}

	unready := newWorld(t, withImages(map[string]fake.Image{"app:v1": {NeverReady: true}})).run("p", plain)
	assert.Equal(t, "Running", unready.state())
	assert.False(t, unready.ready())
}

func TestSidecarImagesTakeEffectFrom132AndInitImagesNever(t *testing.T) {
	for version, want := range map[string][]string{
		"1.31": nil,
		"1.32": {"stop side app:v1 SpecChange", "start side app:v2 SpecChange"},
	} {
		p := newWorld(t, fake.Options{Version: "1.33", Kubelet: fake.KubeletOptions{Version: version}}).run("p", `{containers: [{name: app, image: "app:v1"}],
			initContainers: [{name: init, image: "app:v1"}, {name: side, image: "app:v1", restartPolicy: Always}]}`)
		p.patch(`spec: {initContainers: [{name: init, image: "app:v2"}, {name: side, image: "app:v2"}]}`)
		p.settle()
		assert.Equal(t, want, p.events(), version)
		assert.Equal(t, "docker.io/library/app:v1", p.get().Status.InitContainerStatuses[0].Image)
	}
}

func TestAFailedPullEndsAPodThatDoesNotAlwaysRestart(t *testing.T) {
	for _, policy := range []string{"Never", "OnFailure"} {
		p := newWorld(t, withImages(map[string]fake.Image{"app:gone": {Unpullable: true}})).
			run("p", `{restartPolicy: `+policy+`, containers: [{name: app, image: "app:v1"}]}`)
		p.setImage("app:v2")
		assert.Equal(t, []string{"Running"}, p.trace(func() string { return p.field("status", "phase") }), policy)
		assert.Equal(t, "app:v2", p.truth("app").Image)

		p.setImage("app:gone")
		p.settle()
		p.setImage("app:v1")
		p.pass(time.Hour)
		assert.Equal(t, corev1.PodSucceeded, p.get().Status.Phase, policy)
		assert.False(t, p.truth("app").Running)
	}
}

func TestAPodWhoseCommandCannotExistOnlyPulls(t *testing.T) {
	w := newWorld(t, withImages(map[string]fake.Image{"app:gone": {Unpullable: true}, "app:v1": {PullTime: time.Minute}}))
	p := w.run("puller", `{nodeName: fake-node, restartPolicy: Never, containers: [
		{name: a, image: "app:v1", command: [/dev/null/none]}, {name: b, image: "app:gone", command: [/dev/null/none]}]}`)
	assert.Equal(t, "ContainerCreating", p.state())
	w.pass(time.Minute)

	statuses := p.get().Status.ContainerStatuses
	assert.Equal(t, "StartError", statuses[0].State.Terminated.Reason)
	assert.NotEmpty(t, statuses[0].ImageID)
	assert.Equal(t, "ImagePullBackOff", statuses[1].State.Waiting.Reason)
	assert.Empty(t, statuses[1].ImageID)
	assert.True(t, w.run("user", plain).ready(), "the image is on the node")
}

func TestEnvKeepsItsValuesUntilARestart(t *testing.T) {
	field := func(name, path string) string {
		return `{name: ` + name + `, valueFrom: {fieldRef: {fieldPath: "` + path + `"}}},`
	}
	resource := func(name, ref string) string {
		return `{name: ` + name + `, valueFrom: {resourceFieldRef: {` + ref + `}}},`
	}
	p := newWorld(t, fake.Options{}).run("p", app(`resources: {requests: {cpu: 100m, memory: 1Gi}}, env: [{name: PLAIN, value: a},`+
		field("LABEL", "metadata.labels['a']")+field("NOTE", "metadata.annotations['a']")+field("NAME", "metadata.name")+
		field("SPACE", "metadata.namespace")+field("UID", "metadata.uid")+field("NODE", "spec.nodeName")+
		field("ACCOUNT", "spec.serviceAccountName")+field("IP", "status.podIP")+field("HOST", "status.hostIP")+
		resource("MILLI", "resource: requests.cpu, divisor: 1m, containerName: app")+resource("CORES", "resource: requests.cpu")+
		resource("UNLIMITED", "resource: limits.memory, divisor: 1Gi")+`]`))
	live := p.get()
	want := map[string]string{
		"PLAIN": "a", "LABEL": "", "NOTE": "", "NAME": "p", "SPACE": "default", "UID": string(live.UID), "NODE": "fake-node", "ACCOUNT": "default",
		"IP": live.Status.PodIP, "HOST": live.Status.HostIP, "MILLI": "100", "CORES": "1", "UNLIMITED": "256",
	}

	p.patch(`metadata: {labels: {a: b}, annotations: {a: c}}`)
	p.patch(`spec: {containers: [{name: app, resources: {requests: {cpu: 1500m}}}]}`, "resize")
	p.settle()
	assert.Equal(t, want, p.truth("app").Env)

	p.setImage("app:v2")
	p.settle()
	want["LABEL"], want["NOTE"], want["MILLI"], want["CORES"] = "b", "c", "1500", "2"
	assert.Equal(t, want, p.truth("app").Env)
}
