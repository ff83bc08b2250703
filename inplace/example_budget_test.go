package inplace_test

import (
	"cmp"
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func ExampleBudget() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	cluster, err := fake.Start(fake.Options{})
	check(err)
	defer cluster.Close()
	c := cluster.Client()
	updater := inplace.NewUpdater(podadapter.NewRuntime(c), inplace.Options{})

	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.test/app:v1"}}}}
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	check(err)
	for _, name := range []string{"web-0", "web-1"} {
		pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: template.Spec})
		check(err)
		check(c.Create(ctx, pod))
		_, err = updater.Hold(ctx, pod, target)
		check(err)
	}

	template.Spec.Containers[0].Image = "example.test/app:v2"
	target, err = inplace.NewTarget(template, inplace.TargetOptions{})
	check(err)
	// In a manager, read through mgr.GetAPIReader().
	budget := inplace.NewBudget(c, inplace.BudgetOptions{Selection: []client.ListOption{client.InNamespace("default")}})
	const replicas, maxUnavailable = 2, 1
	for range 6 {
		check(cluster.Kubelet().Settle(ctx))
		var list corev1.PodList
		check(c.List(ctx, &list))
		pods := []*corev1.Pod{&list.Items[0], &list.Items[1]}

		check(budget.Refresh(ctx, pods, replicas, maxUnavailable))
		var states []string
		for _, pod := range pods {
			result, err := budget.Reconcile(ctx, updater, pod, target)
			check(err)
			if result.Phase == inplace.NeedsRecreate {
				_, err := budget.Spend(result.Pod, func() error {
					return c.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &result.Pod.ResourceVersion})
				})
				check(err)
			}
			states = append(states, cmp.Or(string(result.Reason), string(result.Phase)))
		}
		fmt.Println(states)
	}
	// Output:
	// [Draining Held]
	// [Restarting Held]
	// [Done Held]
	// [Done Draining]
	// [Done Restarting]
	// [Done Done]
}
