package kubeblocks_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
)

func Example() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db-0", UID: "1", ResourceVersion: "1"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}, {Name: "agent", Image: "agent:1"}}},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	updater := inplace.NewUpdater(nil, inplace.Options{})
	for i, image := range []string{"db:2", "agent:2"} {
		desired := pod.DeepCopy()
		desired.Spec.Containers[i].Image = image
		decision, err := kubeblocks.Plan(context.Background(), updater, pod, desired, kubeblocks.Options())
		if err != nil {
			log.Fatal(err)
		}
		stage := kubeblocks.StageOf(pod, desired, kubeblocks.Options(), time.Now())
		fmt.Println(stage, decision.Plan.Restarts, "switchover:", decision.NeedsSwitchover("agent"))
	}
	// Output:
	// NotStarted [db] switchover: true
	// NotStarted [agent] switchover: false
}
