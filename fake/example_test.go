package fake_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	cluster, err := fake.Start(fake.Options{Version: "1.34"}) // In a test: fake.New(t, options).
	must(err)
	defer cluster.Close()
	c, kubelet := cluster.Client(), cluster.Kubelet()

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.test/app:v1"}}},
	}
	key := client.ObjectKeyFromObject(pod)
	must(c.Create(ctx, pod))
	must(kubelet.Settle(ctx))
	must(c.Get(ctx, key, pod))

	withVolume := pod.DeepCopy()
	withVolume.Spec.Volumes = append(withVolume.Spec.Volumes, corev1.Volume{Name: "cache"})
	fmt.Println("a new volume is refused:", apierrors.IsInvalid(c.Update(ctx, withVolume)))

	pod.Spec.Containers[0].Image = "example.test/app:v2"
	must(c.Update(ctx, pod))
	last := ""
	for moved := true; moved; {
		moved, err = kubelet.Step(ctx, key)
		must(err)
		must(c.Get(ctx, key, pod))
		status := pod.Status.ContainerStatuses[0]
		truth, _ := kubelet.Container(key, "app")
		line := fmt.Sprintf("status: %s ready=%t; truth: %s running=%t", status.Image, status.Ready, truth.Image, truth.Running)
		if line != last {
			fmt.Println(line)
		}
		last = line
	}
	// Output:
	// a new volume is refused: true
	// status: example.test/app:v1 ready=true; truth: example.test/app:v1 running=true
	// status: example.test/app:v1 ready=true; truth: example.test/app:v1 running=false
	// status: example.test/app:v1 ready=true; truth: example.test/app:v2 running=true
	// status: example.test/app:v2 ready=true; truth: example.test/app:v2 running=true
}
