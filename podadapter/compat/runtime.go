package compat

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
)

// AdapterRuntimeClient is an [AdapterWithPatch] over a controller-runtime client. A write that
// succeeds puts the server's answer into the pod that was passed, and returns that same pod.
type AdapterRuntimeClient struct {
	client.Client
}

// GetPod implements [Adapter].
func (a *AdapterRuntimeClient) GetPod(namespace, name string) (*corev1.Pod, error) {
	return podadapter.NewRuntime(a.Client).GetPod(context.Background(), namespace, name)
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
	return patchInto(podadapter.NewRuntime(a.Client).PatchPod, pod, patch)
}

// PatchPodResource implements [AdapterWithPatch].
func (a *AdapterRuntimeClient) PatchPodResource(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return patchInto(podadapter.NewRuntime(a.Client).PatchPodResource, pod, patch)
}

// PatchPodStatus implements [AdapterWithPatch].
func (a *AdapterRuntimeClient) PatchPodStatus(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	return patchInto(podadapter.NewRuntime(a.Client).PatchPodStatus, pod, patch)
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
