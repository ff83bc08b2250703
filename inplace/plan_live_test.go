package inplace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func inject(a fake.Admission) error {
	if spec := &a.Pod.Spec; a.Old == nil {
		spec.Containers[0].Env = append(spec.Containers[0].Env, corev1.EnvVar{Name: "INJECTED"})
		spec.Containers = append([]corev1.Container{{Name: "mesh", Image: "mesh:1"}}, spec.Containers...)
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "mesh"})
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: "mesh"})
	}
	return nil
}

func mirror(a fake.Admission) error {
	for i, c := range a.Pod.Spec.Containers {
		a.Pod.Spec.Containers[i].Image = "mirror/" + strings.TrimPrefix(c.Image, "mirror/")
	}
	return nil
}

func admitting(t *testing.T, hook func(fake.Admission) error) *rig {
	r := newRig(t, fake.Options{})
	r.Admit(hook)
	return r
}

func (r *rig) plan() inplace.Plan {
	r.t.Helper()
	plan, err := r.updater.Plan(r.ctx, r.pod(), r.target)
	require.NoError(r.t, err)
	return plan
}

func TestWhatOthersAddedIsNotDriftAndSurvives(t *testing.T) {
	r := admitting(t, inject).start()
	r.patch("metadata: {labels: {theirs: x}, annotations: {theirs: x}}")
	before := r.pod()
	require.Equal(t, inplace.UpToDate, r.plan().Verdict)

	r.aim(b(image("2")), a(image("2")+", "+cpu("200m")), labels("app: null"), spec("tolerations: [{key: new}]")).finish()
	after := r.pod()
	require.Equal(t, list("a", "b"), r.restarted())
	require.Equal(t, before.Spec.Containers[0], after.Spec.Containers[0])
	require.Equal(t, before.Spec.Containers[1].Env, after.Spec.Containers[1].Env)
	require.Equal(t, before.Spec.Volumes, after.Spec.Volumes)
	require.Equal(t, append(before.Spec.Tolerations, corev1.Toleration{Key: "new", Operator: "Equal"}), after.Spec.Tolerations)
	require.Equal(t, map[string]string{"theirs": "x"}, after.Labels)
	require.Equal(t, "x", after.Annotations["theirs"])
}

func TestATolerationThatAdmissionAddedIsEditedNotRepeated(t *testing.T) {
	r := running(t)
	count := len(r.pod().Spec.Tolerations)
	r.aim(spec("tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}]")).finish()
	require.Len(t, r.pod().Spec.Tolerations, count)
	require.Equal(t, ptr.To[int64](30), r.pod().Spec.Tolerations[0].TolerationSeconds)
}

func TestARewrittenImageIsUpToDateAndANewOneCompletes(t *testing.T) {
	r := admitting(t, mirror).start()
	require.Equal(t, inplace.UpToDate, r.plan().Verdict)
	r.aim(labels("x: z")).finish()
	require.Empty(t, r.restarted())
	r.aim(a(image("2"))).finish()
	require.Equal(t, "mirror/hub/app:2", r.truth("a").Image)
}

func TestAnAutoscalersValueStaysUntilTheTemplateChangesIt(t *testing.T) {
	r := running(t)
	r.patch(a(cpu("700m")), "resize")
	r.aim(a("resources: {limits: {memory: 1Gi}}")).finish()
	require.Equal(t, "700m", ptr.To(r.truth("a").Resources.Requests["cpu"]).String())
	r.aim(a("resources: {requests: {cpu: 200m}, limits: {memory: 1Gi}}")).finish()
	require.Equal(t, "200m", ptr.To(r.truth("a").Resources.Requests["cpu"]).String())
}

func TestIgnoredResourcesAreStillOwedWhenTheOptionGoes(t *testing.T) {
	r := running(t)
	r.options.IgnoreResources = true
	r.aim(a(cpu("200m")), b(image("2"))).finish()
	require.Equal(t, "100m", r.pod().Spec.Containers[0].Resources.Requests.Cpu().String())
	r.options.IgnoreResources = false
	require.Equal(t, list(pathA+".resources.requests.cpu Live ResourcesChanged"), changes(r.aim(a(cpu("200m")), b(image("2"))).plan()))
}

func TestQoSIsJudgedWithInjectedContainers(t *testing.T) {
	const equal = "resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}"
	guaranteed := list(a(equal), b("$patch: delete"), spec("initContainers: null"))
	require.Equal(t, inplace.Recreate, running(t, guaranteed...).aim(a(cpu("500m"))).plan().Verdict)
	admitting(t, inject).start(guaranteed...).aim(a(cpu("500m"))).finish()
}

func TestResizesGoTogetherIfTheQoSClassWouldChangeInBetween(t *testing.T) {
	const limits = "limits: {cpu: 1, memory: 1Gi}"
	r := running(t, spec("initContainers: null"), a("resources: {requests: {cpu: 500m, memory: 1Gi}, "+limits+"}"), b("resources: {"+limits+"}, "+restartsForCPU))
	r.aim(a(cpu("1")), b(cpu("500m"))).finish()
	require.NotContains(t, r.requests(), "patch/resize refused")
	require.Equal(t, list("b"), r.restarted())
}

func TestOddButValidPodsAreUpdated(t *testing.T) {
	r := newRig(t, fake.Options{})
	r.Admit(func(a fake.Admission) error {
		if c := &a.Pod.Spec.Containers[0]; a.Old == nil {
			c.Env = []corev1.EnvVar{{Name: "X", Value: "1"}, {Name: "X", Value: "2"}}
			c.Ports = []corev1.ContainerPort{{ContainerPort: 53, Protocol: "TCP"}, {ContainerPort: 53, Protocol: "UDP"}}
			a.Pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{}}
		}
		return nil
	})
	r.start().aim(a(image("2") + ", " + cpu("200m"))).finish()
	require.Len(t, r.pod().Spec.Containers[0].Env, 2)
}

func TestLivePodFactsDecideTheVerdict(t *testing.T) {
	t.Run("older than the new deadline", func(t *testing.T) {
		r := running(t)
		r.pass(time.Hour)
		require.Equal(t, list("spec.activeDeadlineSeconds Recreate DeadlinePassed"), changes(r.aim(spec("activeDeadlineSeconds: 600")).plan()))
	})
	t.Run("values that the pod has already", func(t *testing.T) {
		r := running(t)
		r.patch(`{metadata: {labels: {x: z}}, spec: {activeDeadlineSeconds: 300, containers: [{name: a, image: "hub/app:2"}]}}`)
		r.settle()
		r.aim(labels("x: z"), spec("activeDeadlineSeconds: 600"), a(image("2")))
		require.Equal(t, list("metadata.labels[x] Live AlreadySet", "spec.activeDeadlineSeconds Live AlreadySet", pathA+".image Live AlreadySet"), changes(r.plan()))
		r.finish()
		require.Equal(t, list("patch/"), r.requests())
	})
	t.Run("the pull policy that the pod has, written out", func(t *testing.T) {
		r := running(t, a("image: nginx"))
		r.aim(a(`image: "nginx:1"`)).finish()
		require.Equal(t, inplace.UpToDate, r.aim(a(`image: "nginx:1", imagePullPolicy: Always`)).plan().Verdict)
	})
	t.Run("an old kubelet under a new server", func(t *testing.T) {
		r := newRig(t, fake.Options{Kubelet: fake.KubeletOptions{Version: "1.31"}}).start()
		require.Equal(t, list(pathA+".resources.requests.cpu Recreate ResizeUnsupported", "spec.initContainers[side].image Recreate KubeletTooOld"),
			changes(r.aim(side(image("2")), a(cpu("1"))).plan()))
	})
}

func TestAPodThatIsNotServingIsUpdatedWithoutAGracePeriod(t *testing.T) {
	for _, tag := range list("bad", "crash") {
		t.Run(tag, func(t *testing.T) {
			r := newRig(t, fake.Options{})
			r.base, r.options.GracePeriod = list(a(image(tag))), time.Hour
			pod, err := r.aim().target.Stamp(r.newPod())
			require.NoError(t, err)
			r.create(pod)
			require.True(t, inplace.Unavailable(r.pod()))
			start := r.clock.Now()
			r.aim(a(image("2") + ", " + cpu("200m"))).finish()
			require.Less(t, r.clock.Since(start), time.Minute)
		})
	}
}

func TestAnUnscheduledPodTakesTheChangeAndWaitsForANode(t *testing.T) {
	r := newRig(t, fake.Options{})
	r.base = list(spec("schedulingGates: [{name: wait}]"), b(readsAppLabel))
	pod, err := r.aim().target.Stamp(r.newPod())
	require.NoError(t, err)
	r.create(pod)
	r.aim(a(image("2")+", "+cpu("200m")), labels("app: x")).expect(inplace.Waiting, inplace.ReasonNotScheduled)
	r.patch(spec("schedulingGates: null"))
	r.finish()
	require.Empty(t, r.restarted())
}

func TestAPodThatHasEndedGetsNoWrite(t *testing.T) {
	for reason, end := range map[inplace.Reason]func(*rig){
		inplace.ReasonPodTerminating: func(r *rig) { require.NoError(t, r.Client().Delete(r.ctx, r.pod())) },
		inplace.ReasonPodSucceeded:   func(r *rig) { r.patch("status: {phase: Succeeded}", "status") },
		inplace.ReasonPodFailed:      func(r *rig) { r.patch("status: {phase: Failed}", "status") },
	} {
		r := running(t).aim(a(image("2")))
		end(r)
		r.TakeRequests()
		r.expect(inplace.Ended, reason)
		require.Empty(t, r.requests())
		require.True(t, inplace.Unavailable(r.pod()))
	}
}

// unstamped returns a rig whose pod predates the library.
func (r *rig) unstamped(base ...string) *rig {
	r.base = base
	r.create(r.aim().newPod())
	r.TakeRequests()
	return r
}

func TestAPodWithNoStampNeedsABaseline(t *testing.T) {
	t.Run("none", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped()
		result, err := r.try()
		require.ErrorIs(t, err, inplace.ErrNoBaseline)
		require.Empty(t, result.Phase)
		require.Empty(t, r.requests())
	})
	t.Run("an old template", func(t *testing.T) {
		r := admitting(t, mirror).unstamped()
		old := r.target
		r.target = r.aim(a(image("2")), labels("app: null")).target.From(old)
		r.finish()
		require.Equal(t, list("a"), r.restarted())
		require.Empty(t, r.pod().Labels)
		// The stamp has taken over.
		require.Equal(t, inplace.UpToDate, r.aim(a(image("2")), labels("app: null")).plan().Verdict)
	})
	t.Run("an old template that was never reached", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped()
		rest := list(b(image("2")), labels("x: z"), annotate("x: z"), spec("activeDeadlineSeconds: 9000, tolerations: [{key: k}]"))
		first := r.target
		second := r.aim(append(rest, a(cpu("8")))...).target
		r.target = second.From(first)
		r.endsAs(inplace.NeedsRecreate, inplace.ReasonResizeInfeasible)
		r.target = r.aim(rest...).target.From(second)
		r.finish()
		pod := r.pod()
		require.Equal(t, list("hub/app:2", "z", "z", "k"), list(r.truth("b").Image, pod.Labels["x"], pod.Annotations["x"], pod.Spec.Tolerations[2].Key))
		require.NotNil(t, pod.Spec.ActiveDeadlineSeconds)
	})
	t.Run("the caller's word", func(t *testing.T) {
		r := admitting(t, mirror).unstamped(annotate("same: x, gone: x"), spec("activeDeadlineSeconds: 9000, tolerations: [{key: k}]"))
		r.options.SameImage = func(pod, template string) bool { return pod == "mirror/"+template }
		r.target = r.aim().target.Vouched()
		require.Equal(t, inplace.UpToDate, r.plan().Verdict)
		r.target = r.aim(b(image("2")), annotate("gone: null"), spec("tolerations: null"), a("resources: {requests: {cpu: 200m}, limits: null}")).target.Vouched()
		require.Equal(t, list(pathA+".resources.limits.memory Ignored ResourceRemoved", pathA+".resources.requests.cpu Live ResourcesChanged",
			pathB+".image Restart ImageChanged"), changes(r.plan()))
		r.finish()
		require.Equal(t, "x", r.pod().Annotations["gone"])
	})
	t.Run("the caller's word, which is wrong", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped()
		r.target = r.aim(spec("containers: [{name: c, image: c}]")).target.Vouched()
		require.Equal(t, list("spec.containers[c] Recreate ContainerMissing"), changes(r.plan()))
	})
	t.Run("adoption", func(t *testing.T) {
		r := newRig(t, fake.Options{}).unstamped()
		before := r.pod()
		write, err := inplace.Adopt(before, r.target)
		require.NoError(t, err)
		after, err := write.Send(r.ctx, podadapter.NewRuntime(r.Client()), before)
		require.NoError(t, err)
		require.Equal(t, before.Spec, r.pod().Spec)
		require.Len(t, after.Annotations, 1)
		require.Equal(t, inplace.UpToDate, r.plan().Verdict)
		write, err = inplace.Adopt(after, r.aim(a(image("2"))).target)
		require.NoError(t, err)
		require.Nil(t, write)
	})
}
