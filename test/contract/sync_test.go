package contract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

const (
	slow = 10 * time.Second
	// A node pulls one image at a time, so every slow pull holds up the other scenarios.
	slowToPull = 7 * time.Second
	moment     = 2 * time.Second
	// cannotPull is every reason that a failed pull can show.
	cannotPull = `ErrImagePull|ImagePullBackOff|CrashLoopBackOff`
	gated      = `readinessGates: [{conditionType: a/gate}],`
)

func TestKubeletsMisleadInTheSameWays(t *testing.T) {
	playOnEachNode(t, release.resizesByDefault, map[string]func(*testing.T, *stage){
		"a superseded version shows as ready all through its shutdown":  supersededVersion,
		"a toleration is observed, and restarts nothing":                raisedToleration,
		"a slow pull hides the stop and the rollback":                   slowPull,
		"an opened gate is followed only after the restart":             gateOpensInASync,
		"a closed gate is followed only after the restart":              gateClosesInASync,
		"a slow pull hides a neighbour and delays the deadline":         deadlineInAPull,
		"containers stop one after another":                             stopsInTurn,
		"a killed sandbox restarts the whole pod":                       killedSandbox,
		"failed pulls alternate with a crash loop":                      failedPulls,
		"the reason of a failed pull outlasts the bad name":             lingeringReason,
		"a quick return to a name waits":                                quickReturn,
		"a return to a name after a long run does not wait":             slowReturn,
		"a moved tag reaches the pods that pull":                        movedTag,
		"the image ID is the first of two digests":                      twoDigests,
		"older kubelets lose a limit raised in an OOM loop":             oomLoop,
		"and a memory limit raised while down, until the next resize":   memoryRaisedWhileDown,
		"and a CPU limit raised while down, which prevents the start":   cpuRaisedWhileDown,
		"and a limit raised in the same sync as an image":               raisedWithAnImage,
		"and a limit raised before the first start":                     raisedBeforeTheFirstStart,
		"and a limit raised behind an init container":                   raisedBehindAnInitContainer,
		"newer ones lose a limit raised back to that of the last start": loweredAndRaisedWhileDown,
		"every kubelet loses a limit raised as the sandbox is lost":     raisedWithASandbox,
		"newer kubelets show a new container as started":                inheritedStart,
		"and a new sidecar":                                        inheritedStartOfASidecar,
		"and a container in a new sandbox":                         inheritedStartInANewSandbox,
		"a limit raised by a restart is in force":                  raisedByARestart,
		"a restart that lowers memory can lose a higher CPU limit": loweredByARestart,
		"a container with no limit leaves the pod with none":       noPodLimit,
		"a limit below the usage is an error":                      limitBelowUsage,
		"volumes keep their size, and files mounted by subPath":    volumes,
	})
}

func supersededVersion(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{StopTime: slow}), "").await(`Ready restarts=0`)
	pod.setImage(s.image("v2", fake.Image{StopTime: slow})).awaitSync()
	pod.setImage(s.image("v3", fake.Image{})).stays(`Ready restarts=0 cpu`, moment).assertBehind(1)

	pod.await(`restarts=1`).assertBehind(0)
	pod.stays(`Ready restarts=1 cpu`, moment)
	assert.Equal(t, "v2", s.content(pod.Pod))
	assert.Equal(t, "v3", s.content(pod.await(`Ready restarts=2`).Pod))
}

// The pod has no gate and is never ready, so nothing but the generation could tell of a sync.
func raisedToleration(t *testing.T, s *stage) {
	const unready = `^Running restarts=0 cpu`
	pod := s.start("", s.image("v1", fake.Image{NeverReady: true}), `readinessProbe: {tcpSocket: {port: 1}}`).await(unready).awaitSync()
	container := pod.app().ContainerID
	defaults, err := json.Marshal(pod.Spec.Tolerations)
	require.NoError(t, err)
	for range 3 {
		next := pod.Generation + 1
		pod.patch(fmt.Sprintf(`spec: {tolerations: [%s, {key: podupdate.io/question, operator: Exists, effect: NoExecute, tolerationSeconds: %d}]}`,
			bytes.Trim(defaults, "[]"), next))
		require.Equal(t, next, pod.Generation)
		asked := s.Now()
		pod.awaitSync()
		assert.Less(t, s.Since(asked), 3*slow, "the answer is not to wait for the periodic sync")
	}
	assert.Equal(t, container, pod.stays(unready, moment).app().ContainerID)
	assert.Equal(t, "v1", s.content(pod.Pod))
}

func slowPull(t *testing.T, s *stage) {
	v1 := s.image("v1", fake.Image{})
	pod := s.start("", v1, "").await(`Ready restarts=0`)
	pod.setImage(s.image("v2", fake.Image{PullTime: slowToPull})).awaitSync()
	pod.setImage(v1).stays(`Ready restarts=0 cpu`, moment).assertBehind(1)
	assert.Equal(t, "v1", s.content(pod.await(`Ready restarts=2`).Pod))
}

func deadlineInAPull(t *testing.T, s *stage) {
	pod := s.start("activeDeadlineSeconds: 2,", cluster.Image("v1"), "", `{name: other, image: "`+s.image("v2", fake.Image{PullTime: slowToPull})+`"}`)
	pod.await(`ContainerCreating`).stays(`^Pending restarts=0 ContainerCreating`, 2*moment).await(`^Failed DeadlineExceeded restarts=0 Completed`)
	exit := pod.lastExit()
	assert.GreaterOrEqual(t, exit.FinishedAt.Sub(exit.StartedAt.Time), slowToPull, "it ran all through its neighbour's pull")
}

func gateOpensInASync(t *testing.T, s *stage) {
	pod := s.start(gated, s.image("v1", fake.Image{StopTime: slow}), "").await(`^Running restarts=0 cpu`)
	pod.setImage(s.image("v2", fake.Image{})).awaitSync().setGate("True").await(`Ready`)
	assert.Regexp(t, `^Running Ready restarts=1`, summary(pod.Pod))
	assert.Equal(t, "v2", s.content(pod.Pod))
}

func gateClosesInASync(t *testing.T, s *stage) {
	pod := s.start(gated, s.image("v1", fake.Image{StopTime: slow}), "").setGate("True").await(`Ready restarts=0`)
	pod.setImage(s.image("v2", fake.Image{})).awaitSync().setGate("False").await(`^Running restarts`)
	assert.EqualValues(t, 1, pod.app().RestartCount)
}

func stopsInTurn(t *testing.T, s *stage) {
	v1, v2 := s.image("v1", fake.Image{StopTime: slow}), s.image("v2", fake.Image{})
	pod := s.start("", v1, "", `{name: other, image: "`+v1+`"}`).await(`Ready restarts=0`)
	pod.patch(`spec: {containers: [{name: app, image: "` + v2 + `"}, {name: other, image: "` + v2 + `"}]}`)
	var first, second *corev1.ContainerStateTerminated
	pod.until("both to have restarted", func() bool {
		first, second = pod.app().LastTerminationState.Terminated, pod.Status.ContainerStatuses[1].LastTerminationState.Terminated
		return first != nil && second != nil
	})
	assert.GreaterOrEqual(t, first.FinishedAt.Sub(second.FinishedAt.Time).Abs(), slow)
}

func killedSandbox(t *testing.T, s *stage) {
	pod := s.start(s.initContainer(), s.image("v1", fake.Image{StopTime: slow}), "").await(`Ready restarts=0`)
	address := pod.Status.PodIP
	s.killSandbox(pod.Pod)
	pod.until("the sandbox to be missed", func() bool { return conditionOf(pod, "PodReadyToStartContainers").Status == "False" })
	pod.stays(`Ready restarts=0 cpu`, moment).await(`Ready restarts=1`)
	assert.NotEqual(t, address, pod.Status.PodIP)
	assert.EqualValues(t, 1, pod.Status.InitContainerStatuses[0].RestartCount)
}

func (s *stage) initContainer() string {
	return `initContainers: [{name: init, image: "` + s.image("init", fake.Image{}) + `", command: [sleep, "0"]}],`
}

// Left alone, a kubelet takes two minutes to go round. A change to the pod makes it try sooner.
func failedPulls(t *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{}), "").await(`Ready restarts=0`)
	pod.setImage(s.image("missing", fake.Image{Unpullable: true})).prod(`ErrImagePull|ImagePullBackOff`).prod(`CrashLoopBackOff`)
	assert.Zero(t, pod.lastExit().ExitCode)
	pod.prod(`ErrImagePull|ImagePullBackOff`)
}

func lingeringReason(_ *testing.T, s *stage) {
	pod := s.start("", s.image("v1", fake.Image{}), "").await(`Ready restarts=0`)
	pod.setImage(s.image("missing", fake.Image{Unpullable: true})).prod(cannotPull)
	pod.setImage(s.image("v2", fake.Image{PullTime: slowToPull})).awaitSync().stays(cannotPull, moment).await(`Ready restarts=1`)
}

// returnToAName restarts a container three times, and sets a name whose back-off that has armed.
func returnToAName(s *stage, lastRun time.Duration) *actor {
	v1, v2 := s.image("v1", fake.Image{}), s.image("v2", fake.Image{})
	pod := s.start("", v1, "").await(`Ready restarts=0`)
	pod.setImage(v2).await(`Ready restarts=1`)
	pod.setImage(v1).await(`Ready restarts=2`)
	pod.setImage(v2).await(`Ready restarts=3`)
	return pod.stays(`Ready`, lastRun).setImage(v1).await(`CrashLoopBackOff|restarts=4`)
}

func quickReturn(t *testing.T, s *stage) {
	pod := returnToAName(s, 0)
	assert.Regexp(t, `^Running restarts=3 CrashLoopBackOff`, summary(pod.Pod))
	exited := pod.lastExit().FinishedAt.Time
	assert.GreaterOrEqual(t, pod.await(`Ready restarts=4`).app().State.Running.StartedAt.Sub(exited), 10*time.Second)
}

func slowReturn(t *testing.T, s *stage) {
	assert.Regexp(t, `^Running Ready restarts=4`, summary(returnToAName(s, 11*time.Second).Pod))
}

func movedTag(t *testing.T, s *stage) {
	name := s.push("moving", fake.Image{Content: "old"})
	pulling := s.start("", name, "imagePullPolicy: Always").await(`Ready`)
	cached := s.start("", name, "imagePullPolicy: IfNotPresent").await(`Ready`)
	before := cached.app().ImageID
	s.push("moving", fake.Image{Content: "new"})
	awayAndBack := func(pod *actor) string {
		pod.setImage(s.image("missing", fake.Image{Unpullable: true})).prod(cannotPull)
		return s.content(pod.setImage(name).await(`Ready restarts=1`).Pod)
	}

	assert.Equal(t, "old", awayAndBack(cached))
	assert.Equal(t, before, cached.app().ImageID)
	assert.Equal(t, "new", awayAndBack(pulling))
	assert.NotEqual(t, before, pulling.app().ImageID)
	assert.Equal(t, "new", s.content(s.start("", name, "imagePullPolicy: IfNotPresent").await(`Ready`).Pod), "the pull moved the node's tag")
}

func twoDigests(t *testing.T, s *stage) {
	first, second := s.pushTwice(fake.Image{Content: "v1"})
	digest := func(name string) string { return name[strings.Index(name, "@")+1:] }
	pod := s.start("", second, "").await(`Ready`)
	assert.Equal(t, digest(second), digest(pod.app().ImageID))
	assert.Equal(t, digest(first), digest(pod.setImage(first).await(`Ready restarts=1`).app().ImageID))
	assert.Equal(t, digest(first), digest(pod.setImage(second).await(`Ready restarts=2`).app().ImageID))
}

// A restart disturbs every pod on the node, so this cannot play beside the other scenarios.
func TestKubeletsForgetTheSameThingsInARestart(t *testing.T) {
	playOnEachNode(t, release.resizesByDefault, map[string]func(*testing.T, *stage){"in the middle of a shutdown": func(t *testing.T, s *stage) {
		v1, v2 := s.image("v1", fake.Image{StopTime: 2 * slow}), s.image("v2", fake.Image{})
		probed := s.start("", v2, `readinessProbe: {exec: {command: [sleep, "0"]}, periodSeconds: 1, successThreshold: 3, timeoutSeconds: 9}`)
		forward, back := s.start(gated, v1, ""), s.start("", v1, "")
		probed.await(`Ready`).stays(`Ready`, slow)
		forward.await(`^Running restarts=0 cpu`)
		back.await(`Ready`)
		forward.setImage(v2).awaitSync().stays("", moment).setGate("True")
		back.setImage(v2).awaitSync().stays("", moment).setImage(v1)

		s.restartKubelet()

		if s.server.minor < 35 {
			probed.await(`^Running restarts=0 cpu`)
		} else {
			probed.stays(`Ready`, moment)
		}
		assert.Regexp(t, `^Running Ready restarts=0`, summary(forward.await(`Ready`).Pod), "the gate no longer waits for the restart")
		forward.assertBehind(0)
		assert.Equal(t, "v1", s.content(forward.Pod))
		back.awaitSync()
		assert.Regexp(t, `^Running Ready restarts=0`, summary(back.Pod), "nothing shows that the container is about to exit")

		probed.await(`Ready restarts=0`)
		assert.Equal(t, "v2", s.content(forward.await(`Ready restarts=1`).Pod))
		assert.Equal(t, "v1", s.content(back.await(`Ready restarts=1`).Pod))
	}})
}
