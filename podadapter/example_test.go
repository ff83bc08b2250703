package podadapter_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/podadapter"
)

func Example() {
	ctx := context.Background()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0", UID: "7c1f"}}
	pods := podadapter.NewRuntime(fake.NewClientBuilder().WithObjects(pod).Build())

	// The UID keeps the patch off a later pod of the same name.
	body := fmt.Appendf(nil, `{"metadata":{"uid":%q,"labels":{"role":"primary"}}}`, pod.UID)
	patched, err := pods.PatchPod(ctx, pod, client.RawPatch(types.StrategicMergePatchType, body))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("answer:", patched.Labels, "argument:", pod.Labels)

	_, err = pods.GetPod(ctx, "shop", "web-1")
	fmt.Println("missing:", podadapter.IsPodMissing(err))
	// Output:
	// answer: map[role:primary] argument: map[]
	// missing: true
}
