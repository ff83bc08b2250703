package workload_test

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

type operator struct {
	roller *workload.Roller
	db     *database
}

// rollOut updates the set's pods in place, the leader last, and switches over before it goes down.
func (o *operator) rollOut(ctx context.Context, set *appsv1.StatefulSet) (reconcile.Result, error) {
	leader := o.db.Leader()
	result, err := o.roller.Reconcile(ctx, set, workload.Options{
		Rank: func(pod *corev1.Pod) int {
			if pod.Name == leader {
				return 1
			}
			return 0
		},
		Target: inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}},
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	log.FromContext(ctx).Info("Rollout", "status", result.Status)
	for _, paused := range result.Paused {
		// A leader that is down cannot hand over, and its update may be what fixes it.
		if paused.Pod.Name == leader && !inplace.Unavailable(paused.Pod) {
			if err := o.db.SwitchOver(); err != nil {
				return reconcile.Result{}, err
			}
		}
		if err := o.roller.Resume(ctx, paused); err != nil {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{RequeueAfter: result.RequeueAfter}, nil
}

// An operator's rollout, "in place, leader last, switch over first", tested with no cluster.
func Example() {
	ctx, clock := context.Background(), clocktesting.NewFakeClock(time.Now())
	cluster, err := fake.Start(fake.Options{Kinds: workloadtest.Kinds(), Clock: clock})
	must(err)
	defer cluster.Close()
	c := cluster.Client()
	capabilities, err := inplace.Discover(context.Background(), cluster.Clientset().Discovery())
	must(err)
	o := operator{roller: workload.NewRoller(c, c, inplace.Options{Cluster: capabilities, Clock: clock}), db: &database{leader: "db-2"}}

	set := newStatefulSet(3)
	run := func() {
		for range 30 {
			must(workloadtest.Sync(ctx, c, set))
			_, err := o.rollOut(ctx, set)
			must(err)
			must(cluster.Kubelet().Settle(ctx))
			clock.Step(time.Second)
			for _, event := range cluster.Kubelet().TakeEvents() {
				if event.Cause == fake.CauseSpecChange && event.Started {
					fmt.Println(event.Pod.Name, "restarts on", event.Image)
				}
			}
		}
	}
	must(c.Create(ctx, set))
	run()
	set.Spec.Template.Spec.Containers[0].Image = "db:v2"
	must(c.Update(ctx, set))
	run()
	fmt.Println("updated replicas:", set.Status.UpdatedReplicas)
	// Output:
	// db-1 restarts on db:v2
	// db-0 restarts on db:v2
	// db-2 hands over to db-0
	// db-2 restarts on db:v2
	// updated replicas: 3
}

// A database stands for the operator's own client.
type database struct{ leader string }

func (d *database) Leader() string { return d.leader }

func (d *database) SwitchOver() error {
	fmt.Println(d.leader, "hands over to db-0")
	d.leader = "db-0"
	return nil
}

func newStatefulSet(replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas:       ptr.To(replicas),
			UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db"}},
				Spec: corev1.PodSpec{
					ReadinessGates: []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}},
					Containers:     []corev1.Container{{Name: "db", Image: "db:v1"}},
				},
			},
		},
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
