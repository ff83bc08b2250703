package podadapter

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AdapterWithPatch reads and patches pods. It will not gain methods, so it is safe to implement
// or wrap.
//
// The patch methods take the name and namespace from pod, and the body from patch.Data(pod). They
// add no precondition: put metadata.uid in the patch to keep it off a later pod of the same name.
// Every method returns either a new pod or an error, and modifies no argument.
type AdapterWithPatch interface {
	// GetPod reads a pod.
	GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	// PatchPod patches a pod's metadata and spec.
	PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error)
	// PatchPodResource patches the resize subresource. The server takes container resources
	// from the patch and silently drops labels, annotations and images.
	PatchPodResource(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error)
	// PatchPodStatus patches the status subresource.
	PatchPodStatus(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error)
}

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

type adapter struct{ transport transport }

func (a adapter) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	key, err := podKey(namespace, name)
	if err != nil {
		return nil, err
	}
	return answer(a.transport.get(ctx, key))
}

func (a adapter) PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "", patch, opts)
}

func (a adapter) PatchPodResource(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "resize", patch, opts)
}

func (a adapter) PatchPodStatus(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, pod, "status", patch, opts)
}

func (a adapter) send(ctx context.Context, pod *corev1.Pod, subresource string, patch client.Patch, opts []client.PatchOption) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errors.New("the pod to patch is nil")
	}
	key, err := podKey(pod.Namespace, pod.Name)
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

func podKey(namespace, name string) (types.NamespacedName, error) {
	if namespace == "" || name == "" {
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
