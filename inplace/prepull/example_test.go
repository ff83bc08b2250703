package prepull_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
)

// A mistyped tag stalls the update, and the pod goes on serving.
func Example() {
	ctx := context.Background()
	cluster := must(fake.Start(fake.Options{Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{"app:typo": {Unpullable: true}}}}))
	defer cluster.Close()
	clientset := cluster.Clientset()
	capabilities := must(inplace.Discover(context.Background(), clientset.Discovery()))
	pods := clientset.CoreV1().Pods("default")
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}}}
	must(pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: template.Spec}, metav1.CreateOptions{}))
	template.Spec.Containers[0].Image = "app:typo"

	updater := inplace.NewUpdater(podadapter.NewTyped(clientset.CoreV1()), inplace.Options{
		Cluster: capabilities,
		Puller:  prepull.New(clientset.CoreV1(), prepull.Options{}),
	})
	target, err := inplace.NewTarget(template, inplace.TargetOptions{PrePull: true})
	if err != nil {
		log.Panic(err)
	}

	for range 2 {
		if err := cluster.Kubelet().Settle(ctx); err != nil {
			log.Panic(err)
		}
		result := must(updater.Reconcile(ctx, must(pods.Get(ctx, "web", metav1.GetOptions{})), target.Vouched()))
		fmt.Printf("%s (%s): runs %s, unavailable: %t, pods: %d\n", result.Phase, result.Reason, result.Pod.Spec.Containers[0].Image,
			inplace.Unavailable(result.Pod), len(must(pods.List(ctx, metav1.ListOptions{})).Items))
	}
	// Output:
	// Waiting (Pulling): runs app:1, unavailable: false, pods: 2
	// Stalled (ImagePullFailed): runs app:1, unavailable: false, pods: 1
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
