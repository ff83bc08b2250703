package ack

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/podview"
)

const (
	gate = "example.test/gate"

	// These are the kubelet's messages on the condition Ready.
	saysFalse   = `the status of pod readiness gate "example.test/gate" is not "True", but False`
	saysUnknown = `the status of pod readiness gate "example.test/gate" is not "True", but Unknown`
	saysUnset   = `corresponding condition of pod readiness gate "example.test/gate" does not exist.`
	saysOther   = `the status of pod readiness gate "other" is not "True", but False`
	saysUnready = `containers with unready status: [a]`
)

// A scene is a pod of generation 2. It is Ready if says is empty.
type scene struct {
	gate     corev1.ConditionStatus
	says     string
	observed int64
	overdue  bool
}

func (s scene) pod(t *testing.T) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node"}}
	pod.Generation = 2
	// Only newer Go types keep this.
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"observedGeneration":%d}`, s.observed), &pod.Status))
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, Message: s.says}}
	if s.says == "" {
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
	}
	if s.gate != "" {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: gate, Status: s.gate, Reason: podview.ClosedForUpdate})
	}
	return pod
}

func (s scene) kubelet(t *testing.T) Kubelet {
	return Of(s.pod(t), gate, Reading{Observed: s.observed, Made: true}, s.overdue)
}

func TestWordsThatAnotherControllerPutsIntoReadyAreNoEcho(t *testing.T) {
	pod := scene{gate: corev1.ConditionFalse, says: saysFalse}.pod(t)
	ready := &pod.Status.Conditions[0]
	ready.Reason = "ReadinessGatesNotReady"
	assert.False(t, Of(pod, gate, Reading{}, false).Answers("False"))
	assert.True(t, Of(pod, gate, Reading{}, false).EchoLags())
	ready.LastTransitionTime = metav1.Now()
	assert.True(t, Of(pod, gate, Reading{}, false).Answers("False"))
}

func TestTheEchoIsWhatReadySaysOfOurGate(t *testing.T) {
	for says, want := range map[string]corev1.ConditionStatus{
		"":                             "True",
		saysFalse:                      "False",
		saysUnknown:                    "Unknown",
		saysUnset:                      podview.GateUnset,
		saysOther:                      "True",
		saysOther + ", " + saysUnknown: "Unknown",
		saysUnready:                    "",
		`pod readiness gate "example.test/gate" is shut`: "",
	} {
		assert.Equal(t, want, echoOf(scene{gate: "False", says: says}.pod(t), gate), says)
		assert.Empty(t, echoOf(scene{says: says}.pod(t), gate), "with no gate: %s", says)
	}
}

func TestAGateClosesToTheStatusThatTheKubeletDoesNotRepeat(t *testing.T) {
	for name, c := range map[string]struct {
		says, reason string
		status       corev1.ConditionStatus
		asks         Question
	}{
		"a ready pod":                      {"", "", "False", "False"},
		"the last close is still repeated": {saysFalse, "", "Unknown", "Unknown"},
		"so is the last question":          {saysUnknown, "", "False", "False"},
		"no echo":                          {saysUnready, "", "False", ""},
		"an earlier release did not wait":  {"", "UnknownDrainCalledOff", "False", ""},
	} {
		pod := scene{gate: "True", says: c.says}.pod(t)
		pod.Status.Conditions[1].Reason = c.reason
		status, asks := Close(pod, gate)
		assert.Equal(t, c.status, status, name)
		assert.Equal(t, c.asks, asks, name)
	}
}

func TestOnlyTheAwaitedAnswerCounts(t *testing.T) {
	for name, c := range map[string]struct {
		scene
		asked Question
		want  bool
	}{
		"the echo":              {scene{gate: "False", says: saysFalse}, "False", true},
		"an earlier echo":       {scene{gate: "Unknown", says: saysFalse}, "Unknown", false},
		"unready, with no echo": {scene{gate: "False", says: saysUnready, observed: 2}, "False", false},
		"no question":           {scene{gate: "False", says: saysUnready, observed: 2}, "", false},
		"the generation":        {scene{observed: 2}, "2", true},
		"a later generation":    {scene{observed: 2}, "1", true},
		"an earlier generation": {scene{observed: 1}, "2", false},
		"no generation":         {scene{}, "2", false},
	} {
		assert.Equal(t, c.want, c.kubelet(t).Answers(c.asked), name)
	}
}

func TestOneQuestionIsOutAtATimeAndTheGateGoesFirst(t *testing.T) {
	for name, c := range map[string]struct {
		scene
		asked, want         Question
		fixedGate, expected bool
	}{
		"False is repeated":           {scene: scene{gate: "False", says: saysFalse, observed: 2}, want: "Unknown", expected: true},
		"Unknown is repeated":         {scene: scene{gate: "Unknown", says: saysUnknown}, want: "False", expected: true},
		"the echo lags":               {scene: scene{gate: "Unknown", says: saysFalse, observed: 2}, expected: true},
		"the generation lags":         {scene: scene{gate: "False", says: saysFalse, observed: 1}, expected: true},
		"the gate must not move":      {scene: scene{gate: "False", says: saysFalse, observed: 2}, fixedGate: true, want: "3", expected: true},
		"the gate is open":            {scene: scene{gate: "True", observed: 2}, want: "3", expected: true},
		"no echo":                     {scene: scene{gate: "False", says: saysUnready, observed: 2}, want: "3", expected: true},
		"no echo and no generation":   {scene: scene{gate: "False", says: saysUnready}},
		"the toleration was lost":     {scene: scene{observed: 2}, asked: "3"},
		"a dead kubelet, overdue":     {scene: scene{says: saysUnready, observed: 1, overdue: true}, expected: true},
		"one that is behind, overdue": {scene: scene{observed: 1, overdue: true}, expected: true},
		"an up-to-date one, overdue":  {scene: scene{observed: 2, overdue: true}, want: "3", expected: true},
	} {
		question, expected := c.kubelet(t).Next(c.asked, !c.fixedGate)
		assert.Equal(t, c.want, question, name)
		assert.Equal(t, c.expected, expected, name)
	}
}

func TestEveryQuestionUsesTheSameToleration(t *testing.T) {
	theirs := corev1.Toleration{Key: "theirs"}
	ours := func(seconds int64) corev1.Toleration {
		return corev1.Toleration{Key: TolerationKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To(seconds)}
	}
	for name, c := range map[string]struct{ has, want []corev1.Toleration }{
		"the first":   {[]corev1.Toleration{theirs}, []corev1.Toleration{theirs, ours(7)}},
		"a later one": {[]corev1.Toleration{ours(3), theirs}, []corev1.Toleration{ours(7), theirs}},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: c.has}}
		before := pod.DeepCopy()
		assert.Equal(t, c.want, Question("7").Tolerations(pod), name)
		assert.Equal(t, before, pod, name)
	}
}
