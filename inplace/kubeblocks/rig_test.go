package kubeblocks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/internal/testing/stepped"
)

func database() *corev1.Pod {
	size := corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Labels: map[string]string{"app": "db"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "db", Image: "db:1", Resources: corev1.ResourceRequirements{Limits: size},
			Env: []corev1.EnvVar{{Name: "HEAP", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"}}}},
		}, {Name: "agent", Image: "agent:1"}}},
	}
}

// A rig is a workload with running pods. Unlike a controller, it deletes none.
type rig struct {
	*stepped.Cluster
	t       *testing.T
	updater *kubeblocks.Updater
	set     *metav1.PartialObjectMetadata
	// rollout is planned with fresh pods, and with UnavailableQuota as maxUnavailable.
	rollout kubeblocks.Rollout
	// goal.Desired is for every pod, and db points into it.
	goal kubeblocks.Goal
	db   *corev1.Container

	// These name the pod of each call. warnings has each event's reason.
	switchovers, reloads, recreated, warnings []string
}

func start(t *testing.T, pod *corev1.Pod, replicas int) *rig {
	images := map[string]fake.Image{"db:missing": {Unpullable: true}}
	r := &rig{Cluster: stepped.New(t, fake.Options{Kubelet: fake.KubeletOptions{Images: images}}), t: t, goal: kubeblocks.Goal{Desired: pod.DeepCopy()}}
	r.db = &r.goal.Desired.Spec.Containers[0]
	r.updater = &kubeblocks.Updater{
		Clock: r.Clock, Agents: []string{"agent"}, MayResize: func() bool { return true },
		KubeVersion: func() (string, error) { return r.Capabilities().Version.String(), nil },
		OnlyToolsChanged: func(pod, desired *corev1.Pod) bool {
			return pod.Spec.Containers[0].Image == desired.Spec.Containers[0].Image && pod.Spec.Containers[1].Image != desired.Spec.Containers[1].Image
		},
	}
	r.set = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "test/v1", Kind: "Set"}, ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	r.rollout = kubeblocks.Rollout{
		Workload: kubeblocks.Workload{Object: r.set, Goal: func(pod *corev1.Pod) (kubeblocks.Goal, error) {
			goal := r.goal
			goal.Desired = goal.Desired.DeepCopy()
			goal.Desired.Name = pod.Name
			return goal, nil
		}},
		Conditions: new([]metav1.Condition), Window: replicas, UnavailableQuota: 1, MemberQuota: replicas, CanUpdate: isAvailable,
		Switchover:  func(pod *corev1.Pod) error { r.switchovers = append(r.switchovers, pod.Name); return nil },
		Reconfigure: func(pod *corev1.Pod) error { r.reloads = append(r.reloads, pod.Name); return nil },
	}
	for i := range replicas {
		made := pod.DeepCopy()
		made.Name = key(i).Name
		r.Create(made)
	}
	r.Settle()
	return r
}

func isAvailable(pod *corev1.Pod) bool {
	return condition.IsTrue(pod, corev1.PodReady) && !kubeblocks.TakenDown(pod)
}

func key(i int) client.ObjectKey {
	return client.ObjectKey{Namespace: "default", Name: fmt.Sprint("db-", i)}
}

func (r *rig) plan() kubeblocks.Pass {
	rollout := r.rollout
	rollout.Pods = r.Pods()
	slices.SortFunc(rollout.Pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	rollout.UnavailableQuota -= len(slices.DeleteFunc(r.Pods(), isAvailable))
	pass, err := r.updater.Plan(r.Ctx, r.Client(), rollout)
	require.NoError(r.t, err)
	for _, pod := range pass.Recreate {
		if !slices.Contains(r.recreated, pod.Name) {
			r.recreated = append(r.recreated, pod.Name)
		}
	}
	return pass
}

func (r *rig) tryCommit(pass kubeblocks.Pass) (time.Duration, error) {
	var pods []client.Object
	for _, pod := range r.Pods() {
		pods = append(pods, pod)
	}
	after, err := r.updater.Commit(r.Ctx, r.Client(), pass, pods)
	var events corev1.EventList
	require.NoError(r.t, r.Client().List(r.Ctx, &events))
	for _, event := range events.Items {
		r.warnings = append(r.warnings, event.Reason)
		require.NoError(r.t, r.Client().Delete(r.Ctx, &event))
	}
	return after, err
}

func (r *rig) commit(pass kubeblocks.Pass) time.Duration {
	after, err := r.tryCommit(pass)
	require.NoError(r.t, err)
	return after
}

// run makes passes for as long as any rollout here takes, or until one asks for a new pod.
func (r *rig) run() {
	for i := 0; i < 20 && len(r.recreated) == 0; i++ {
		r.commit(r.plan())
		r.Pass(10 * time.Second)
	}
}

func (r *rig) edit(i int, change func(*corev1.Pod)) {
	pod := r.Pod(key(i))
	change(pod)
	require.NoError(r.t, r.Client().Update(r.Ctx, pod))
}

func (r *rig) isUpdated(i int) bool {
	updated, err := r.updater.IsUpdated(r.rollout.Workload, r.Pod(key(i)))
	require.NoError(r.t, err)
	return updated
}

// images lists the database's image in each pod's spec.
func (r *rig) images() (images []string) {
	for i := range r.Pods() {
		images = append(images, r.Pod(key(i)).Spec.Containers[0].Image)
	}
	return images
}

// restriction is the reason of the workload's condition, or empty.
func (r *rig) restriction() inplace.Reason {
	for _, c := range *r.rollout.Conditions {
		return inplace.Reason(c.Reason)
	}
	return ""
}

func (r *rig) resize(name corev1.ResourceName, amount string) {
	r.db.Resources.Limits[name] = resource.MustParse(amount)
}

func (r *rig) refuse(image string, refusal error) (allow func()) {
	return r.Admit(func(admission fake.Admission) error {
		if admission.Pod.Spec.Containers[0].Image == image {
			return refusal
		}
		return nil
	})
}
