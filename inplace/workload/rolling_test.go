package workload_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

// rollingUpdate has no rollingUpdate block for a nil partition, as when a chart names only the type.
func rollingUpdate(partition *int32) appsv1.StatefulSetUpdateStrategy {
	strategy := appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType}
	if partition != nil {
		strategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: partition}
	}
	return strategy
}

// rollingRig is newRig under RollingUpdate and the policy.
func rollingRig(t *testing.T, partition *int32, edits ...edit) (r *rig, removePolicy func()) {
	set, r := newStatefulSet(3), emptyRig(t)
	set.Spec.UpdateStrategy, removePolicy = rollingUpdate(partition), workloadtest.KeepPods(r.Cluster.Cluster)
	r.start(set, &set.Spec.Template, edits...)
	return r, removePolicy
}

func TestTheSetsOwnStatusNeverRunsAhead(t *testing.T) {
	for name, change := range map[string]edit{"image": image("db:v2"), "resize": cpu("20m"), "settings": annotation("checksum/config")} {
		t.Run(name, func(t *testing.T) {
			r, _ := rollingRig(t, ptr.To[int32](0))
			before := r.template.DeepCopy()
			r.edit(change)
			r.rounds(1)
			r.edit(func(template *corev1.PodTemplateSpec) { *template = *before })
			r.sync()
			assert.EqualValues(t, 2, r.stateful().Status.UpdatedReplicas, "after an undo, the pod that has begun has neither revision")
			r.until(inplace.Done, "")

			r.edit(change)
			for r.rounds(1); r.result.Phase != inplace.Done; r.rounds(1) {
				r.sync()
				require.EqualValues(t, r.result.Updated, r.stateful().Status.UpdatedReplicas)
				for _, pod := range r.result.Serving {
					require.True(t, isReady(pod))
					require.Equal(t, r.result.Revision, r.pod(pod.Name).Labels[appsv1.ControllerRevisionHashLabelKey])
				}
			}
			r.sync()
			assert.Equal(t, r.stateful().Status.UpdateRevision, r.stateful().Status.CurrentRevision)
			assert.Len(t, r.result.Serving, 3)
			assert.Equal(t, 3, r.result.Phases[inplace.Done][""])

			r.rounds(1)
			r.sync()
			r.TakeRequests()
			_, err := r.roller.Reconcile(r.Ctx, r.set, r.options)
			require.NoError(t, err)
			assert.Empty(t, r.TakeRequests(), "a settled set costs no request")
		})
	}
}

func TestTheSetsOwnPartitionAndMaxUnavailableCount(t *testing.T) {
	r, _ := rollingRig(t, ptr.To[int32](1))
	r.stateful().Spec.UpdateStrategy.RollingUpdate.MaxUnavailable = ptr.To(intstr.FromInt32(2))
	r.edit(image("db:v2"))
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db:v1", "db:v2", "db:v2"}, r.images())
	assert.Equal(t, 1, r.fewest)

	_, err := r.roller.Reconcile(r.Ctx, r.set, workload.Options{Partition: 1})
	assert.ErrorContains(t, err, "the partition is the set's own")
}

func TestAPartitionThatIsRaisedStopsAHeldPodAndNotOneUnderWay(t *testing.T) {
	for how, want := range map[string]string{"held": "db:v1", "paused": "db:v1", "under way": "db:v2"} {
		r, _ := rollingRig(t, ptr.To[int32](0))
		switch how {
		case "held":
			r.guard(atMost(0))
		case "paused":
			r.options.Target.Pauses = []inplace.PausePoint{inplace.PauseBeforeDrain}
		}
		r.edit(image("db:v2"))
		r.rounds(3)
		r.stateful().Spec.UpdateStrategy = rollingUpdate(ptr.To[int32](3))
		r.edit()
		r.until(inplace.Done, "")
		assert.Equal(t, []string{"db:v1", "db:v1", want}, r.images())
		assert.NotContains(t, r.pod("db-2").Labels[appsv1.ControllerRevisionHashLabelKey], "updating")
	}
}

func TestWithoutThePolicyNothingStarts(t *testing.T) {
	r, removePolicy := rollingRig(t, ptr.To[int32](0))
	r.mayFail = true
	r.edit(image("db:v2"))
	removePolicy()
	down := r.Intercept(func(request fake.Request) error {
		return map[bool]error{true: errors.New("down")}[request.DryRun && request.Resource == "statefulsets"]
	})
	r.rounds(3)
	require.NotErrorIs(t, r.errs[len(r.errs)-1], workload.ErrInvalid)
	down()
	r.rounds(3)
	require.ErrorIs(t, r.errs[len(r.errs)-1], workload.ErrInvalid)
	assert.ErrorContains(t, r.errs[len(r.errs)-1], "no admission policy keeps its pods")
	assert.Equal(t, []string{"db:v1", "db:v1", "db:v1"}, r.images())
	assert.Equal(t, 3, r.fewest)

	workloadtest.KeepPods(r.Cluster.Cluster)
	r.until(inplace.Done, "")
}

func TestAContainerThatReadsTheRevisionFindsTheNewOne(t *testing.T) {
	r, _ := rollingRig(t, ptr.To[int32](0), func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "REVISION", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['controller-revision-hash']"},
		}}}
	})
	r.edit(image("db:v2"))
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, r.stops)
	truth, _ := r.Kubelet().Container(r.key("db-0"), "db")
	assert.Equal(t, r.result.Revision, truth.Env["REVISION"])
}

func TestNoPodIsEvictedThatWouldComeBackWithTheOldRevision(t *testing.T) {
	r, _ := rollingRig(t, nil, noGate)
	r.options = workload.Options{Evict: true, Rank: func(pod *corev1.Pod) int { return map[string]int{"db-2": 1}[pod.Name] }}
	r.Admit(func(admission fake.Admission) error {
		if admission.Old == nil && admission.Pod.Name == "db-2" {
			admission.Pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
		}
		return nil
	})
	r.edit(restartedAt)
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db-2 deleted", "db-1 deleted", "db-0 deleted"}, r.stops)

	r.stops = nil
	r.edit(image("db:v2"))
	r.until(inplace.Done, "")
	assert.Equal(t, []string{"db-2", "db-1 deleted", "db-0 deleted"}, r.stops)
}

func TestADrainIsCalledOffWhenTheOptionsTurnBadOrThePolicyGoes(t *testing.T) {
	for _, policyGoes := range []bool{true, false} {
		r, removePolicy := rollingRig(t, ptr.To[int32](0))
		r.options.Target.GracePeriod, r.mayFail = time.Minute, true
		r.edit(image("db:typo"))
		r.until(inplace.Waiting, inplace.ReasonGracePeriod)
		if r.options = (workload.Options{Partition: -1}); policyGoes {
			r.options.Partition = 0
			removePolicy()
		}
		r.rounds(70)
		assert.Empty(t, r.stops)
		assert.Len(t, r.ready(), 3)
	}
}

func TestAPreStopHookTakesThePlaceOfTheDefaultGracePeriod(t *testing.T) {
	withHelper := func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"leave"}}}}
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: "helper", Image: "helper:v1"})
	}
	for name, c := range map[string]struct {
		edit  edit
		grace time.Duration
		want  inplace.Reason
	}{
		"it alone restarts":       {edit: image("db:v2"), want: inplace.ReasonRestarting},
		"so does one with none":   {edit: annotation("checksum/config"), want: inplace.ReasonGracePeriod},
		"the caller asks for one": {edit: image("db:v2"), grace: time.Second, want: inplace.ReasonGracePeriod},
	} {
		r := newRig(t, withHelper)
		r.options.Target.GracePeriod = c.grace
		r.edit(c.edit)
		r.until(inplace.Waiting, inplace.ReasonDraining)
		r.rounds(1)
		assert.Equal(t, c.want, r.result.Reason, name)
	}
}

func TestAResultBecomesConditions(t *testing.T) {
	var conditions []metav1.Condition
	for want, c := range map[string]struct {
		phase  inplace.Phase
		reason inplace.Reason
		err    error
	}{
		"Ready RolledOut":         {phase: inplace.Done},
		"Reconciling Draining":    {phase: inplace.Waiting, reason: inplace.ReasonDraining, err: errors.New("one request has failed")},
		"Reconciling Error":       {err: errors.New("nothing could be read")},
		"Stalled ImagePullFailed": {phase: inplace.Stalled, reason: inplace.ReasonImagePullFailed},
		"Stalled NoGate":          {phase: inplace.NeedsRecreate, reason: workload.ReasonNoGate},
		"Stalled Invalid":         {err: fmt.Errorf("%w: no", workload.ErrInvalid)},
	} {
		workload.Result{Status: inplace.Status{Phase: c.phase, Reason: c.reason}}.SetConditions(&conditions, 7, c.err)
		var holding []string
		for _, condition := range conditions {
			assert.EqualValues(t, 7, condition.ObservedGeneration)
			if condition.Status == metav1.ConditionTrue {
				holding = append(holding, condition.Type+" "+condition.Reason)
			}
		}
		assert.Equal(t, []string{want}, holding)
	}
}
