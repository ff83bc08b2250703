package resize_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
)

func TestAResizeIsOnePatchOfTheNamedValues(t *testing.T) {
	f := newFixture(t, fake.Options{})
	request, pod := ask("other", "limits.cpu=3 requests.memory=1024Mi"), f.pod()
	request.Containers["app"] = values("requests.cpu=0.5")

	planned, err := resize.Plan(pod, request, f.options.Cluster, f.clock.Now())
	require.NoError(t, err)
	assert.Equal(t, "Waiting (Pending): the resize is ready to be sent", planned.String())

	result, sent, err := f.try(pod, request)
	require.NoError(t, err)
	assert.Equal(t, planned.Plan, result.Plan)
	assert.Equal(t, f.clock.Now(), result.Since)
	require.Len(t, sent, 1)
	assert.Equal(t, "resize", sent[0].Subresource)
	assert.JSONEq(t, fmt.Sprintf(`{"metadata":{"uid":%q,"resourceVersion":%q},"spec":{"containers":[
		{"name":"app","resources":{"requests":{"cpu":"500m"}}},{"name":"other","resources":{"limits":{"cpu":"3"}}}]}}`, pod.UID, pod.ResourceVersion), string(sent[0].Body))

	f.expect(request, "InProgress (Resizing)", 0)
	f.settle(0)
	f.expect(request, "Done", 0)
}

func TestBadInputIsAnErrorWithNothingWritten(t *testing.T) {
	f := newFixture(t, fake.Options{}, func(spec *corev1.PodSpec) { spec.Containers[1].Resources = values("requests.cpu=1") })
	for want, request := range map[string]resize.Request{
		"invalid resize: no request or limit is named": {},
		"resources: no request or limit is named":      ask("app", ""),
		`no container "nope"`:                          ask("nope", "limits.cpu=1"),
		`no container "(pod)"`:                         ask("(pod)", "limits.cpu=1"),
		"request 3 is above the limit 2":               ask("app", "requests.cpu=3"),
		"request 1 is above the limit 500m":            ask("app", "limits.cpu=500m"),
		"request 2 is above the limit 1":               {Pod: values("requests.cpu=2 limits.cpu=1")},
		"cpu is negative":                              ask("app", "requests.cpu=-1"),
		"out of range":                                 ask("app", "limits.cpu=1e99"),
		`not "ephemeral-storage"`:                      ask("app", "limits.ephemeral-storage=1Gi"),
		"claims cannot be resized":                     {Containers: map[string]corev1.ResourceRequirements{"app": {Claims: []corev1.ResourceClaim{{Name: "gpu"}}}}},
		"requests.memory is not set":                   ask("other", "limits.memory=1Gi"),
	} {
		_, sent, err := f.try(f.pod(), request)
		assert.ErrorIs(t, err, resize.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, sent, want)
	}

	corrupt, unread := f.pod(), f.pod()
	corrupt.Annotations["podupdate.io/progress"], unread.ResourceVersion = "{", ""
	for want, pod := range map[string]*corev1.Pod{"the pod is nil": nil, "podupdate.io/progress": corrupt, "no resourceVersion": unread} {
		_, sent, err := f.try(pod, ask("app", "requests.cpu=2"))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, sent, want)
	}
	_, err := resize.Plan(f.pod(), ask("app", "requests.cpu=2"), inplace.Cluster{}, f.clock.Now())
	assert.ErrorContains(t, err, "set Cluster.Resize")
	_, err = resize.New(nil, f.options).Resize(f.ctx, f.pod(), ask("app", "requests.cpu=2"))
	assert.ErrorContains(t, err, "no adapter")
}

func TestWhatCannotBeMadeInPlaceIsRefusedBeforehand(t *testing.T) {
	guaranteed := func(spec *corev1.PodSpec) { spec.Containers[1].Resources = values("limits.cpu=1 limits.memory=1Gi") }
	never := func(spec *corev1.PodSpec) { spec.RestartPolicy = corev1.RestartPolicyOnFailure }
	for _, tc := range []struct {
		name, version string
		edits         []edit
		request       resize.Request
		want          string
	}{
		{"a new QoS class", "1.34", []edit{guaranteed}, ask("app", "requests.cpu=2"), "QoSChanged"},
		{"a cluster that cannot resize", "1.32", nil, ask("app", "requests.cpu=2"), "ResizeUnsupported"},
		{"a lower memory limit on 1.33", "1.33", nil, ask("app", "requests.memory=1Mi limits.memory=1Mi"), "MemoryLimitLowered"},
		{"a restart that is not allowed", "1.34", []edit{restartsForMemory}, ask("app", "limits.memory=2Gi"), "Policy"},
		{"a restart that could end the pod", "1.34", []edit{restartsForMemory, never}, restarting(ask("app", "limits.memory=2Gi")), "RestartPolicy"},
		{"the pod itself before 1.36", "1.34", nil, resize.Request{Pod: values("requests.cpu=4 limits.cpu=4")}, "ImmutableField"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			newFixture(t, fake.Options{Version: tc.version}, tc.edits...).expect(tc.request, "Refused ("+tc.want+")", 0)
		})
	}
}

func TestThePlanTellsOfRestartsAndStaleEnvVars(t *testing.T) {
	f := newFixture(t, fake.Options{}, restartsForMemory, readsCPULimit)
	stale := f.expect(ask("app", "limits.cpu=3"), "InProgress", 1).Plan
	assert.Empty(t, stale.Restarts)
	assert.Contains(t, stale.String(), "env[GOMAXPROCS]: reads spec.containers[app].resources.limits.cpu, and keeps the old value")
	f.settle(0)
	assert.Equal(t, "2", f.truth("app").Env["GOMAXPROCS"])

	renewed := f.expect(restarting(ask("app", "limits.cpu=4 limits.memory=2Gi")), "InProgress", 1).Plan
	assert.Equal(t, []string{"app"}, renewed.Restarts)
	assert.NotContains(t, renewed.String(), "StaleEnv")
	f.expect(restarting(ask("app", "limits.cpu=5")), "Waiting (Restarting)", 0)
	f.settle(0)
	assert.Equal(t, "4", f.truth("app").Env["GOMAXPROCS"])
}

func TestTheKubeletsVersionIsLookedUpOnlyWhereItMatters(t *testing.T) {
	f, lookups := newFixture(t, fake.Options{}), 0
	f.options.KubeletVersion = func(context.Context, string) (string, error) { lookups++; return "v1.33.1", nil }
	f.expect(ask("app", "requests.cpu=2"), "InProgress", 1)
	assert.Zero(t, lookups)
	f.expect(ask("app", "requests.memory=1Mi limits.memory=1Mi"), "Refused (MemoryLimitLowered)", 0)
	assert.Equal(t, 1, lookups)
}

func TestTheServersAnswerIsJudged(t *testing.T) {
	request, pods := ask("app", "requests.cpu=2"), corev1.Resource("pods")
	noRoom := apierrors.NewForbidden(pods, "web", errors.New("too large"))
	noRoom.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: "NodeCapacity"}}
	for _, tc := range []struct {
		name   string
		answer error
		want   string
		fails  bool
	}{
		{"a quota", apierrors.NewForbidden(pods, "web", errors.New("exceeded quota")), `Refused (WriteDenied): pods "web" is forbidden: exceeded quota`, true},
		{"too large for the node", noRoom, `Infeasible (ResizeInfeasible): pods "web" is forbidden: too large`, false},
		{"a server that is down", apierrors.NewServiceUnavailable("down"), "Waiting (Pending)", true},
		{"admission puts the old value back", nil, "Refused (ChangeDropped)", false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := newFixture(t, fake.Options{})
			f.Admit(func(a fake.Admission) error { a.Pod.Spec = a.Old.Spec; return tc.answer })
			result, _, err := f.try(f.pod(), request)
			assert.Equal(t, tc.fails, err != nil, "%v", err)
			assert.Contains(t, result.String(), tc.want)
		})
	}
}

func TestAResizeLandsOnlyOnTheVersionThatWasPlannedFor(t *testing.T) {
	f := newFixture(t, fake.Options{})
	stale := f.pod()
	require.NoError(t, f.Client().Delete(f.ctx, stale.DeepCopy()))
	f.expect(ask("app", "requests.cpu=2"), "Refused (PodTerminating)", 0)
	require.NoError(t, f.Client().Delete(f.ctx, stale.DeepCopy(), client.GracePeriodSeconds(0)))
	require.NoError(t, f.Client().Create(f.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: f.template.Spec}))

	result, sent, err := f.try(stale, ask("app", "requests.cpu=2"))
	require.NoError(t, err)
	assert.Equal(t, "Waiting (Pending): the pod changed meanwhile", result.String())
	assert.Len(t, sent, 1)
	assert.Equal(t, "1", f.pod().Spec.Containers[0].Resources.Requests.Cpu().String())
	// The new pod has no node yet.
	f.expect(ask("app", "requests.cpu=2"), "Done", 1)
}

func TestTheKubeletsWordIsReportedWithItsTime(t *testing.T) {
	for _, tc := range []struct {
		name, values, want, words string
		state                     resize.State
	}{
		{"no room at present", "requests.cpu=6 limits.cpu=6", "Deferred (ResizeDeferred)", "at present: Node didn't have enough", resize.Deferred},
		{"no room ever", "requests.cpu=9 limits.cpu=9", "Infeasible (ResizeInfeasible)", "new size: Node didn't have enough", resize.Infeasible},
		{"an error", "requests.cpu=2", "Failing (Resizing)", "the runtime is unwell", resize.Failing},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, request := newFixture(t, fake.Options{}), ask("app", tc.values)
			require.NoError(t, f.Client().Create(f.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "neighbour"}, Spec: f.template.Spec}))
			f.settle(0)
			require.NoError(t, f.Kubelet().FailNextResize(f.key, "the runtime is unwell"))
			sent := f.expect(request, "InProgress", 1).Since
			f.settle(time.Minute)
			result := f.expect(request, tc.want, 0)
			assert.Equal(t, tc.state, result.State)
			assert.Contains(t, result.Message, tc.words)
			assert.True(t, sent.Equal(result.Since), "since %s", result.Since)
		})
	}
}

func TestAnInfeasibleThatMayBeLeftOverHasToLast(t *testing.T) {
	f, request := newFixture(t, fake.Options{}), ask("app", "requests.cpu=9 limits.cpu=9")
	f.expect(request, "InProgress", 1)
	f.settle(time.Minute)
	request = ask("app", "requests.cpu=3 limits.cpu=3")
	pod, now := f.expect(request, "InProgress", 1).Pod, f.clock.Now()
	// As on a cluster, or with Go types, that have no observedGeneration.
	pod.Status = corev1.PodStatus{ContainerStatuses: pod.Status.ContainerStatuses, Resize: corev1.PodResizeStatusInfeasible}
	at := func(age time.Duration) resize.Result {
		result, err := resize.Plan(pod, request, f.options.Cluster, now.Add(age))
		require.NoError(t, err)
		return result
	}

	pod.ManagedFields = nil
	assert.Equal(t, resize.Infeasible, at(0).State)
	assert.Contains(t, at(0).Message, "does not show whether")
	assert.Zero(t, at(0).Since)

	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: ptr.To(metav1.NewTime(now))}}
	assert.Equal(t, inplace.ReasonSettling, at(time.Second).Reason)
	assert.Equal(t, 4*time.Second, at(time.Second).RequeueAfter)
	assert.Equal(t, "Infeasible (ResizeInfeasible): the node can never fit the new size", at(5*time.Second).String())
	assert.Equal(t, now, at(time.Hour).Since)
}

func TestAResizeDoesNotSetOffARestartThatWasPutOff(t *testing.T) {
	f := newFixture(t, fake.Options{}, restartsForMemory)
	f.expect(restarting(ask("app", "requests.cpu=9 limits.cpu=9 limits.memory=2Gi")), "InProgress", 1)
	f.settle(time.Minute)
	f.expect(ask("app", "requests.cpu=1 limits.cpu=2"), "Refused (Policy)", 0)
	f.expect(ask("other", "requests.cpu=500m"), "Refused (Policy)", 0)
	f.expect(ask("app", "requests.cpu=1 limits.cpu=2 limits.memory=1Gi"), "InProgress", 1)
	f.settle(time.Minute)
	assert.Zero(t, f.truth("app").RestartCount)
}

func TestAHigherLimitWaitsUntilTheContainerStaysUp(t *testing.T) {
	f, raise := newFixture(t, fake.Options{}), ask("app", "limits.memory=3Gi")
	crash := func() {
		require.NoError(t, f.Kubelet().Crash(f.key, "app"))
		f.settle(0)
	}
	crash()
	f.settle(20 * time.Second)
	crash()
	f.expect(raise, "Waiting (ContainerCrashed)", 0)
	f.expect(ask("app", "requests.cpu=1"), "Failing (ContainerCrashed)", 0)
	// The pod's cgroup has no part in a request. With a new size, the container starts at once.
	f.expect(ask("app", "requests.cpu=2"), "InProgress", 1)
	f.settle(time.Second)
	crash()
	f.clock.Step(time.Minute)
	f.settle(time.Second)
	assert.Equal(t, 9*time.Second, f.expect(raise, "Waiting (Resizing)", 0).RequeueAfter)

	f.settle(9 * time.Second)
	f.expect(raise, "InProgress", 1)
	f.settle(0)
	f.expect(raise, "Done", 0)
	inForce := f.truth("app").LimitsInForce
	assert.Equal(t, "3Gi", inForce.Memory().String())
}

func TestACPULimitThatKeepsAContainerDownHasToGoBackAlone(t *testing.T) {
	f := newFixture(t, fake.Options{})
	f.expect(ask("app", "limits.cpu=5"), "InProgress", 1)
	require.NoError(t, f.Kubelet().Crash(f.key, "app"))
	_, err := f.Kubelet().Step(f.ctx, f.key, fake.Observe)
	require.NoError(t, err)
	f.settle(0)

	both := ask("app", "limits.cpu=2 limits.memory=3Gi")
	assert.Contains(t, f.expect(both, "Refused (DownAtOldSize)", 0).Message, "ask for the lower one alone")
	f.expect(ask("app", "limits.cpu=2"), "InProgress", 1)
	f.settle(time.Minute)
	f.settle(time.Minute)
	f.expect(both, "InProgress", 1)
}

func TestAHigherCPULimitGoesAheadOfARestartForLessMemory(t *testing.T) {
	f, both := newFixture(t, fake.Options{}, restartsForMemory), restarting(ask("app", "limits.cpu=3 requests.memory=512Mi limits.memory=512Mi"))
	f.expect(both, "InProgress", 1)
	f.expect(both, "Waiting (Resizing)", 0)
	f.settle(time.Second)
	assert.Zero(t, f.truth("app").RestartCount)
	f.expect(both, "InProgress", 1)
	f.settle(time.Second)
	f.expect(both, "Done", 0)
	inForce := f.truth("app").LimitsInForce
	assert.Equal(t, []string{"3", "512Mi"}, []string{inForce.Cpu().String(), inForce.Memory().String()})
}

func TestLessMemoryWaitsForTheRestartThatBringsMoreCPU(t *testing.T) {
	f := newFixture(t, fake.Options{}, func(spec *corev1.PodSpec) {
		spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
	})
	both := restarting(ask("app", "limits.cpu=3 requests.memory=512Mi limits.memory=512Mi"))
	f.expect(both, "InProgress", 1)
	f.expect(both, "Waiting (Resizing)", 0)
	f.settle(time.Second)
	f.expect(both, "InProgress", 1)
}

func TestARestartForLessMemoryDoesNotWaitForAResizeThatFails(t *testing.T) {
	f := newFixture(t, fake.Options{}, restartsForMemory)
	require.NoError(t, f.Kubelet().FailNextResize(f.key, "cgroup is busy"))
	f.expect(ask("other", "limits.cpu=3"), "InProgress", 1)
	f.settle(0)
	f.expect(ask("other", "limits.cpu=3"), "Failing", 0)
	f.expect(restarting(ask("app", "requests.memory=512Mi limits.memory=512Mi")), "InProgress", 1)
}

func TestAResizeThatWouldMisleadAnUpdateWaits(t *testing.T) {
	f := newFixture(t, fake.Options{}, restartsForMemory, readsCPULimit, func(spec *corev1.PodSpec) {
		spec.Containers[0].Env = append(spec.Containers[0].Env, corev1.EnvVar{
			Name: "MODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['mode']"}},
		})
	})
	f.template.Annotations = map[string]string{"mode": "fast"}
	target, lower := f.target(inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart}), ask("app", "limits.cpu=1")
	require.Equal(t, inplace.ReasonDraining, f.update(target).Reason)
	f.expect(restarting(ask("app", "requests.memory=512Mi")), "Waiting (OtherOwner)", 0)
	f.settle(0)
	require.Equal(t, inplace.ReasonRestarting, f.update(target).Reason)
	assert.Contains(t, f.expect(lower, "Waiting (OtherOwner)", 0).Message, "env vars")
	for range 6 {
		f.settle(time.Second)
		f.update(target)
	}
	f.expect(lower, "InProgress", 1)
	f.settle(0)
	assert.Equal(t, inplace.Done, f.update(target).Phase)
	f.expect(lower, "Done", 0)
	assert.EqualValues(t, 1, f.truth("app").RestartCount)
}
