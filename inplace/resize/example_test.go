package resize_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/podadapter"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	server, err := fake.Start(fake.Options{})
	must(err)
	defer server.Close()
	c := server.Client()
	cluster, err := inplace.Discover(context.Background(), server.Clientset().Discovery())
	must(err)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: "example.test/app:v1",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}},
		}}},
	}
	must(c.Create(ctx, pod))

	// The application has started, so its boost ends.
	resizer := resize.New(podadapter.NewRuntime(c), inplace.Options{Cluster: cluster})
	request := resize.Request{Containers: map[string]corev1.ResourceRequirements{
		"app": {Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m")}},
	}}
	for range 2 {
		must(server.Kubelet().Settle(ctx))
		must(c.Get(ctx, client.ObjectKeyFromObject(pod), pod))
		result, err := resizer.Resize(ctx, pod, request)
		must(err)
		fmt.Println(result.Plan)
		fmt.Println(result)
	}
	// Output:
	// InPlace, with no restart
	//   spec.containers[app].resources.requests.cpu: 2 → 250m (Live, ResourcesChanged)
	// InProgress (Resizing): the resize has been sent
	// UpToDate
	// Done
}
