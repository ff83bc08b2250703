package patcher

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Typed reads and writes through client-go.
func Typed(pods corev1client.PodsGetter) Patcher { return Patcher{transport: typedTransport{pods}} }

type typedTransport struct{ corev1client.PodsGetter }

func (t typedTransport) get(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	return t.Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
}

func (t typedTransport) patch(ctx context.Context, req *request) (*corev1.Pod, error) {
	var subresources []string
	if req.subresource != "" {
		subresources = []string{req.subresource}
	}
	return t.Pods(req.pod.Namespace).Patch(ctx, req.pod.Name, req.patchType, req.body, *req.options.AsPatchOptions(), subresources...)
}
