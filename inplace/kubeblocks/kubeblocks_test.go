package kubeblocks_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

func database() *corev1.Pod {
	size := corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db-0", Labels: map[string]string{"app": "db"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "db", Image: "db:1", Resources: corev1.ResourceRequirements{Limits: size},
			Env: []corev1.EnvVar{{Name: "HEAP", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}}},
		}, {Name: "agent", Image: "agent:1"}}},
	}
}

// A rig has one running pod, and the pod that is desired in its place.
type rig struct {
	*stepped.Cluster
	t       *testing.T
	desired *corev1.Pod
	db      *corev1.Container
}

func start(t *testing.T, pod *corev1.Pod) *rig {
	r := &rig{Cluster: stepped.New(t, fake.Options{}), t: t, desired: pod.DeepCopy()}
	r.db = &r.desired.Spec.Containers[0]
	r.Create(pod)
	r.Settle()
	return r
}

func (r *rig) pod() *corev1.Pod { return r.Pod(client.ObjectKeyFromObject(r.desired)) }

func (r *rig) plan(pod *corev1.Pod) kubeblocks.Decision {
	decision, err := kubeblocks.Plan(r.Ctx, r.NewUpdater(inplace.Options{Cluster: r.Capabilities()}), pod, r.desired, kubeblocks.Options())
	require.NoError(r.t, err)
	return decision
}

func (r *rig) edit(change func(*corev1.Pod)) {
	pod := r.pod()
	change(pod)
	require.NoError(r.t, r.Client().Update(r.Ctx, pod))
}

func TestWhatEachChangeComesTo(t *testing.T) {
	type outcome struct {
		status                string
		policy                bool
		switchovers, restarts int
		stage                 inplace.Stage
	}
	resize := func(name corev1.ResourceName, amount string) func(*rig) {
		return func(r *rig) { r.db.Resources.Limits[name] = resource.MustParse(amount) }
	}
	for name, test := range map[string]struct {
		restartsForCPU bool
		change         func(*rig)
		want           outcome
	}{
		"nothing":           {change: func(*rig) {}, want: outcome{"Done ", false, 0, 0, inplace.Finished}},
		"a toleration":      {change: func(r *rig) { r.desired.Spec.Tolerations = []corev1.Toleration{{Key: "k"}} }, want: outcome{"Done ", false, 0, 0, inplace.Finished}},
		"an image":          {change: func(r *rig) { r.db.Image = "db:2" }, want: outcome{"Done ", true, 1, 1, inplace.Finished}},
		"the agent's image": {change: func(r *rig) { r.desired.Spec.Containers[1].Image = "agent:2" }, want: outcome{"Done ", true, 0, 0, inplace.Finished}},
		"an image and a resize that restarts": {
			restartsForCPU: true, change: func(r *rig) { r.db.Image = "db:2"; resize("cpu", "2")(r) }, want: outcome{"Done ", true, 1, 2, inplace.Finished},
		},
		"memory that an env var reads": {change: resize("memory", "2Gi"), want: outcome{"Done ", true, 0, 0, inplace.Finished}},
		"more CPUs than the node has":  {change: resize("cpu", "640"), want: outcome{"Stalled ResizeInfeasible", true, 0, 0, inplace.UnderWay}},
		"a dropped limit":              {change: func(r *rig) { delete(r.db.Resources.Limits, "cpu") }, want: outcome{"NeedsRecreate ResourceRemoved", true, 0, 0, inplace.NotStarted}},
		"a request above its limit": {
			change: func(r *rig) { r.db.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("2")} }, want: outcome{"Stalled Invalid", false, 0, 0, inplace.NotStarted},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := database()
			if test.restartsForCPU {
				pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "cpu", RestartPolicy: corev1.RestartContainer}}
			}
			r := start(t, pod)
			test.change(r)
			got := outcome{policy: r.plan(r.pod()).NeedsPolicy()}
			for range 12 {
				decision := r.plan(r.pod())
				if decision.NeedsSwitchover("agent") {
					require.Zero(t, r.Truth(client.ObjectKeyFromObject(pod), "db").RestartCount, "the switchover comes too late")
					got.switchovers++
				}
				require.NoError(t, decision.Commit(r.Ctx, r.Adapter))
				r.Pass(10 * time.Second)
				got.status = string(decision.Phase) + " " + string(decision.Reason)
			}
			got.restarts = int(r.Truth(client.ObjectKeyFromObject(pod), "db").RestartCount)
			got.stage = kubeblocks.StageOf(r.pod(), r.desired, kubeblocks.Options(), r.Clock.Now())
			assert.Equal(t, test.want, got)
			assert.False(t, kubeblocks.TakenDown(r.pod()))
		})
	}
}

func TestACommitOutlivesANewRoleButNotANewPlan(t *testing.T) {
	r := start(t, database())
	r.desired.Labels["app"] = "next"
	decision := r.plan(r.pod())
	r.edit(func(pod *corev1.Pod) { pod.Labels["role"] = "replica" })
	require.NoError(t, decision.Commit(r.Ctx, r.Adapter))
	assert.Equal(t, map[string]string{"app": "next", "role": "replica"}, r.pod().Labels)

	r.desired.Labels["app"] = "last"
	decision = r.plan(r.pod())
	r.edit(func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = "db:debug" })
	assert.True(t, apierrors.IsConflict(decision.Commit(r.Ctx, r.Adapter)))
	assert.Equal(t, "db:debug", r.pod().Spec.Containers[0].Image, "it restarted a container that the caller did not expect to")
}

func TestARehearsalSparesASwitchoverForAStalePodOrARefusedWrite(t *testing.T) {
	r := start(t, database())
	r.db.Image = "db:2"
	stale := r.plan(r.pod())
	r.edit(func(pod *corev1.Pod) { pod.Labels["role"] = "replica" })
	ok, err := stale.Rehearse(r.Ctx, r.Adapter)
	assert.False(t, ok)
	assert.True(t, apierrors.IsConflict(err))

	allow := r.Admit(func(admission fake.Admission) error {
		if admission.Pod.Spec.Containers[0].Image == "db:2" {
			return apierrors.NewBadRequest("unsigned image")
		}
		return nil
	})
	ok, err = r.plan(r.pod()).Rehearse(r.Ctx, r.Adapter)
	assert.False(t, ok)
	assert.ErrorContains(t, err, "unsigned image")
	// A field that cannot change in place does not make it a new target.
	r.desired.Spec.Volumes = []corev1.Volume{{Name: "data"}}
	refused := r.plan(r.pod())
	assert.Equal(t, inplace.ReasonWriteDenied, refused.Reason)
	assert.Contains(t, refused.String(), "unsigned image")
	assert.False(t, refused.NeedsSwitchover())

	allow()
	r.Pass(time.Minute)
	require.NoError(t, r.plan(r.pod()).Commit(r.Ctx, r.Adapter))
	assert.Equal(t, "db:1", r.pod().Spec.Containers[0].Image, "the image has to wait for its switchover")
	again := r.plan(r.pod())
	assert.True(t, again.NeedsSwitchover())
	ok, err = again.Rehearse(r.Ctx, r.Adapter)
	require.NoError(t, err)
	assert.True(t, ok)
}

func TestOneWriteOfAnUpdateHasTheMetadata(t *testing.T) {
	r, writes := start(t, database()), 0
	r.desired.Labels["app"], r.db.Resources.Limits["cpu"] = "next", resource.MustParse("2")
	for range 6 {
		decision := r.plan(r.pod())
		require.NoError(t, decision.Commit(r.Ctx, r.Adapter))
		assert.Equal(t, decision.Pod.Labels["app"] != r.pod().Labels["app"], decision.WritesMetadata())
		if decision.WritesMetadata() {
			writes++
		}
		r.Pass(10 * time.Second)
	}
	assert.Equal(t, 1, writes)
}

func TestAPodThatIsYetToBeCreatedIsNoError(t *testing.T) {
	r := start(t, database())
	assert.Equal(t, inplace.Done, r.plan(database()).Phase)
	assert.Nil(t, r.plan(database()).Write)
	r.db.Image = "db:2"
	assert.NotNil(t, r.plan(database()).Write)
	next := r.plan(database()).Next
	assert.Equal(t, "db:2", next.Spec.Containers[0].Image)
	assert.Empty(t, string(next.UID)+next.ResourceVersion)
}

func TestASettledPodIsRecognisedWithoutATarget(t *testing.T) {
	r := start(t, database())
	pod, options, now := r.pod(), kubeblocks.Options(), time.Now()
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() { kubeblocks.StageOf(pod, r.desired, options, now) }), 2.0)
}

func TestADatabaseRestartBehindAnAgentsHasOneSwitchover(t *testing.T) {
	agentImage := func(r *rig) { r.desired.Spec.Containers[1].Image = "agent:2" }
	agentSize := func(r *rig) { r.desired.Spec.Containers[1].Resources.Limits["cpu"] = resource.MustParse("2") }
	dbImage := func(r *rig) { r.db.Image = "db:3" }
	dbSize := func(r *rig) { r.db.Resources.Limits["cpu"] = resource.MustParse("2") }
	for name, test := range map[string]struct{ first, then []func(*rig) }{
		"an image follows":              {first: []func(*rig){agentImage}, then: []func(*rig){dbImage}},
		"a resize and an image follow":  {first: []func(*rig){agentImage}, then: []func(*rig){dbSize, dbImage}},
		"the agent's resize goes first": {first: []func(*rig){agentSize, dbImage}},
		"a second image follows":        {first: []func(*rig){agentImage, dbImage}, then: []func(*rig){func(r *rig) { r.db.Image = "db:4" }}},
	} {
		for _, gates := range [][]corev1.PodReadinessGate{nil, {{ConditionType: inplace.DefaultGate}}} {
			pod := database()
			pod.Spec.ReadinessGates = gates
			pod.Spec.Containers[1].Resources = *pod.Spec.Containers[0].Resources.DeepCopy()
			for i := range pod.Spec.Containers {
				pod.Spec.Containers[i].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "cpu", RestartPolicy: corev1.RestartContainer}}
			}
			r, switchovers := start(t, pod), 0
			step := func() kubeblocks.Decision {
				decision := r.plan(r.pod())
				if decision.NeedsSwitchover("agent") {
					switchovers++
				}
				require.NoError(t, decision.Commit(r.Ctx, r.Adapter))
				return decision
			}
			finish := func() {
				for range 15 {
					step()
					r.Pass(10 * time.Second)
				}
				require.Equal(t, inplace.Done, step().Phase, name)
			}
			// An earlier update's restart must not pass for this one's.
			finish()
			r.db.Image = "db:2"
			finish()

			switchovers = 0
			for _, change := range test.first {
				change(r)
			}
			for i := 0; i < 10 && !step().WriteRestarts(); i++ {
				r.Pass(10 * time.Second)
			}
			for _, change := range test.then {
				change(r)
			}
			finish()
			assert.Equal(t, 1, switchovers, "%s, with the gates %v", name, gates)
		}
	}
}
