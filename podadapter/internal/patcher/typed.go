package patcher

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Typed reads and writes through client-go.
func Typed(pods corev1client.PodsGetter) Patcher { return Patcher{transport: typedTransport{pods}} }

type typedTransport struct{ corev1client.PodsGetter }

func (t typedTransport) get(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	generation := generationWanted(ctx)
	server := t.restClient()
	if generation == nil || server == nil {
		return t.Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	}
	result := server.Get().Namespace(key.Namespace).Resource("pods").Name(key.Name).SetHeader("Accept", "application/json").Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return nil, result.Error()
	}
	raw := &unstructured.Unstructured{}
	if err := raw.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	return fromRaw(raw, generation)
}

// restClient is nil for client-go's fake.
func (t typedTransport) restClient() *rest.RESTClient {
	var server *rest.RESTClient
	if core, ok := t.PodsGetter.(interface{ RESTClient() rest.Interface }); ok {
		server, _ = core.RESTClient().(*rest.RESTClient)
	}
	return server
}

func (t typedTransport) patch(ctx context.Context, req *request) (*corev1.Pod, error) {
	var subresources []string
	if req.subresource != "" {
		subresources = []string{req.subresource}
	}
	return t.Pods(req.pod.Namespace).Patch(ctx, req.pod.Name, req.patchType, req.body, *req.options.AsPatchOptions(), subresources...)
}
