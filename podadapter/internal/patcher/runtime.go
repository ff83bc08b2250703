package patcher

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Runtime writes through c and reads through reader.
func Runtime(c client.Client, reader client.Reader) Patcher {
	return Patcher{transport: runtimeTransport{client: c, reader: reader}}
}

type runtimeTransport struct {
	client client.Client
	reader client.Reader
}

func (t runtimeTransport) get(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	if generation := generationWanted(ctx); generation != nil {
		// A manager's client takes such a read to the server, unless it is told to cache those too.
		raw := &unstructured.Unstructured{}
		raw.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
		if err := t.reader.Get(ctx, key, raw); err != nil {
			return nil, err
		}
		return fromRaw(raw, generation)
	}
	pod := &corev1.Pod{}
	return pod, t.reader.Get(ctx, key, pod)
}

func (t runtimeTransport) patch(ctx context.Context, req *request) (*corev1.Pod, error) {
	// The client decodes into this object. A copy of the caller's pod would keep map keys and
	// fields that the patch has just removed.
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: req.pod.Namespace, Name: req.pod.Name}}
	patch := client.RawPatch(req.patchType, req.body)
	if req.subresource == "" {
		return pod, t.client.Patch(ctx, pod, patch, &req.options)
	}
	return pod, t.client.SubResource(req.subresource).Patch(ctx, pod, patch, &client.SubResourcePatchOptions{PatchOptions: req.options})
}
