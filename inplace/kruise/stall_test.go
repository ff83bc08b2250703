package kruise_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/kruise"
)

const stallType = "InPlaceUpdateStalled"

func ownedBySet(meta *metav1.ObjectMeta, _ *corev1.PodSpec) {
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1beta1", Kind: "CloneSet", Name: "web", UID: "set", Controller: ptr.To(true)}}
}

func (f *fixture) stalls() []appsv1.DaemonSetCondition {
	return kruise.WithStall([]appsv1.DaemonSetCondition{}, []*corev1.Pod{f.pod()})
}

func TestAFailureIsReportedOnceAndIsNoErrorThatCouldKeepARollbackOut(t *testing.T) {
	immutable := apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Pod").GroupKind(), "web", field.ErrorList{field.Forbidden(field.NewPath("spec"), "it is immutable")})
	tests := map[string]struct {
		image, reason, words string
		refusal              error
		revisionIsGone, down bool
	}{
		"a bad tag":               {image: "a:typo", reason: "ImagePullFailed", words: "a:typo", down: true},
		"a webhook that denies":   {image: "a:2", reason: "WriteDenied", words: "unsigned", refusal: apierrors.NewForbidden(corev1.Resource("pods"), "web", errors.New("unsigned"))},
		"a refusal for good":      {image: "a:2", reason: "RefusedInPlace", words: "delete the pod", refusal: immutable},
		"a revision that is gone": {image: "a:2", reason: "Held", words: "held", revisionIsGone: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f, from, to := newFixture(t, true), revision(1), revision(2, image(0, tt.image))
			f.write(ownedBySet)
			f.Admit(func(a fake.Admission) error {
				if a.Pod.Spec.Containers[0].Image == tt.image {
					return tt.refusal
				}
				return nil
			})
			revisions := []*appsv1.ControllerRevision{from, to}
			if tt.revisionIsGone {
				revisions = revisions[:1]
			}
			events := &record.FakeRecorder{Events: make(chan string, 100), IncludeObject: true}
			f.update(from, to)
			for range 24 {
				_, err := f.control().Refresh(f.Ctx, f.pod(), revisions, kruise.Workload{Recorder: events})
				require.NoError(t, err)
				f.Pass(5 * time.Second)
			}
			require.True(t, kruise.Updating(f.pod()))
			require.Equal(t, !tt.down, condition.IsTrue(f.pod(), corev1.PodReady))
			require.Len(t, f.stalls(), 1)
			require.Equal(t, tt.reason, f.stalls()[0].Reason)
			require.Regexp(t, "^pod web cannot get revision web-2: .*"+tt.words, f.stalls()[0].Message)
			require.Len(t, events.Events, 1)
			require.Regexp(t, "^Warning FailedUpdatePodInPlace pod web .*"+tt.reason+".*kind=CloneSet", <-events.Events)

			f.update(to, from)
			require.Empty(t, f.stalls(), "the stall was that of another revision")
			f.refresh(from, to)
			require.False(t, kruise.Updating(f.pod()) || kruise.NeedsRefresh(f.pod()))
			require.Nil(t, condition.Get(f.pod(), stallType))
			require.Equal(t, "a:1", f.Truth(podKey(), "a").Image)
		})
	}
}

func TestAWorkloadHasTheStallOfItsFirstPodBesideItsOwnConditions(t *testing.T) {
	stalledPod := func(name string) *corev1.Pod {
		pod := readPod(label(revisionKey, "web-2"))
		pod.Name = name
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: stallType, Status: "True", Reason: "Invalid", Message: "pod " + name + " cannot get revision web-2: no", LastTransitionTime: metav1.Unix(1, 0),
		}}
		return pod
	}
	ended := stalledPod("a")
	ended.DeletionTimestamp = ptr.To(metav1.Now())
	before := []appsv1.StatefulSetCondition{{Type: stallType, Reason: "Old"}, {Type: "Other"}}

	require.Equal(t, []appsv1.StatefulSetCondition{
		{Type: "Other"},
		{Type: stallType, Status: "True", Reason: "Invalid", Message: "pod b cannot get revision web-2: no", LastTransitionTime: metav1.Unix(1, 0)},
	}, kruise.WithStall(before, []*corev1.Pod{nil, stalledPod("c"), ended, stalledPod("b"), stalledPod("d")}))
	require.Equal(t, before[1:], kruise.WithStall(before, []*corev1.Pod{readPod()}))
	require.True(t, kruise.SameStall(before, before[:1]) && kruise.SameStall(before[1:], nil))
	require.False(t, kruise.SameStall(before, before[1:]) || kruise.SameStall(before[1:], before))
	require.False(t, kruise.SameStall(before, kruise.WithStall(before, []*corev1.Pod{stalledPod("b")})))
	require.Equal(t, "Old", before[0].Reason, "the argument may come from a cache")
}

func TestAPodWhoseRecordCannotBeReadIsUpdating(t *testing.T) {
	require.False(t, kruise.Updating(nil))
	require.False(t, kruise.Updating(readPod()))
	for _, key := range []string{progressKey, stateKey} {
		pod := readPod(annotation(key, "garbage"))
		pod.Status.Conditions[0].Status = corev1.ConditionTrue
		require.True(t, kruise.Updating(pod), key)
	}
}
