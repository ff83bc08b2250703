package prepull_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
)

func TestPullReportsTheKubeletsOutcomeAndLeavesNothing(t *testing.T) {
	tests := map[string]struct {
		image    string
		capacity corev1.ResourceList
		after    time.Duration
		want     string
	}{
		"pulled": {image: "app:2", want: "^Done$"},
		"slow":   {image: "app:slow", after: time.Minute, want: `Waiting \(Pulling\).*app:slow`},
		"past its deadline, which cuts no pull short": {image: "app:slow", after: 31 * time.Minute, want: `Waiting \(Pulling\).*app:slow`},
		"missing":        {image: "app:typo", want: `Stalled \(ImagePullFailed\).*not found`},
		"malformed":      {image: "APP::", want: `Stalled \(ImagePullFailed\).*InvalidImageName`},
		"no pod slot":    {image: "app:2", capacity: corev1.ResourceList{"pods": resource.MustParse("1")}, want: `Stalled \(NoRoomToPull\).*OutOfpods`},
		"no CPU to give": {image: "app:2", capacity: corev1.ResourceList{"cpu": resource.MustParse("5m")}, want: `Stalled \(NoRoomToPull\).*OutOfcpu`},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, tt.capacity)
			pod := f.workload("a")
			f.Settle()
			// The second round shows that an outcome does not get in the way of the next attempt.
			for range 2 {
				assert.Equal(t, inplace.Waiting, f.pull(pod, tt.image).Phase)
				f.Settle()
				f.Clock.Step(tt.after)
				f.Settle()
				assert.Regexp(t, tt.want, f.pull(pod, tt.image).String())
				f.release(pod)
				assert.Empty(t, f.pulling())
				f.Settle()
			}
		})
	}
}

func TestThePullingPodPullsAsTheWorkloadWould(t *testing.T) {
	f := newFixture(t, nil)
	f.use(prepull.Options{Deadline: 90 * time.Second, Labels: map[string]string{"team": "db"}, Annotations: map[string]string{"mesh": "off"}})
	pod := f.workload("a", secrets("y", "", "x"), func(pod *corev1.Pod) {
		pod.Spec.RuntimeClassName, pod.Spec.ServiceAccountName = ptr.To("sandboxed"), "web"
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
		pod.Spec.Containers[1].ImagePullPolicy = corev1.PullAlways
		pod.Spec.Containers[1].SecurityContext = &corev1.SecurityContext{RunAsUser: ptr.To[int64](1000)}
	})
	_, err := f.puller.Pull(f.Ctx, pod, map[string]string{"app": "app:latest", "log": "log:2"}, nil)
	require.NoError(t, err)

	got := f.only()
	assert.Equal(t, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "a", UID: pod.UID}}, got.OwnerReferences)
	assert.Equal(t, []string{"db", "false", ""}, []string{got.Labels["team"], got.Labels["sidecar.istio.io/inject"], got.Labels["app"]})
	assert.Equal(t, []string{"off", "disabled"}, []string{got.Annotations["mesh"], got.Annotations["linkerd.io/inject"]})
	assert.Equal(t, []string{pod.Spec.NodeName, "sandboxed", "web"}, []string{got.Spec.NodeName, *got.Spec.RuntimeClassName, got.Spec.ServiceAccountName})
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "x"}, {Name: "y"}}, got.Spec.ImagePullSecrets)
	assert.Equal(t, pod.Spec.Tolerations, got.Spec.Tolerations)
	assert.Equal(t, []int64{90, 1000}, []int64{*got.Spec.ActiveDeadlineSeconds, *got.Spec.SecurityContext.RunAsUser})
	assert.Empty(t, got.Spec.Volumes, "a token is mounted")
	policies := map[string]corev1.PullPolicy{}
	for _, c := range got.Spec.Containers {
		policies[c.Image] = c.ImagePullPolicy
		assert.Regexp(t, "^/dev/null/", c.Command[0])
	}
	assert.Equal(t, map[string]corev1.PullPolicy{"app:latest": corev1.PullIfNotPresent, "log:2": corev1.PullAlways}, policies)
}

func TestPullWaitsForEveryImage(t *testing.T) {
	f := newFixture(t, nil)
	pod, images := f.workload("a"), map[string]string{"app": "app:2", "log": "app:slow"}
	for range 2 {
		status, err := f.puller.Pull(f.Ctx, pod, images, nil)
		require.NoError(t, err)
		assert.Equal(t, inplace.Waiting, status.Phase)
		f.Settle()
	}
	assert.NotEmpty(t, f.Truth(client.ObjectKeyFromObject(f.only()), f.only().Spec.Containers[0].Name).ID, "the first image should be there by now")
}

func TestCheckingAPullCostsOneRead(t *testing.T) {
	f := newFixture(t, nil)
	pod := f.workload("a")
	f.pull(pod, "app:2")
	f.TakeRequests()
	f.pull(pod, "app:2")
	requests := f.TakeRequests()
	require.Len(t, requests, 1)
	assert.Equal(t, "get", requests[0].Verb)
}

func TestANewImageEndsTheEarlierPull(t *testing.T) {
	f := newFixture(t, nil)
	pod := f.workload("a")
	f.pull(pod, "app:2")
	f.pull(pod, "app:3")
	assert.Equal(t, "app:3", f.only().Spec.Containers[0].Image)
}

func TestALostReplyLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, nil)
	pod := f.workload("a")
	f.FailNextWrite(fake.ErrLostReply)
	_, err := f.puller.Pull(f.Ctx, pod, map[string]string{"app": "app:2"}, nil)
	require.Error(t, err)
	f.only()
	f.release(pod)
	assert.Empty(t, f.pulling())
}

func TestOnlyAQuotasRefusalIsNoRoom(t *testing.T) {
	f := newFixture(t, nil)
	pod := f.workload("a")
	f.FailNextWrite(apierrors.NewForbidden(corev1.Resource("pods"), "x", errors.New("exceeded quota: small")))
	assert.Regexp(t, `Stalled \(NoRoomToPull\).*exceeded quota: small`, f.pull(pod, "app:2").String())
}

func TestTheServersErrorsPassThrough(t *testing.T) {
	for _, verb := range []string{"get", "list", "create", "patch", "delete"} {
		t.Run(verb, func(t *testing.T) {
			f := newFixture(t, nil)
			pods := []*corev1.Pod{f.workload("a"), f.workload("b")}
			f.Intercept(func(r fake.Request) error {
				if r.Verb == verb {
					return apierrors.NewForbidden(corev1.Resource("pods"), r.Name, errors.New("RBAC"))
				}
				return nil
			})
			var errs []error
			for _, pod := range pods {
				_, err := f.puller.Pull(f.Ctx, pod, map[string]string{"app": "app:2"}, nil)
				errs = append(errs, err)
			}
			err := errors.Join(append(errs, f.puller.Release(f.Ctx, pods[0]), f.puller.Release(f.Ctx, pods[1]))...)
			assert.True(t, apierrors.IsForbidden(err), err)
		})
	}
}

func TestBadInputIsNamed(t *testing.T) {
	f := newFixture(t, nil)
	pod, images := f.workload("a"), map[string]string{"app": "app:2"}
	unscheduled, windows := pod.DeepCopy(), pod.DeepCopy()
	unscheduled.Spec.NodeName, windows.Spec.OS = "", &corev1.PodOS{Name: corev1.Windows}
	tests := map[string]struct {
		puller inplace.Puller
		pod    *corev1.Pod
		images map[string]string
	}{
		"has no client":            {prepull.New(nil, prepull.Options{}), pod, images},
		"deadline in the options":  {prepull.New(f.Clientset().CoreV1(), prepull.Options{Deadline: -1}), pod, images},
		"the pod is nil":           {f.puller, nil, images},
		"no UID":                   {f.puller, &corev1.Pod{}, images},
		"no node":                  {f.puller, unscheduled, images},
		"Windows":                  {f.puller, windows, images},
		`no container "db"`:        {f.puller, pod, map[string]string{"db": "db:2"}},
		`container "app" is empty`: {f.puller, pod, map[string]string{"app": ""}},
	}
	for want, tt := range tests {
		t.Run(want, func(t *testing.T) {
			_, err := tt.puller.Pull(f.Ctx, tt.pod, tt.images, nil)
			require.ErrorContains(t, err, want)
		})
	}
	require.ErrorContains(t, f.puller.Release(f.Ctx, nil), "the pod is nil")
	status, err := f.puller.Pull(f.Ctx, pod, nil, nil)
	require.NoError(t, err)
	assert.Equal(t, inplace.Done, status.Phase, "no images")
	assert.Empty(t, f.pulling())
}
