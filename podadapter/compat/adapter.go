package compat

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Adapter reads and replaces whole pods.
type Adapter interface {
	// GetPod reads a pod that the caller may modify.
	GetPod(namespace, name string) (*corev1.Pod, error)
	// UpdatePod replaces the pod's metadata and spec. It drops fields that the Go types lack.
	UpdatePod(pod *corev1.Pod) (*corev1.Pod, error)
	// UpdatePodStatus replaces the pod's status. It drops fields that the Go types lack.
	UpdatePodStatus(pod *corev1.Pod) error
}

// AdapterWithPatch is an [Adapter] that can patch a pod and its size. It has exactly the methods of
// Kruise's interface of that name, so every adapter that is written for that fits.
type AdapterWithPatch interface {
	Adapter
	// PatchPod patches the pod's metadata and spec.
	PatchPod(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error)
	// PatchPodResource patches the resize subresource.
	PatchPodResource(pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error)
}

// Callers find patch support by a type assertion, so a near miss would skip resizes silently.
var (
	_ AdapterWithPatch = (*AdapterRuntimeClient)(nil)
	_ AdapterWithPatch = (*AdapterTypedClient)(nil)
	_ Adapter          = (*AdapterInformer)(nil)
)

var errNilPod = errors.New("the pod to update is nil")
