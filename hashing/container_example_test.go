package hashing_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/hashing"
)

func ExampleContainer() {
	// The runtime's annotation io.kubernetes.container.hash holds the same digits.
	fmt.Printf("%x\n", hashing.Container(&corev1.Container{Name: "app", Image: "example.test/app:v1"}))
	// Output: 1d975bd6
}

func ExampleWillRestart() {
	sidecar := corev1.Container{Name: "proxy", Image: "proxy:1", RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}
	pod := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{sidecar}}}

	sidecar.Image = "proxy:2"
	for _, kubelet := range []string{"v1.31.4", "v1.32.3"} {
		restarts, err := hashing.WillRestart(version.MustParseGeneric(kubelet), pod, &sidecar)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(kubelet, restarts)
	}
	// Output:
	// v1.31.4 false
	// v1.32.3 true
}
