package compat

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/internal/patcher"
)

// AdapterRuntimeClient is an [AdapterWithPatch] over a controller-runtime client. A write that
// succeeds puts the server's answer into the pod that was passed, and returns that same pod.
type AdapterRuntimeClient struct {
	client.Client
}

// ForUpdater returns an adapter over the same client for packages inplace and condition.
func (a *AdapterRuntimeClient) ForUpdater() podadapter.AdapterWithPatch {
	return patcher.Runtime(a.Client, a.Client).WithAnyNamespace()
}

// GetPod implements [Adapter].
func (a *AdapterRuntimeClient) GetPod(namespace, name string) (*corev1.Pod, error) {
	return a.ForUpdater().GetPod(context.Background(), namespace, name)
}

// UpdatePod implements [Adapter]. It drops fields that the Go types lack.
func (a *AdapterRuntimeClient) UpdatePod(pod *corev1.Pod) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errNilPod
	}
	return pod, a.Update(context.Background(), pod)
}

// UpdatePodStatus implements [Adapter]. It drops fields that the Go types lack.
func (a *AdapterRuntimeClient) UpdatePodStatus(pod *corev1.Pod) error {
	if pod == nil {
		return errNilPod
	}
	return a.Status().Update(context.Background(), pod)
}

// PatchPod implements [AdapterWithPatch].
func (a *AdapterRuntimeClient) PatchPod(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return patchInto(a.ForUpdater().PatchPod, pod, patch)
}

// PatchPodResource implements [AdapterWithPatch].
func (a *AdapterRuntimeClient) PatchPodResource(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return patchInto(a.ForUpdater().PatchPodResource, pod, patch)
}

type patchFunc func(context.Context, *corev1.Pod, client.Patch, ...client.PatchOption) (*corev1.Pod, error)

func patchInto(send patchFunc, pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	answer, err := send(context.Background(), pod, patch)
	if err == nil {
		// The client keeps the kind of an object that came from its cache, and so must we.
		answer.TypeMeta = pod.TypeMeta
		*pod = *answer
	}
	return pod, err
}
