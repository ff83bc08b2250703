package condition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
)

func TestOnlyAPresentTrueConditionIsTrue(t *testing.T) {
	pod := podWith(
		corev1.PodCondition{Type: "Yes", Status: corev1.ConditionTrue},
		corev1.PodCondition{Type: "No", Status: corev1.ConditionFalse},
		corev1.PodCondition{Type: "Unsure", Status: corev1.ConditionUnknown},
	)
	for i, want := range []bool{true, false, false} {
		present := &pod.Status.Conditions[i]
		assert.Same(t, present, condition.Get(pod, present.Type))
		assert.Equal(t, want, condition.IsTrue(pod, present.Type), present.Type)
	}
	for _, without := range []*corev1.Pod{pod, nil} {
		assert.Nil(t, condition.Get(without, "Absent"))
		assert.False(t, condition.IsTrue(without, "Absent"))
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() { condition.IsTrue(pod, "Unsure") }))
}
