package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func (r *rig) enforce(patches ...string) *rig {
	r.target = r.aim(patches...).target.Enforced()
	return r
}

func (r *rig) stage() inplace.Stage {
	r.t.Helper()
	stage, err := inplace.StageOf(r.pod(), r.target, r.clock.Now())
	require.NoError(r.t, err)
	return stage
}

func TestAnEnforcedTargetIsComparedWithThePodWhateverItsStamp(t *testing.T) {
	const limitRange = `metadata: {annotations: {kubernetes.io/limit-ranger: "LimitRanger plugin set: cpu request for container a; memory, cpu limit for container b"}}`
	limited, strict := b("resources: {requests: {cpu: 1}, limits: {cpu: 2}}"), inplace.TargetOptions{RecreateOnExtraResources: true}
	for name, test := range map[string]struct {
		made, target []string
		options      inplace.TargetOptions
		verdict      inplace.Verdict
		changes      []string
	}{
		"a field that the hash vouches for": {target: list(spec("serviceAccountName: next")), verdict: inplace.UpToDate},
		"another registry": {
			target: list(a(`image: "mirror/app:1"`)), verdict: inplace.UpToDate,
			options: inplace.TargetOptions{SameImage: func(pod, template string) bool { return pod == "hub/app:1" && template == "mirror/app:1" }},
		},
		"a label that the template lacks": {made: list(labels("role: primary")), verdict: inplace.UpToDate},
		"an amount in other words":        {target: list(a(cpu(`"0.1"`))), verdict: inplace.UpToDate},
		"the pod's own size": {
			made: list(spec("resources: {limits: {cpu: 4}}")), target: list(spec("resources: {limits: {cpu: 4}}")), verdict: inplace.UpToDate,
		},
		"another size": {
			target: list(a(cpu("200m"))), verdict: inplace.InPlace, changes: list("spec.containers[a].resources.requests.cpu Live ResourcesChanged"),
		},
		"a toleration's seconds": {
			made:   list(spec("tolerations: [{key: k, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]")),
			target: list(spec("tolerations: [{key: k, operator: Exists, effect: NoExecute}]")), verdict: inplace.InPlace,
			changes: list("spec.tolerations[k:NoExecute] Live TolerationChanged"),
		},
		"a dropped limit": {
			made: list(limited), target: list(b(cpu("1"))), verdict: inplace.UpToDate,
			changes: list("spec.containers[b].resources.limits.cpu Ignored ResourceRemoved"),
		},
		"a dropped limit that has to go": {
			made: list(limited), target: list(b(cpu("1"))), options: strict, verdict: inplace.Recreate,
			changes: list("spec.containers[b].resources.limits.cpu Recreate ResourceRemoved"),
		},
		"a limit from a LimitRange": {made: list(limited, limitRange), target: list(b(cpu("1"))), options: strict, verdict: inplace.UpToDate},
		"a request that the LimitRange gave to another container": {
			made: list(limited, limitRange), options: strict, verdict: inplace.Recreate,
			changes: list("spec.containers[b].resources.requests.cpu Recreate ResourceRemoved"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			typed := template(t, test.made...)
			pod, err := newTarget(t, inplace.TargetOptions{}, test.made...).Stamp(&corev1.Pod{ObjectMeta: typed.ObjectMeta, Spec: typed.Spec})
			require.NoError(t, err)
			pod.Spec.ReadinessGates = nil
			plan, err := inplace.PlanPod(pod, newTarget(t, test.options, test.target...).Enforced(), clusterOf(t, "1.34"), time.Now())
			require.NoError(t, err)
			assert.Equal(t, test.verdict, plan.Verdict)
			assert.Equal(t, test.changes, changes(plan))
		})
	}
}

func TestAnEnforcedTargetRepairsDriftAndLeavesNoStamp(t *testing.T) {
	r := running(t).enforce()
	r.finish()
	require.Empty(t, r.requests())

	r.patch(labels("app: null"))
	r.patch(a(cpu("300m")), "resize")
	r.settle()
	r.finish()
	assert.Equal(t, "db", r.pod().Labels["app"])
	requests := r.truth("a").Resources.Requests
	assert.Equal(t, "100m", requests.Cpu().String())
	assert.NotContains(t, r.pod().Annotations, stampKey)
	assert.Empty(t, r.restarted())
}

func TestAnEnforcedTargetStallsOnAValueThatAdmissionKeepsRewriting(t *testing.T) {
	r := running(t).enforce(labels("app: next"))
	r.Admit(func(admission fake.Admission) error {
		if pod := admission.Pod; pod.Labels["app"] == "next" {
			pod.Labels["app"] = "rewritten"
		}
		return nil
	})
	r.endsAs(inplace.Stalled, inplace.ReasonChangeDropped)
}

func TestAnEnforcedTargetRefusesARestartThatItCouldNotRemember(t *testing.T) {
	target := newTarget(t, inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: list("a")}}).Enforced()
	_, err := inplace.PlanPod(&corev1.Pod{}, target, inplace.Cluster{}, time.Now())
	assert.ErrorContains(t, err, "keeps no stamp")
}

func TestTheStageNeedsNoClusterAndIgnoresALaterCrash(t *testing.T) {
	r := running(t)
	require.Equal(t, inplace.Finished, r.stage())
	r.aim(a(image("2")), a(cpu("200m")), side(`image: "hub/side:2"`))
	require.Equal(t, inplace.NotStarted, r.stage())
	r.reconcile()
	require.Equal(t, inplace.UnderWay, r.stage())
	r.finish()
	require.Equal(t, inplace.Finished, r.stage())

	for range 2 {
		require.NoError(t, r.Kubelet().Crash(r.key, "a"))
		r.settle()
	}
	require.NotEqual(t, inplace.Done, r.reconcile().Phase)
	assert.Equal(t, inplace.Finished, r.stage())

	stage, err := inplace.StageOf(r.newPod(), r.target.Enforced(), time.Now())
	require.NoError(t, err)
	assert.Equal(t, inplace.NotStarted, stage, "a pod that is yet to be created")
}

func TestAStepSaysWhatItsOwnWriteRestartsAndChanges(t *testing.T) {
	r := running(t, b(restartsForCPU), b(cpu("100m")))
	r.options.Accept.InitNotRun = true
	r.aim(labels("tier: x"), a(cpu("200m")), b(cpu("200m")), side(`image: "hub/side:2"`), initial(`image: "hub/init:2"`))
	var writes [][]string
	for range 40 {
		// The sidecar's image needs the kubelet's version, which only the updater can look up.
		step, err := r.updater.NextStep(r.ctx, r.pod(), r.target)
		require.NoError(t, err)
		write := step.Restarts()
		for _, change := range step.Changes() {
			write = append(write, change.Container()+" "+string(change.Reason))
		}
		if len(write) > 0 {
			writes = append(writes, write)
		}
		_, err = step.Write.Send(r.ctx, r.Adapter, step.Pod)
		require.NoError(t, err)
		r.settle()
	}
	assert.Equal(t, [][]string{
		{"a ResourcesChanged"},
		{"b", "b ResourcesChanged"},
		{"side", " MetadataChanged", "init InitImageChanged", "side ImageChanged"},
	}, writes)
	assert.Equal(t, list("b", "side"), r.restarted())
}
