package condition_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/podadapter"
)

func Example() {
	const caughtUp = "example.com/CaughtUp"
	ctx := context.Background()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-1", UID: "7c1f"},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}},
	}
	c := fake.NewClientBuilder().WithObjects(pod).Build()
	writer := condition.NewWriter(podadapter.NewRuntime(c), condition.Options{})

	pod, err := writer.Set(ctx, pod, corev1.PodCondition{Type: caughtUp, Status: corev1.ConditionFalse, Reason: "Replaying"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("caught up:", condition.IsTrue(pod, caughtUp), condition.Get(pod, caughtUp).Reason)
	fmt.Println("still scheduled:", condition.IsTrue(pod, corev1.PodScheduled))
	// Output:
	// caught up: false Replaying
	// still scheduled: true
}

const serving = "example.com/Serving"

func ExampleWriter_Hold() {
	ctx := context.Background()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-1", UID: "7c1f"},
		Spec:       corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: serving}}},
	}
	c := fake.NewClientBuilder().WithObjects(pod).Build()
	writer := condition.NewWriter(podadapter.NewRuntime(c), condition.Options{})
	backup := condition.Holder{UserAgent: "backup", Key: "nightly"}
	failover := condition.Holder{UserAgent: "failover"}

	pod, err := writer.Hold(ctx, pod, serving, failover)
	show(pod, err)
	pod, err = writer.Hold(ctx, pod, serving, backup)
	show(pod, err)
	pod, err = writer.Release(ctx, pod, serving, failover)
	show(pod, err)
	pod, err = writer.Release(ctx, pod, serving, backup)
	show(pod, err)
	// Output:
	// open: false [{failover }]
	// open: false [{backup nightly} {failover }]
	// open: false [{backup nightly}]
	// open: true []
}

func show(pod *corev1.Pod, err error) {
	if err != nil {
		log.Fatal(err)
	}
	holders, err := condition.Holders(pod, serving)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("open:", condition.IsTrue(pod, serving), holders)
}
