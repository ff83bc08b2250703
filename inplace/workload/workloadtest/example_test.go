package workloadtest_test

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

func Example() {
	cluster, err := fake.Start(fake.Options{Kinds: workloadtest.Kinds()})
	if err != nil {
		panic(err)
	}
	defer cluster.Close()
	ctx, c := context.Background(), cluster.Client()
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	set.Spec.Replicas, set.Spec.Template.Spec.Containers = ptr.To[int32](2), []corev1.Container{{Name: "db", Image: "db:v1"}}
	var pods corev1.PodList
	if err := errors.Join(c.Create(ctx, set), workloadtest.Sync(ctx, c, set), c.List(ctx, &pods)); err != nil {
		panic(err)
	}
	for _, pod := range pods.Items {
		fmt.Println(pod.Name, pod.Labels[appsv1.ControllerRevisionHashLabelKey] == set.Status.UpdateRevision)
	}
	// Output:
	// db-0 true
	// db-1 true
}
