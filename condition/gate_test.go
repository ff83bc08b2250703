package condition_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

const gate corev1.PodConditionType = "KruisePodReady"

func gated(status corev1.ConditionStatus, message string) *corev1.Pod {
	pod := podWith(corev1.PodCondition{Type: gate, Status: status, Message: message})
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	return pod
}

func listOf(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(`{"userAgent":"a","key":"%03d"}`, i)
	}
	return "[" + strings.Join(entries, ",") + "]"
}

type gateWrite func(*condition.Writer, context.Context, *corev1.Pod, corev1.PodConditionType, condition.Holder) (*corev1.Pod, error)

func TestAGateIsWrittenInKruisesForm(t *testing.T) {
	const a, b = `{"userAgent":"a","key":"000"}`, `{"userAgent":"b","key":"\"],"}`
	hold, release := (*condition.Writer).Hold, (*condition.Writer).Release
	holderA, holderB := condition.Holder{UserAgent: "a", Key: "000"}, condition.Holder{UserAgent: "b", Key: `"],`}
	fresh := gated("", "")
	fresh.Status.Conditions = nil
	for _, tc := range []struct {
		name            string
		pod             *corev1.Pod
		write           gateWrite
		holder          condition.Holder
		status, message string
	}{
		{"the first hold", gated("True", ""), hold, holderA, "False", "[" + a + "]"},
		{"a second is sorted in", gated("False", "["+b+"]"), hold, holderA, "False", "[" + a + "," + b + "]"},
		{"a key stays text", gated("True", "[]"), hold, holderB, "False", "[" + b + "]"},
		{"a repeated hold", gated("False", "["+a+"]"), hold, holderA, "False", "[" + a + "]"},
		{"a repeated hold on a full gate", gated("False", listOf(64)), hold, holderA, "False", listOf(64)},
		{"the last place", gated("False", listOf(63)), hold, condition.Holder{UserAgent: "a", Key: "063"}, "False", listOf(64)},
		{"one of two releases", gated("False", "["+b+","+a+"]"), release, holderA, "False", "[" + b + "]"},
		{"the last release", gated("False", "["+a+","+a+"]"), release, holderA, "True", "[]"},
		{"a release with no hold", gated("False", "["+b+"]"), release, holderA, "False", "[" + b + "]"},
		{"a release from an overfull gate", gated("False", listOf(71)), release, condition.Holder{UserAgent: "a", Key: "070"}, "False", listOf(70)},
		{"a new pod is opened", fresh, release, holderA, "True", "[]"},
		{"Kruise's first hold has no status", gated("", "["+b+"]"), release, holderA, "False", "[" + b + "]"},
		{"a gate that is open while held is closed", gated("True", "["+a+"]"), hold, holderA, "False", "[" + a + "]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pods, before := &recorder{}, tc.pod.DeepCopy()
			_, err := tc.write(condition.NewWriter(pods, condition.Options{}), context.Background(), tc.pod, gate, tc.holder)
			require.NoError(t, err)
			require.Len(t, pods.sent, 1)
			assert.Contains(t, pods.sent[0].body, `"metadata":{"uid":"u","resourceVersion":"7"}`)
			assert.Contains(t, pods.sent[0].body, `"status":"`+tc.status+`"`)
			assert.Contains(t, pods.sent[0].body, fmt.Sprintf(`"reason":"","message":%q`, tc.message))
			assert.Equal(t, before, tc.pod)
		})
	}
}

func TestACorruptListIsAnErrorAndIsNotOverwritten(t *testing.T) {
	for _, message := range []string{"", "draining", "null", "{}", "[", "[1]", "[null]", "[{}]", "[] []", "[]]", `[{"key":"k","until":1}]`} {
		t.Run(message, func(t *testing.T) {
			pods, pod := &recorder{}, gated("False", message)
			_, err := condition.Holders(pod, gate)
			require.ErrorContains(t, err, "is not a list of holders")
			for _, write := range []gateWrite{(*condition.Writer).Hold, (*condition.Writer).Release} {
				_, err := write(condition.NewWriter(pods, condition.Options{}), context.Background(), pod, gate, condition.Holder{UserAgent: "a"})
				require.ErrorContains(t, err, "is not a list of holders")
			}
			assert.Empty(t, pods.sent)
		})
	}
}

func TestABadHoldSendsNothing(t *testing.T) {
	open, unread, named := gated("True", ""), gated("True", ""), condition.Holder{UserAgent: "z"}
	unread.ResourceVersion = ""
	for want, tc := range map[string]struct {
		pod    *corev1.Pod
		holder condition.Holder
	}{
		"the pod is nil":            {nil, named},
		"no resourceVersion":        {unread, named},
		condition.ErrNoGate.Error(): {podWith(), named},
		"the holder is empty":       {open, condition.Holder{}},
		"not valid UTF-8":           {open, condition.Holder{Key: "\xff"}},
		"takes 513 bytes":           {open, condition.Holder{Key: strings.Repeat("k", 488)}},
		"has 64 holders":            {gated("False", listOf(64)), named},
	} {
		pods := &recorder{}
		_, err := condition.NewWriter(pods, condition.Options{}).Hold(context.Background(), tc.pod, gate, tc.holder)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, pods.sent, want)
	}
}

func TestTheGateOfUpdatesCannotBeHeld(t *testing.T) {
	pod, pods := podWith(), &recorder{}
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
	_, err := condition.NewWriter(pods, condition.Options{}).Hold(context.Background(), pod, inplace.DefaultGate, condition.Holder{UserAgent: "z"})
	assert.ErrorContains(t, err, "use another")
	assert.Empty(t, pods.sent)
}

// busyPod answers every locked patch with a conflict. Others write to it until it has that many versions.
type busyPod struct {
	podadapter.AdapterWithPatch
	meanwhile       func()
	versions, tries int
}

func (b *busyPod) PatchPodStatus(_ context.Context, pod *corev1.Pod, patch client.Patch, _ ...client.PatchOption) (*corev1.Pod, error) {
	if body, err := patch.Data(pod); !strings.Contains(string(body), "resourceVersion") {
		pod = pod.DeepCopy()
		pod.ResourceVersion = fmt.Sprint(min(b.tries, b.versions))
		return pod, err
	}
	b.tries++
	b.meanwhile()
	return nil, apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("modified"))
}

func TestAHoldThatKeepsLosingGivesUp(t *testing.T) {
	for _, tc := range []struct {
		name         string
		lock, cancel bool
		tries        int
	}{{"when no other write wins", false, false, 3}, {"at once under Lock", true, false, 1}, {"when the context ends", false, true, 1}} {
		t.Run(tc.name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			pods := &busyPod{versions: 2, meanwhile: func() {}}
			if tc.cancel {
				pods.meanwhile = cancel
			}
			_, err := condition.NewWriter(pods, condition.Options{Lock: tc.lock}).Hold(ctx, gated("True", ""), gate, condition.Holder{UserAgent: "a"})
			assert.True(t, apierrors.IsConflict(err), "%v", err)
			assert.Equal(t, tc.cancel, errors.Is(err, context.Canceled))
			assert.Equal(t, tc.tries, pods.tries)
		})
	}
}
