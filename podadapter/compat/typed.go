package compat

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/internal/patcher"
)

// AdapterTypedClient is an [AdapterWithPatch] over a clientset. It leaves its arguments alone.
type AdapterTypedClient struct {
	Client kubernetes.Interface
}

// ForUpdater returns an adapter over the same client for packages inplace and condition.
func (a *AdapterTypedClient) ForUpdater() podadapter.AdapterWithPatch {
	return patcher.Typed(a.Client.CoreV1()).WithAnyNamespace()
}

// GetPod implements [Adapter].
func (a *AdapterTypedClient) GetPod(namespace, name string) (*corev1.Pod, error) {
	return a.ForUpdater().GetPod(context.Background(), namespace, name)
}

// UpdatePod implements [Adapter]. It drops fields that the Go types lack.
func (a *AdapterTypedClient) UpdatePod(pod *corev1.Pod) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errNilPod
	}
	// The encoder sets the kind on its argument for a moment, which races with a cache's readers.
	sent := *pod
	return a.Client.CoreV1().Pods(pod.Namespace).Update(context.Background(), &sent, metav1.UpdateOptions{})
}

// UpdatePodStatus implements [Adapter]. It drops fields that the Go types lack.
func (a *AdapterTypedClient) UpdatePodStatus(pod *corev1.Pod) error {
	if pod == nil {
		return errNilPod
	}
	sent := *pod
	_, err := a.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(context.Background(), &sent, metav1.UpdateOptions{})
	return err
}

// PatchPod implements [AdapterWithPatch].
func (a *AdapterTypedClient) PatchPod(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return a.ForUpdater().PatchPod(context.Background(), pod, patch)
}

// PatchPodResource implements [AdapterWithPatch].
func (a *AdapterTypedClient) PatchPodResource(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return a.ForUpdater().PatchPodResource(context.Background(), pod, patch)
}
