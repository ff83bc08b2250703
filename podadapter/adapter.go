package podadapter

import (
	"context"

	corev1 "k8s.io/api/core/v1"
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
