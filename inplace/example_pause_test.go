package inplace_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A demo is a fake cluster with pods that serve at v1, and a target for v2.
type demo struct {
	cluster *fake.Cluster
	updater *inplace.Updater
	target  *inplace.Target
}

func startDemo(ctx context.Context, options inplace.TargetOptions, names ...string) demo {
	cluster, err := fake.Start(fake.Options{})
	orExit(err)
	updater := inplace.NewUpdater(podadapter.NewRuntime(cluster.Client()), inplace.Options{})
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.test/app:v1"}}}}
	target, err := inplace.NewTarget(template, options)
	orExit(err)
	for _, name := range names {
		pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: template.Spec})
		orExit(err)
		orExit(cluster.Client().Create(ctx, pod))
		_, err = updater.Hold(ctx, pod, target)
		orExit(err)
	}
	orExit(cluster.Kubelet().Settle(ctx))
	cluster.Kubelet().TakeEvents()
	template.Spec.Containers[0].Image = "example.test/app:v2"
	target, err = inplace.NewTarget(template, options)
	orExit(err)
	return demo{cluster, updater, target}
}

// pods lets the kubelet work, prints each container that it has stopped, and lists the pods.
func (d demo) pods(ctx context.Context) (pods []*corev1.Pod) {
	orExit(d.cluster.Kubelet().Settle(ctx))
	for _, event := range d.cluster.Kubelet().TakeEvents() {
		if !event.Started {
			fmt.Println(event.Pod.Name, "restarts")
		}
	}
	var list corev1.PodList
	orExit(d.cluster.Client().List(ctx, &list))
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods
}

// The primary goes last, and hands over to a pod that is updated already. So clients see one
// switchover, although this controller starts afresh for every pass.
func ExampleUpdater_Resume_switchover() {
	ctx := context.Background()
	options := inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}}
	d := startDemo(ctx, options, "db-0", "db-1", "db-2")
	defer d.cluster.Close()
	updater, target := d.updater, d.target

	primary := "db-0" // In an operator, ask the database.
	for range 15 {
		pods := d.pods(ctx)
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == primary })
		pods = slices.Concat(pods[:i], pods[i+1:], pods[i:i+1])

		budget := inplace.NewBudget(d.cluster.Client(), inplace.BudgetOptions{})
		orExit(budget.Refresh(ctx, pods, len(pods), 1))
		for _, pod := range pods {
			result, err := budget.Reconcile(ctx, updater, pod, target)
			orExit(err)
			if result.Pause == nil {
				continue
			}
			if pod.Name == primary && slices.Contains(result.Pause.Containers, "app") {
				primary = pods[0].Name
				fmt.Println(pod.Name, "hands over to", primary)
			}
			_, err = updater.Resume(ctx, result.Pod, target, result.Pause.Point)
			orExit(err)
		}
	}
	// Output:
	// db-1 restarts
	// db-2 restarts
	// db-0 hands over to db-1
	// db-0 restarts
}

// The pods of a group leave service together, and none restarts before all have left.
func ExampleBudget_ReconcileGroup() {
	ctx := context.Background()
	options := inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeRestart}}
	d := startDemo(ctx, options, "a-0", "a-1", "b-0", "b-1")
	defer d.cluster.Close()
	updater, target := d.updater, d.target
	targetOf := func(*corev1.Pod) *inplace.Target { return target }

	const groupSize = 2
	budget := inplace.NewBudget(d.cluster.Client(), inplace.BudgetOptions{})
	for range 10 {
		pods := d.pods(ctx)
		orExit(budget.Refresh(ctx, pods, len(pods), groupSize))
		for group := range slices.Chunk(pods, groupSize) {
			results, err := budget.ReconcileGroup(ctx, updater, group, targetOf)
			orExit(err)
			// A pod with nothing left to restart has been resumed already, perhaps before a crash.
			isLate := func(r inplace.Result) bool { return r.Pause == nil && r.Plan.Disrupts() }
			if slices.ContainsFunc(results, isLate) {
				continue
			}
			for _, result := range results {
				if result.Pause != nil {
					fmt.Println(result.Pod.Name, "is drained")
					_, err = updater.Resume(ctx, result.Pod, target, inplace.PauseBeforeRestart)
					orExit(err)
				}
			}
		}
	}
	// Output:
	// a-0 is drained
	// a-1 is drained
	// a-0 restarts
	// a-1 restarts
	// b-0 is drained
	// b-1 is drained
	// b-0 restarts
	// b-1 restarts
}

// A controller that sends its own writes ends a pause with one more.
func ExampleResume() {
	ctx := context.Background()
	d := startDemo(ctx, inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeRestart}}, "db-0")
	defer d.cluster.Close()
	pods := podadapter.NewRuntime(d.cluster.Client())

	for range 10 {
		pod := d.pods(ctx)[0]
		step, err := inplace.NextStep(pod, d.target, inplace.Cluster{}, time.Now())
		orExit(err)
		write := step.Write
		if write == nil && step.Pause != nil {
			fmt.Println("flushing", step.Pause.Containers)
			write, err = inplace.Resume(pod, d.target, step.Pause.Point)
			orExit(err)
		}
		for _, change := range step.Changes() {
			fmt.Println("writing", change.Reason, "for", change.Container())
		}
		if write != nil {
			_, err = write.Send(ctx, pods, pod)
			orExit(err)
		}
	}
	// Output:
	// flushing [app]
	// writing ImageChanged for app
	// db-0 restarts
}

// A group that needs new pods is deleted whole or not at all.
func ExampleBudget_SpendGroup() {
	ctx := context.Background()
	d := startDemo(ctx, inplace.TargetOptions{}, "a-0", "a-1", "b-0", "b-1")
	defer d.cluster.Close()
	c, pods := d.cluster.Client(), d.pods(ctx)

	const groupSize, maxUnavailable = 2, 3
	budget := inplace.NewBudget(c, inplace.BudgetOptions{})
	orExit(budget.Refresh(ctx, pods, len(pods), maxUnavailable))
	for group := range slices.Chunk(pods, groupSize) {
		spent, err := budget.SpendGroup(group, func() (err error) {
			for _, pod := range group {
				err = errors.Join(err, c.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
			}
			return err
		})
		orExit(err)
		fmt.Println(group[0].Name, "and", group[1].Name, "deleted:", spent)
	}
	// Output:
	// a-0 and a-1 deleted: true
	// b-0 and b-1 deleted: false
}
