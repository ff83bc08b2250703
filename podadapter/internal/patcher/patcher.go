// Package patcher sends one patch to a pod through either client library.
package patcher

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// request is a patch that is ready to send. An empty subresource means the pod itself.
type request struct {
	pod         types.NamespacedName
	subresource string
	patchType   types.PatchType
	body        []byte
	options     client.PatchOptions
}

// transport is all that differs between the two client libraries.
type transport interface {
	get(ctx context.Context, pod types.NamespacedName) (*corev1.Pod, error)
	patch(ctx context.Context, req *request) (*corev1.Pod, error)
}

// A Patcher implements podadapter.AdapterWithPatch.
type Patcher struct {
	transport    transport
	anyNamespace bool
}

// WithAnyNamespace leaves an empty namespace to the client. A real one refuses it, and a fake does not.
func (a Patcher) WithAnyNamespace() Patcher {
	a.anyNamespace = true
	return a
}

// GetPod reads a pod.
func (a Patcher) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	key, err := a.podKey(namespace, name)
	if err != nil {
		return nil, err
	}
	return answer(a.transport.get(ctx, key))
}

// PatchPod patches the pod itself.
func (a Patcher) PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "", patch, opts)
}

// PatchPodResource patches pods/resize.
func (a Patcher) PatchPodResource(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "resize", patch, opts)
}

// PatchPodStatus patches pods/status.
func (a Patcher) PatchPodStatus(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "status", patch, opts)
}

func (a Patcher) send(ctx context.Context, pod *corev1.Pod, subresource string, patch client.Patch, opts []client.PatchOption) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errors.New("the pod to patch is nil")
	}
	key, err := a.podKey(pod.Namespace, pod.Name)
	if err != nil {
		return nil, err
	}
	if patch == nil {
		return nil, fmt.Errorf("the patch for pod %s is nil", key)
	}
	body, err := patch.Data(pod)
	if err != nil {
		return nil, fmt.Errorf("build the patch for pod %s: %w", key, err)
	}
	req := &request{pod: key, subresource: subresource, patchType: patch.Type(), body: body}
	req.options.ApplyOptions(opts)
	// AsPatchOptions writes into Raw, which is still the caller's.
	req.options.Raw = req.options.Raw.DeepCopy()
	return answer(a.transport.patch(ctx, req))
}

func (a Patcher) podKey(namespace, name string) (types.NamespacedName, error) {
	if namespace == "" && !a.anyNamespace || name == "" {
		return types.NamespacedName{}, fmt.Errorf("a pod needs a namespace and a name, got namespace %q and name %q", namespace, name)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}

// answer evens out the clients: client-go returns an empty pod beside an error, and only a
// controller-runtime cache fills in the kind.
func answer(pod *corev1.Pod, err error) (*corev1.Pod, error) {
	if err != nil {
		return nil, err
	}
	pod.TypeMeta = metav1.TypeMeta{}
	return pod, nil
}
