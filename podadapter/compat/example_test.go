package compat_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/podadapter/compat"
)

// A fork's adapter file becomes aliases like these, and its callers stay as they are.
type (
	Adapter              = compat.Adapter
	AdapterWithPatch     = compat.AdapterWithPatch
	AdapterRuntimeClient = compat.AdapterRuntimeClient
)

func Example() {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0"}}
	var adapter Adapter = &AdapterRuntimeClient{Client: fake.NewClientBuilder().WithObjects(pod).Build()}

	if patcher, ok := adapter.(AdapterWithPatch); ok {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"role":"primary"}}}`))
		if _, err := patcher.PatchPod(pod, patch); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(pod.Labels)
	// Output: map[role:primary]
}
