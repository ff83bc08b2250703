package condition_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/podadapter"
)

// These tests pin what is sent. What a server makes of it is tested in test/conditions.

type sent struct {
	patchType types.PatchType
	body      string
	manager   string
	force     bool
}

// recorder has only PatchPodStatus: any other call panics.
type recorder struct {
	podadapter.AdapterWithPatch
	answer *corev1.Pod
	err    error
	sent   []sent
}

func (r *recorder) PatchPodStatus(_ context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	body, err := patch.Data(pod)
	options := (&client.PatchOptions{}).ApplyOptions(opts)
	r.sent = append(r.sent, sent{patch.Type(), string(body), options.FieldManager, options.Force != nil && *options.Force})
	return r.answer, errors.Join(err, r.err)
}

func podWith(conditions ...corev1.PodCondition) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u", ResourceVersion: "7"},
		Status:     corev1.PodStatus{Conditions: conditions},
	}
}

func year(y int) metav1.Time { return metav1.Date(y, 1, 1, 0, 0, 0, 0, time.UTC) }

func TestSetSendsOneCondition(t *testing.T) {
	old := corev1.PodCondition{Type: "A", Status: "True", Reason: "Old", Message: "old", LastTransitionTime: year(2020)}
	for _, tc := range []struct {
		name    string
		options condition.Options
		set     corev1.PodCondition
		want    sent
	}{
		{
			name: "the same status keeps its time and clears old text",
			set:  corev1.PodCondition{Type: "A", Status: "True", LastTransitionTime: year(1999)},
			want: sent{types.StrategicMergePatchType, `{"metadata":{"uid":"u"},"status":{"conditions":[
				{"type":"A","status":"True","reason":"","message":"","lastProbeTime":null,"lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`, "podupdate", false},
		},
		{
			name:    "a new status moves the time, and a lock adds the resourceVersion",
			options: condition.Options{Lock: true, FieldManager: "me"},
			set:     corev1.PodCondition{Type: "A", Status: "False", Reason: "R", Message: "m", LastProbeTime: year(2024)},
			want: sent{types.StrategicMergePatchType, `{"metadata":{"uid":"u","resourceVersion":"7"},"status":{"conditions":[
				{"type":"A","status":"False","reason":"R","message":"m","lastProbeTime":"2024-01-01T00:00:00Z","lastTransitionTime":"2025-01-01T00:00:00Z"}]}}`, "me", false},
		},
		{
			name:    "apply forces under a manager for the type",
			options: condition.Options{Strategy: condition.ServerSideApply, FieldManager: "me"},
			set:     corev1.PodCondition{Type: "B", Status: "Unknown"},
			want: sent{types.ApplyPatchType, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","uid":"u"},"status":{"conditions":[
				{"type":"B","status":"Unknown","reason":"","message":"","lastProbeTime":null,"lastTransitionTime":"2025-01-01T00:00:00Z"}]}}`, "me/B", true},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pods, pod := &recorder{answer: podWith()}, podWith(old)
			tc.options.Clock = clocktesting.NewFakePassiveClock(year(2025).Time)
			got, err := condition.NewWriter(pods, tc.options).Set(context.Background(), pod, tc.set)
			require.NoError(t, err)
			assert.Same(t, pods.answer, got)
			assert.Equal(t, podWith(old), pod)

			require.Len(t, pods.sent, 1)
			assert.JSONEq(t, tc.want.body, pods.sent[0].body)
			tc.want.body = pods.sent[0].body
			assert.Equal(t, tc.want, pods.sent[0])
		})
	}
}

func TestLongManagersStayValidAndDistinct(t *testing.T) {
	pods := &recorder{}
	writer := condition.NewWriter(pods, condition.Options{Strategy: condition.ServerSideApply, FieldManager: strings.Repeat("é", 64)})
	for i, conditionType := range []corev1.PodConditionType{"A", "B"} {
		_, err := writer.Set(context.Background(), podWith(), corev1.PodCondition{Type: conditionType, Status: "True"})
		require.NoError(t, err)
		assert.LessOrEqual(t, len(pods.sent[i].manager), 128)
		assert.True(t, utf8.ValidString(pods.sent[i].manager))
	}
	assert.NotEqual(t, pods.sent[0].manager, pods.sent[1].manager)
}

func TestRemoveSendsTheDirectiveOnlyWhereThereIsAList(t *testing.T) {
	a, b := corev1.PodCondition{Type: "A"}, corev1.PodCondition{Type: "B"}
	probe := sent{patchType: types.StrategicMergePatchType, manager: "podupdate", body: `{"metadata":{"uid":"u"},"status":{}}`}
	remove := probe
	remove.body = `{"metadata":{"uid":"u"},"status":{"conditions":[{"type":"A","$patch":"delete"}]}}`
	for _, tc := range []struct {
		name      string
		pod, live *corev1.Pod
		want      []sent
	}{
		{"the pod shows it", podWith(a), podWith(), []sent{remove}},
		{"the pod shows others and may be stale", podWith(b), podWith(b), []sent{remove}},
		{"the pod has no conditions", podWith(), podWith(), []sent{probe}},
		{"the pod shows none but is stale", podWith(), podWith(a), []sent{probe, remove}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pods := &recorder{answer: tc.live}
			got, err := condition.NewWriter(pods, condition.Options{Strategy: condition.ServerSideApply}).Remove(context.Background(), tc.pod, "A")
			require.NoError(t, err)
			assert.Same(t, tc.live, got)
			assert.Equal(t, tc.want, pods.sent)
		})
	}
}

func TestFailureIsWrappedAndNotRetried(t *testing.T) {
	pods := &recorder{err: errors.New("conflict")}
	writer := condition.NewWriter(pods, condition.Options{Lock: true})
	_, err := writer.Set(context.Background(), podWith(), corev1.PodCondition{Type: "A", Status: "True"})
	assert.ErrorIs(t, err, pods.err)
	assert.EqualError(t, err, `set condition "A" on pod shop/web: conflict`)
	_, err = writer.Remove(context.Background(), podWith(), "A")
	assert.ErrorIs(t, err, pods.err)
	assert.Len(t, pods.sent, 2)
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	ctx, pods := context.Background(), &recorder{}
	for _, tc := range []struct {
		options       condition.Options
		pod           *corev1.Pod
		conditionType corev1.PodConditionType
		want          string
	}{
		{condition.Options{}, podWith(), "", "invalid type"},
		{condition.Options{}, podWith(), "two words", "invalid type"},
		{condition.Options{}, nil, "A", "the pod is nil"},
		{condition.Options{}, &corev1.Pod{}, "A", "has no UID"},
		{condition.Options{Lock: true}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "u"}}, "A", "no resourceVersion"},
		{condition.Options{Strategy: 9}, podWith(), "A", "unknown strategy 9"},
	} {
		writer := condition.NewWriter(pods, tc.options)
		_, err := writer.Set(ctx, tc.pod, corev1.PodCondition{Type: tc.conditionType, Status: "True"})
		assert.ErrorContains(t, err, tc.want)
		_, err = writer.Remove(ctx, tc.pod, tc.conditionType)
		assert.ErrorContains(t, err, tc.want)
	}
	for _, status := range []corev1.ConditionStatus{"", "true", "Maybe"} {
		_, err := condition.NewWriter(pods, condition.Options{}).Set(ctx, podWith(), corev1.PodCondition{Type: "A", Status: status})
		assert.ErrorContains(t, err, "must be True, False or Unknown")
	}
	_, err := condition.NewWriter(nil, condition.Options{}).Remove(ctx, podWith(), "A")
	assert.ErrorContains(t, err, "no adapter")
	assert.Empty(t, pods.sent)
}
