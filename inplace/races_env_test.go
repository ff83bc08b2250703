package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// labelReader returns a rig whose container b reads the label app.
func labelReader(t *testing.T, choice inplace.StaleEnv) *rig {
	r := running(t, b(readsAppLabel))
	r.options.StaleEnv = choice
	return r
}

func (r *rig) labelRead() string { return r.truth("b").Env["APP"] }

func (r *rig) hasLabel(value string) func() bool {
	return func() bool { return r.pod().Labels["app"] == value }
}

// finishesWithAgent plays an agent, which restarts b under a False gate if b has another label than the pod.
func (r *rig) finishesWithAgent(label string) {
	r.t.Helper()
	r.alternate("the update is done", func() {
		gate, truth := condition.Get(r.pod(), inplace.DefaultGate), r.truth("b")
		if gate.Status == corev1.ConditionFalse && !r.ready() && truth.Running && r.labelRead() != r.pod().Labels["app"] {
			r.crash("b")
		}
		r.inch()
	}, func() bool { return r.reconcile().Phase == inplace.Done })
	require.Equal(r.t, label, r.labelRead())
	r.finishesTruly()
	require.Equal(r.t, label, r.labelRead())
}

func TestRaceAResizeThatWasNeverSentCastsNoDoubtOnAnEnvValue(t *testing.T) {
	r := running(t, b(readsCPUOfA))
	r.options.StaleEnv = inplace.StaleEnvRestart
	r.aim(a(cpu("200m"))).failToResize()
	r.crash("b")
	r.settle()
	require.EqualValues(t, 1, r.shown("b").RestartCount)

	r.aim().finishesTruly()
	require.Equal(t, "100", r.truth("b").Env["CPU"])
	require.Empty(t, r.restarted())
}

func TestRaceADroppedLabelCastsNoDoubtOnAnEnvValue(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvRestart)
	r.Admit(func(admission fake.Admission) error {
		admission.Pod.Labels, admission.Pod.Spec.Containers = admission.Old.Labels, admission.Old.Spec.Containers
		return nil
	})
	r.aim(b(image("2")), labels("app: x")).reaches(inplace.Stalled, inplace.ReasonChangeDropped)
	r.crash("b")
	r.settle()
	require.EqualValues(t, 1, r.shown("b").RestartCount)
	require.Equal(t, "db", r.pod().Labels["app"])

	// With this choice, a doubt would stall the update.
	r.options.StaleEnv = inplace.StaleEnvRecreate
	r.aim().finishesTruly()
	require.Equal(t, "db", r.labelRead())
	require.Empty(t, r.restarted())
}

// The container that is about to start comes from the spec before the change.
func TestRaceAValueChangesWhileItsReaderRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		base     []string
		change   string
		read     func(fake.Container) string
		old, new string
	}{
		"a size": {list(b(readsCPUOfA)), a(cpu("200m")), func(c fake.Container) string { return c.Env["CPU"] }, "100", "200"},
		"a mounted label": {
			list(b(`volumeMounts: [{name: info, mountPath: /app, subPath: app}]`),
				spec(`volumes: [{name: info, downwardAPI: {items: [{path: app, fieldRef: {fieldPath: "metadata.labels['app']"}}]}}]`)),
			labels("app: x"), func(c fake.Container) string { return c.Files["/app"] }, "db", "x",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, append(c.base, b(image("slow")))...)
			r.options.StaleEnv = inplace.StaleEnvRestart
			r.aim(b(image("2"))).sendContainers()
			r.settle()
			require.True(t, r.truth("b").Stopping)

			r.aim(b(image("2")), c.change).until("the new image runs", func() bool { return r.truth("b").Image == "hub/app:2" })
			require.Equal(t, c.old, c.read(r.truth("b")))
			r.finishesTruly()
			require.Equal(t, c.new, c.read(r.truth("b")))
			require.Equal(t, list("b", "b"), r.restarted())
		})
	}
}

func TestRaceAContainerStartsAgainJustBeforeALabelGoesBack(t *testing.T) {
	exit := func(code int32) func(*rig) error {
		return func(r *rig) error { return r.Kubelet().Exit(r.key, "b", code) }
	}
	for name, end := range map[string]func(*rig) error{
		"its sandbox dies": func(r *rig) error { return r.Kubelet().KillSandbox(r.key) },
		"it crashes":       exit(1), "it ends with 0": exit(0), "it gets SIGKILL": exit(137), "it gets SIGTERM": exit(143),
	} {
		t.Run(name, func(t *testing.T) {
			r := labelReader(t, inplace.StaleEnvAgent)
			r.aim(labels("app: x")).reaches(inplace.Waiting, inplace.ReasonAwaitingAgent)
			r.settle()
			require.NoError(t, end(r))
			r.move(fake.Act)
			r.aim().untilUnseen("the label is back", r.hasLabel("db"))
			require.Equal(t, "x", r.labelRead())
			require.Zero(t, r.shown("b").RestartCount, "the status has yet to show the new container")

			r.expectWaiting()
			r.finishesWithAgent("db")
			require.Empty(t, r.restarted())
		})
	}
}

func TestRaceALabelGoesBackJustAfterTheAgentsRestart(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvAgent)
	r.aim(labels("app: x")).reaches(inplace.Waiting, inplace.ReasonAwaitingAgent)
	r.settle()
	r.crash("b")
	r.settle()
	r.expectWaiting()
	r.pass(4 * time.Second)
	r.aim().untilUnseen("the label is back", r.hasLabel("db"))
	require.Equal(t, "x", r.labelRead())
	require.Equal(t, r.truth("b").ID, r.shown("b").ContainerID)

	// The agent may be stopping the new container, which can take its termination grace period.
	r.expectWaiting()
	r.pass(20 * time.Second)
	r.expectWaiting()
	r.finishesWithAgent("db")
	require.EqualValues(t, 2, r.truth("b").RestartCount)
}

func TestRaceAnAgentsRestartFollowsOneThatHasToBeProven(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvAgent)
	before := r.shown("b")
	r.aim(b(image("alias"))).sendContainers()
	r.settle()
	r.expectWaiting()
	require.NotEqual(t, before.ContainerID, r.shown("b").ContainerID)
	require.Equal(t, before.ImageID, r.shown("b").ImageID, "the status cannot tell which name it started from")

	r.aim(b(image("alias")), labels("app: x")).reaches(inplace.Waiting, inplace.ReasonAwaitingAgent)
	r.settle()
	r.finishesWithAgent("x")
	require.Equal(t, list("b"), r.restarted())
	require.EqualValues(t, 2, r.truth("b").RestartCount)
}

func TestRaceALabelChangesAgainAfterARollbackThatOvertookItsRestart(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvRestart)
	r.aim(b(image("2")), labels("app: x")).sendContainers()
	r.aim(labels("app: x")).overtake()
	r.crash("b")
	r.move(fake.Observe, fake.Act, fake.Publish)
	require.Equal(t, list("hub/app:1", "x"), list(r.truth("b").Image, r.labelRead()))
	require.Empty(t, r.restarted(), "the kubelet never saw the second image")

	r.aim().finishesTruly()
	require.Equal(t, "db", r.labelRead())
	require.Equal(t, list("b"), r.restarted())
}

func TestRaceARollbackOvertakesTheRestartOfAContainerThatIsDown(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvRestart)
	for range 2 {
		r.crash("b")
		r.settle()
	}
	r.aim(b(image("2")), labels("app: x")).sendContainers()
	r.aim(labels("app: x")).overtake()
	require.True(t, r.showsBackOff("b"))
	r.restartFromOldSpec(15 * time.Second)
	require.True(t, r.truth("b").Running)
	require.Equal(t, list("hub/app:1", "db"), list(r.truth("b").Image, r.labelRead()))

	r.finishesTruly()
	require.Equal(t, "x", r.labelRead())
	require.Equal(t, list("b"), r.restarted())
}

func TestRaceALabelChangesUnderANewContainerThatHasYetToStayUp(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvRestart)
	r.aim(b(image("2")), labels("app: x")).sendContainers()
	r.settle()
	r.crash("b")
	r.settle()
	r.expectWaiting()
	require.True(t, r.truth("b").Running)
	require.Equal(t, list("hub/app:2", "x"), list(r.truth("b").Image, r.labelRead()))

	r.aim(b(image("2")), labels("app: z")).finishesTruly()
	require.Equal(t, "z", r.labelRead())
	require.Equal(t, list("b", "b"), r.restarted())
}

func TestRaceAMistypedTagKeepsItsReasonBesideDoubtAboutAnEnvValue(t *testing.T) {
	r := running(t, b(readsCPUOfA))
	r.aim(a(cpu("200m")), b(image("2"))).sendContainers()
	r.crash("b")
	r.move(fake.Act)
	require.EqualValues(t, 1, r.truth("b").RestartCount)
	require.Equal(t, "100", r.truth("b").Env["CPU"], "it started before the kubelet saw the resize")
	r.settle()

	r.aim(a(cpu("200m")+", "+image("bad"))).reaches(inplace.Stalled, inplace.ReasonImagePullFailed)
	for start := r.clock.Now(); r.clock.Since(start) < time.Minute; r.inch() {
		r.expect(inplace.Stalled, inplace.ReasonImagePullFailed)
	}
	r.aim(a(cpu("200m")+", "+image("2"))).until("the tag is mended", func() bool { return r.truth("a").Image == "hub/app:2" })
	r.endsAs(inplace.Stalled, inplace.ReasonStaleEnv)
	require.Equal(t, list("a"), r.restarted())
}

func TestRaceAnotherNameForTheSameContentCrashesAheadOfARollback(t *testing.T) {
	r := labelReader(t, inplace.StaleEnvRestart)
	before := r.shown("b")
	r.setImage("alias", fake.Image{Content: "1", Crashes: true})
	r.aim(b(image("alias")), labels("app: x")).reaches(inplace.Stalled, inplace.ReasonContainerCrashed)
	require.Equal(t, before.ImageID, r.shown("b").ImageID)
	require.GreaterOrEqual(t, r.shown("b").RestartCount, int32(2))

	r.aim(labels("app: x")).finishesTruly()
	require.Equal(t, list("hub/app:1", "x"), list(r.truth("b").Image, r.labelRead()))
	require.Equal(t, list("b"), r.restarted())
}
