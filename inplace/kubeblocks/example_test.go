package kubeblocks_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
)

func Example() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db-0"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}}},
	}
	desired := pod.DeepCopy()
	desired.Spec.Containers[0].Image = "db:2"
	workload := kubeblocks.Workload{
		Object: &metav1.PartialObjectMetadata{},
		Goal:   func(*corev1.Pod) (kubeblocks.Goal, error) { return kubeblocks.Goal{Desired: desired}, nil },
	}

	var updater kubeblocks.Updater
	updated, err := updater.IsUpdated(workload, pod)
	fmt.Println("updated:", updated, err)
	for _, policy := range []string{"PreferInPlace", "ReCreate"} {
		pass, err := updater.Plan(context.Background(), nil, kubeblocks.Rollout{
			Workload: workload, Conditions: new([]metav1.Condition), UpgradePolicy: policy,
			Pods: []*corev1.Pod{pod}, Window: 1, UnavailableQuota: 1, MemberQuota: 1,
			CanUpdate: func(*corev1.Pod) bool { return true },
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(policy, "deletes", len(pass.Recreate))
	}
	// Output:
	// updated: false <nil>
	// PreferInPlace deletes 0
	// ReCreate deletes 1
}
