package inplace_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// A controller that keeps one pod at a template, run here against an in-process cluster. With more
// than one pod it would need a Budget.
func Example() {
	if err := runController(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output:
	// Done
	// Waiting (Draining): the gate is closed, and the kubelet has yet to show that it has seen that
	// Waiting (Restarting): the old container db is still running
	// Done
}

func runController(ctx context.Context) error {
	server, err := fake.Start(fake.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	c, discoveryClient := server.Client(), server.Clientset().Discovery()
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "postgres:16.3"}}}}

	// Once:
	cluster, err := inplace.Discover(context.Background(), discoveryClient)
	if err != nil {
		return err
	}
	updater := inplace.NewUpdater(podadapter.NewRuntime(c), inplace.Options{Cluster: cluster})

	// For each revision of the template:
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	if err != nil {
		return err
	}

	// For each new pod, to give it the stamp and the readiness gate:
	pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db-0"}, Spec: template.Spec})
	if err != nil {
		return err
	}
	if err := c.Create(ctx, pod); err != nil {
		return err
	}

	for range 4 {
		if err := server.Kubelet().Settle(ctx); err != nil {
			return err
		}
		if err := c.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		if _, err := reconcilePod(ctx, c, updater, pod, target); err != nil {
			return err
		}
		template.Spec.Containers[0].Image = "postgres:16.4"
		if target, err = inplace.NewTarget(template, inplace.TargetOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func reconcilePod(ctx context.Context, c client.Client, updater *inplace.Updater, pod *corev1.Pod, target *inplace.Target) (ctrl.Result, error) {
	// In Reconcile, whenever a pod changes:
	result, err := updater.Reconcile(ctx, pod, target)
	if result.Phase == inplace.NeedsRecreate || result.Phase == inplace.Ended && pod.DeletionTimestamp == nil {
		// The library never deletes. result.Message says why a new pod is needed.
		err = client.IgnoreNotFound(c.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}))
	}
	fmt.Println(result.Status)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, nil
}

func ExampleCompare() {
	from, _ := inplace.NewTargetFromJSON([]byte(`{"spec":{"containers":[{"name":"db","image":"postgres:16.3"}]}}`), inplace.TargetOptions{})
	to, _ := inplace.NewTargetFromJSON([]byte(`{"spec":{"containers":[{"name":"db","image":"postgres:16.4","args":["-v"]}]}}`), inplace.TargetOptions{})
	cluster, _ := inplace.ClusterOf("1.34")
	plan, _ := inplace.Compare(from, to, cluster)
	fmt.Println(plan)
	// Output:
	// Recreate
	//   spec.containers[db].args: cannot change on a running pod (Recreate, ImmutableField)
	//   spec.containers[db].image: postgres:16.3 → postgres:16.4 (Restart, ImageChanged)
}
