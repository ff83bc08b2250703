package sequence

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

const gate = "example.test/gate"

// A scene is a Ready pod whose container runs app:1. The test plays its server and its kubelet.
type scene struct {
	t *testing.T
	Input
}

func newScene(t *testing.T, gated bool) *scene {
	s := &scene{t: t, Input: Input{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
	s.aim("app:1")
	var err error
	s.Pod, err = s.Target.NewPod(&corev1.Pod{Spec: s.Target.Template.Spec})
	require.NoError(t, err)
	s.Pod.Generation, s.Pod.Spec.NodeName = 1, "node"
	s.Pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}, {Type: gate, Status: corev1.ConditionTrue}}
	if !gated {
		s.Pod.Spec.ReadinessGates = nil
	}
	s.starts("old", "1")
	s.syncs()
	return s
}

func (s *scene) aim(image string) {
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: image}}}}
	var err error
	s.Target, err = target.New(template, target.Options{Gate: gate, SettlePeriod: 5 * time.Second, Deadline: time.Minute})
	require.NoError(s.t, err)
}

func (s *scene) starts(id, content string) {
	s.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "a", ContainerID: id, Image: s.Pod.Spec.Containers[0].Image, ImageID: "app@sha256:" + content,
		Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}}
}

// syncs acknowledges all that has been written, for Go types with observedGeneration and without.
func (s *scene) syncs() {
	s.Generation = ack.Reading{Observed: s.Pod.Generation, Made: true}
	require.NoError(s.t, json.Unmarshal(fmt.Appendf(nil, `{"observedGeneration":%d}`, s.Pod.Generation), &s.Pod.Status))
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	if status := s.Pod.Status.Conditions[1].Status; status != corev1.ConditionTrue {
		ready.Status, ready.Message = corev1.ConditionFalse, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, gate, status)
	}
	s.Pod.Status.Conditions[0] = ready
}

// pass carries out actions until one is a Wait, and names those that do more than save the record.
func (s *scene) pass() (done []string) {
	for range 10 {
		state, err := Assess(s.Input)
		require.NoError(s.t, err)
		action := Next(state)
		require.NoError(s.t, action.Err)
		switch closed := &s.Pod.Status.Conditions[1]; action.Kind {
		case Wait:
			return done
		case CloseGate:
			closed.Status, closed.Reason = action.GateStatus, "InPlaceUpdate"
			done = append(done, string(action.GateStatus))
		case OpenGates:
			closed.Status, done = corev1.ConditionTrue, append(done, "True")
		case Ask:
			s.Pod.Generation, done = action.Record.Question().Generation(), append(done, "ask")
		case Commit:
			s.Pod.Generation++
			s.Pod.Annotations[s.Target.Keys.Stamp], s.Pod.Spec.Containers[0].Image = action.Values.Stamp, action.Values.Images[0].NewImage
			done = append(done, s.Pod.Spec.Containers[0].Image)
		}
		if s.Pod.Annotations[s.Target.Keys.Progress] = action.Record.Encode(); action.Record.Encode() == "" {
			delete(s.Pod.Annotations, s.Target.Keys.Progress)
		}
	}
	require.FailNow(s.t, "the actions do not end", done)
	return nil
}

func TestEachWriteWaitsForTheAcknowledgementOfTheLast(t *testing.T) {
	type turn struct {
		happens func(*scene)
		want    string
	}
	aim := func(image string) func(*scene) { return func(s *scene) { s.aim(image) } }
	wait := func(d time.Duration) func(*scene) { return func(s *scene) { s.Now = s.Now.Add(d) } }
	restart := func(content string) func(*scene) {
		return func(s *scene) {
			s.starts("new", content)
			s.syncs()
		}
	}
	sync := (*scene).syncs
	for name, c := range map[string]struct {
		gated, overtaken bool
		turns            []turn
	}{
		"other content": {gated: true, turns: []turn{{aim("app:2"), "False"}, {wait(time.Hour), ""}, {sync, "app:2"}, {sync, ""}, {restart("2"), "True"}}},
		"the same content, asked by the gate": {gated: true, turns: []turn{
			{aim("app:2"), "False"}, {sync, "app:2"}, {restart("1"), "Unknown"}, {wait(time.Second), ""}, {sync, "False"}, {sync, "True"},
		}},
		"the same content, asked by toleration": {turns: []turn{
			{aim("app:2"), "app:2"}, {restart("1"), "ask"}, {wait(time.Second), ""}, {sync, "ask"}, {sync, ""},
		}},
		"a drain that is called off": {gated: true, turns: []turn{{aim("app:2"), "False"}, {aim("app:1"), ""}, {sync, "True"}}},
		"one that is never answered": {gated: true, turns: []turn{
			{aim("app:2"), "False"}, {aim("app:1"), ""}, {wait(59 * time.Second), ""}, {wait(time.Second), "True"},
		}},
		"a rollback": {turns: []turn{{aim("app:2"), "app:2"}, {aim("app:1"), ""}, {sync, "app:1"}}},
		"a rollback with no answer": {overtaken: true, turns: []turn{
			{aim("app:2"), "app:2"}, {aim("app:1"), ""}, {wait(4 * time.Second), ""}, {wait(time.Second), "app:1"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.gated)
			for i, turn := range c.turns {
				turn.happens(s)
				require.Equal(t, "["+turn.want+"]", fmt.Sprint(s.pass()), "turn %d", i)
			}
			stored, err := record.Read(s.Pod.Annotations, s.Target.Keys.Progress)
			require.NoError(t, err)
			restart := stored.Container("a").Restart
			assert.Equal(t, c.overtaken, restart != nil && restart.Overtaken)
		})
	}
}
