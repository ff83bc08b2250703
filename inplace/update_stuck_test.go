package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// Each of these tests sets up an update that could wait for itself, or keep the gate closed for good.

// created returns a rig with a stamped pod that has not been reconciled.
func created(t *testing.T, base ...string) *rig {
	r := newRig(t, fake.Options{})
	r.base = base
	pod, err := r.aim().target.Stamp(r.newPod())
	require.NoError(t, err)
	r.create(pod)
	return r
}

func TestAWebhookThatDeniesEveryUpdateCannotKeepTheGateClosed(t *testing.T) {
	for name, change := range map[string]string{"an image": a(image("2")), "a resize": a(cpu("200m"))} {
		t.Run(name, func(t *testing.T) {
			r := running(t, a(restartsForCPU))
			r.options.GracePeriod = 10 * time.Second
			r.Admit(func(fake.Admission) error { return apierrors.NewBadRequest("admission webhook denied the request") })
			r.aim(change).expect(inplace.Waiting, inplace.ReasonDraining)
			r.settle()
			r.expect(inplace.Waiting, inplace.ReasonGracePeriod)
			r.pass(time.Minute)
			_, err := r.try()
			require.ErrorContains(t, err, "denied")
			require.True(t, r.gateOpen())
		})
	}
}

func TestAPlanThatFailsStillOpensTheGate(t *testing.T) {
	finished := running(t).aim(a(image("2")))
	finished.write()
	finished.settle()
	for _, r := range []*rig{created(t), finished} {
		cluster := clusterOf(t, "1.34")
		cluster.Kubelet = nil
		updater := inplace.NewUpdater(podadapter.NewRuntime(r.Client()), inplace.Options{Cluster: cluster, Clock: r.clock})
		budget := inplace.NewBudget(r.Client(), inplace.BudgetOptions{})
		_, err := budget.Reconcile(r.ctx, updater, r.pod(), r.aim(side(image("2"))).target)
		require.ErrorContains(t, err, "kubelet's version")
		require.True(t, r.gateOpen())
	}
}

func TestTheFixForAPodThatCannotStartWaitsForNothing(t *testing.T) {
	for name, options := range map[string]inplace.TargetOptions{
		"a stale env var": {StaleEnv: inplace.StaleEnvRestart},
		"a restart":       {StaleEnv: inplace.StaleEnvIgnore, Restart: inplace.Restart{ID: "1", Containers: list("b")}},
		"a priority":      {StaleEnv: inplace.StaleEnvIgnore, Priorities: map[string]int{"a": 1}},
	} {
		for blocker, in := range map[string]func(string) string{"init": initial, "sidecar": side} {
			t.Run(name+" behind "+blocker, func(t *testing.T) {
				r := created(t, in(image("bad")), b(readsAppLabel))
				r.options = options
				r.options.Accept.InitNotRun = true
				r.aim(in(image("2")), a(image("2")), labels("app: x")).finish()
				require.Equal(t, "x", r.truth("b").Env["APP"])
			})
		}
	}
}

func TestPassesSlowerThanTheDeadlineStillResize(t *testing.T) {
	r := running(t, a(restartsForCPU)).aim(a(cpu("200m")))
	for range 12 {
		step, err := inplace.NextStep(r.pod(), r.target, clusterOf(t, "1.34"), r.clock.Now())
		require.NoError(t, err)
		_, err = step.Write.Send(r.ctx, podadapter.NewRuntime(r.Client()), step.Pod)
		require.NoError(t, err)
		r.pass(time.Hour)
	}
	r.expect(inplace.Done, "")
	require.Equal(t, list("a"), r.restarted())
}

func TestANewPodHasTheTemplatesMetadataButNoneOfOurKeysFromIt(t *testing.T) {
	r := newRig(t, fake.Options{})
	r.base = list(annotate(`x: z, podupdate.io/stamp.evil: x, podupdate.io/progress.mesh: '{"version":1,"state":"Disrupting","drain":{}}'`))
	pod := r.aim().newPod()
	pod.Labels, pod.Annotations[stampKey+".mesh"] = nil, "theirs"
	delete(pod.Annotations, "x")
	pod, err := r.target.Stamp(pod)
	require.NoError(t, err)
	delete(pod.Annotations, stampKey)
	require.Equal(t, map[string]string{"x": "z", stampKey + ".mesh": "theirs"}, pod.Annotations)
	require.Equal(t, map[string]string{"app": "db"}, pod.Labels)
	require.Equal(t, []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}, pod.Spec.ReadinessGates)
}
