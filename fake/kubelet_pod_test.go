package fake_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

const withInit = `{containers: [{name: app, image: "app:v1"}],
	initContainers: [{name: side, image: "side:v1", restartPolicy: Always}, {name: init, image: "init:v1"}]}`

func TestAPodIsBoundAndStartsInOrder(t *testing.T) {
	p := newWorld(t, fake.Options{}).create("p", withInit)
	assert.Equal(t, []string{"Pending none", "Pending PodInitializing", "Running Running"},
		p.trace(func() string { return p.field("status", "phase") + " " + p.state() }))
	assert.Equal(t, []string{"start side side:v1 Creation", "start init init:v1 Creation", "stop init init:v1 Completion", "start app app:v1 Creation"}, p.events())
	assert.Equal(t, p.Kubelet().NodeName(), p.get().Spec.NodeName)
	assert.True(t, p.ready())
}

func TestPodsThatAreGatedOrElsewhereAreLeftAlone(t *testing.T) {
	w := newWorld(t, fake.Options{})
	assert.Equal(t, "none", w.run("elsewhere", `{nodeName: other, containers: [{name: app, image: a}]}`).state())
	assert.Equal(t, "none", w.run("unclaimed", `{schedulerName: other, containers: [{name: app, image: a}]}`).state())
	gated := w.run("gated", `{schedulingGates: [{name: a}], containers: [{name: app, image: a}]}`)
	assert.Empty(t, gated.get().Spec.NodeName)
	gated.patch(`spec: {schedulingGates: null}`)
	w.settle()
	assert.True(t, gated.ready())
}

func TestAFullNodeRejectsPodsThatNameItAndLeavesOthersPending(t *testing.T) {
	for name, reason := range map[corev1.ResourceName]string{corev1.ResourceCPU: "OutOfcpu", corev1.ResourcePods: "OutOfpods"} {
		w := newWorld(t, fake.Options{Kubelet: fake.KubeletOptions{Capacity: corev1.ResourceList{name: resource.MustParse("1")}}})
		first := w.run("first", app(oneCPU))
		rejected := w.run("rejected", `{nodeName: fake-node, containers: [{name: app, image: a, `+oneCPU+`}]}`).get().Status
		assert.Equal(t, []string{"Failed", reason}, []string{string(rejected.Phase), rejected.Reason})

		waiting := w.run("waiting", app(oneCPU))
		assert.Equal(t, "Unschedulable", waiting.field("status", "conditions", "PodScheduled", "reason"))
		require.NoError(t, w.Client().Delete(w.ctx, first.get()))
		w.settle()
		assert.True(t, waiting.ready())
	}
}

func TestReadyFollowsTheGateOnlyOnceTheKubeletHasSeenIt(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", `{readinessGates: [{conditionType: a/gate}], containers: [{name: app, image: "app:v1"}]}`)
	assert.Equal(t, "ReadinessGatesNotReady", p.field("status", "conditions", "Ready", "reason"))
	gate := func(status string) { p.patch(`status: {conditions: [{type: a/gate, status: "`+status+`"}]}`, "status") }
	gate("True")
	p.settle()
	require.True(t, p.ready())

	gate("False")
	p.setImage("app:v2")
	require.True(t, p.step(fake.Observe))
	require.True(t, p.step(fake.Act))
	assert.True(t, p.Kubelet().TakeEvents()[0].PodReady, "the stop came before the drain")
	p.settle()
	assert.False(t, p.ready())

	p.Kubelet().TakeEvents()
	p.setImage("app:v3")
	p.settle()
	assert.False(t, p.Kubelet().TakeEvents()[0].PodReady)
}

func TestStatusWritesKeepWhatOthersWrote(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	p.patch(`status: {future: {a: b}, conditions: [{type: a/mine, status: "True", future: c}]}`, "status")
	p.setImage("app:v2")
	p.settle()
	assert.Equal(t, "b", p.field("status", "future", "a"))
	assert.Equal(t, "c", p.field("status", "conditions", "a/mine", "future"))
}

func TestTheKubeletRepairsAStatusThatWasOverwritten(t *testing.T) {
	for _, damage := range []string{`conditions: null`, `containerStatuses: null`, `phase: Pending`} {
		p := newWorld(t, fake.Options{}).run("p", plain)
		before := p.get().Status
		p.patch(`status: {`+damage+`}`, "status")
		p.settle()
		assert.Equal(t, before, p.get().Status, damage)
	}
}

func TestAPodThatSomeoneMarksFailedStops(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	p.patch(`status: {phase: Failed, reason: Evicted}`, "status")
	p.settle()
	assert.Equal(t, []string{"stop app app:v1 Termination"}, p.events())
	assert.Equal(t, "Failed Evicted", p.field("status", "phase")+" "+p.field("status", "reason"))
}

func TestADeadlineFailsThePodWhenItsAgeIsReached(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	p.patch(`spec: {activeDeadlineSeconds: 100}`)
	p.pass(99 * time.Second)
	assert.True(t, p.ready())
	p.patch(`spec: {activeDeadlineSeconds: 50}`)
	p.settle()
	assert.Equal(t, "Failed DeadlineExceeded", p.field("status", "phase")+" "+p.field("status", "reason"))
	assert.False(t, p.truth("app").Running)
}

func TestRestartPolicyDecidesWhatACrashEnds(t *testing.T) {
	tests := []struct{ policy, crashing, phase, state string }{
		{"Never", "app:v1", "Failed", "Error"},
		{"OnFailure", "app:v1", "Running", "CrashLoopBackOff"},
		{"Never", "init:v1", "Failed", "PodInitializing"},
		{"Always", "init:v1", "Pending", "PodInitializing"},
	}
	for _, test := range tests {
		p := newWorld(t, withImages(map[string]fake.Image{test.crashing: {Crashes: true}})).run("p", `{restartPolicy: `+test.policy+", "+withInit[1:])
		assert.Equal(t, []string{test.phase, test.state}, []string{p.field("status", "phase"), p.state()}, test)
		assert.Equal(t, test.phase != "Failed", p.truth("side").Running, test)
	}
}

func TestAGracefulDeletionWaitsForTheContainersSidecarsLast(t *testing.T) {
	p := newWorld(t, withImages(map[string]fake.Image{"app:v1": {StopTime: 5 * time.Second}})).run("p", withInit)
	require.NoError(t, p.Client().Delete(p.ctx, p.get()))
	p.settle()
	assert.Equal(t, []string{"stop app app:v1 Termination"}, p.events())
	assert.True(t, p.exists())

	p.pass(5 * time.Second)
	assert.Equal(t, []string{"stop side side:v1 Termination"}, p.events())
	assert.False(t, p.exists())
	assert.False(t, p.step())
}

func TestNothingOfAReplacedPodLandsOnItsSuccessor(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	old := p.get()
	require.NoError(t, p.Client().Delete(p.ctx, old, client.GracePeriodSeconds(0)))
	p.create("p", `{containers: [{name: app, image: "app:v2"}, {name: other, image: "app:v2"}]}`)
	require.NoError(t, p.Kubelet().Crash(p.key, "app"))

	require.True(t, p.step(fake.Publish))
	assert.Equal(t, "none", p.state())
	assert.Equal(t, old.UID, p.truth("app").PodUID)

	p.settle()
	assert.Equal(t, p.get().UID, p.truth("app").PodUID)
	assert.Zero(t, p.status().RestartCount)
}

func TestTheSameStepsGiveTheSameCluster(t *testing.T) {
	play := func() ([]fake.Request, []fake.Event, *corev1.Pod) {
		p := newWorld(t, fake.Options{}).create("p", withInit)
		for i := range 40 {
			p.step([]fake.Move{fake.Act, fake.Observe, fake.Act, fake.Publish}[i%4])
			if i%9 == 0 {
				p.setImage(fmt.Sprint("app:", i))
			}
		}
		return p.TakeRequests(), p.Kubelet().TakeEvents(), p.get()
	}
	requests, events, live := play()
	requestsAgain, eventsAgain, liveAgain := play()
	assert.NotEmpty(t, events)
	assert.Equal(t, requests, requestsAgain)
	assert.Equal(t, events, eventsAgain)
	assert.Equal(t, live, liveAgain)
}

func TestARunningKubeletFollowsPodsAndTheClock(t *testing.T) {
	opts := withImages(map[string]fake.Image{"app:v1": {PullTime: time.Hour}})
	opts.RunKubelet = true
	w := newWorld(t, opts)
	p := w.create("p", plain)
	eventually(t, func() bool {
		w.clock.Step(time.Minute)
		return p.ready()
	})
	require.NoError(t, w.Kubelet().Crash(p.key, "app"))
	eventually(t, func() bool { return p.status().RestartCount == 1 })
	require.NoError(t, w.Client().Delete(w.ctx, p.get()))
	eventually(t, func() bool { return !p.exists() })
}

// eventually's limit only keeps a broken test from hanging.
func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 2*time.Millisecond)
}

func TestASecondKubeletTakesItsVersionFromTheServer(t *testing.T) {
	w := newWorld(t, fourCPUs("1.32.7"))
	for range 2 { // The second takes over the node of the first.
		second, err := fake.NewKubelet(w.ctx, w.Config(), fake.KubeletOptions{NodeName: "second"})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(w.ctx)
		done := make(chan error)
		go func() { done <- second.Run(ctx) }()
		p := w.create("p", plain)
		eventually(t, p.ready)
		assert.NotNil(t, p.status().Resources, "discovery shows that the gate is on")
		cancel()
		require.NoError(t, <-done)
		require.NoError(t, w.Client().Delete(w.ctx, p.get(), client.GracePeriodSeconds(0)))
	}
	node := &corev1.Node{}
	require.NoError(t, w.Client().Get(w.ctx, types.NamespacedName{Name: "second"}, node))
	assert.Equal(t, "v1.32.7", node.Status.NodeInfo.KubeletVersion)
}

func TestKubeletMistakesAreNamed(t *testing.T) {
	p := newWorld(t, fake.Options{}).run("p", plain)
	k, missing := p.Kubelet(), p.pod("missing").key
	second := func(_ any, err error) error { return err }
	require.NoError(t, p.Client().Create(p.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "real"}}))

	assert.ErrorContains(t, second(k.Step(p.ctx, p.key, "Jump")), "Jump for pod default/p: no such move")
	assert.ErrorContains(t, second(k.Step(p.ctx, types.NamespacedName{Name: "p"})), "needs a namespace")
	assert.ErrorContains(t, k.Crash(p.key, "other"), `no running container "other"`)
	assert.ErrorContains(t, k.KillSandbox(missing), "has no sandbox")
	assert.ErrorContains(t, k.SetImage("app", fake.Image{MemoryBytes: -1}), "negative MemoryBytes")
	assert.ErrorContains(t, k.FailNextResize(missing, "a"), "has not been observed")
	assert.ErrorContains(t, k.SetImage("app", fake.Image{PullTime: -1}), "negative duration")
	assert.ErrorContains(t, second(fake.NewKubelet(p.ctx, nil, fake.KubeletOptions{})), "config is nil")
	assert.ErrorContains(t, second(fake.NewKubelet(p.ctx, p.Config(), fake.KubeletOptions{NodeName: "real"})), "belongs to another kubelet")

	confined, err := fake.NewKubelet(p.ctx, p.Config(), fake.KubeletOptions{NodeName: "confined", Namespace: "other"})
	require.NoError(t, err)
	assert.ErrorContains(t, second(confined.Step(p.ctx, p.key)), "outside its namespace")

	require.NoError(t, k.Crash(p.key, "app"))
	p.Close()
	assert.ErrorContains(t, second(k.Step(p.ctx, p.key)), "closed")
	assert.ErrorContains(t, second(k.Step(p.ctx, missing)), "closed")
	assert.ErrorContains(t, k.Settle(p.ctx), "closed")
	assert.ErrorContains(t, second(fake.NewKubelet(p.ctx, p.Config(), fake.KubeletOptions{})), "reading /version")
}
