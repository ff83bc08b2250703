package patcher

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

type generationKey struct{}

// WithGeneration has GetPod also store the pod's status.observedGeneration. A context reaches the Patcher through
// any wrapper of an adapter, which a further method would not.
func WithGeneration(ctx context.Context, into *int64) context.Context {
	return context.WithValue(ctx, generationKey{}, into)
}

func generationWanted(ctx context.Context) *int64 {
	into, _ := ctx.Value(generationKey{}).(*int64)
	return into
}

func fromRaw(raw *unstructured.Unstructured, generation *int64) (pod *corev1.Pod, err error) {
	if *generation, _, err = unstructured.NestedInt64(raw.Object, "status", "observedGeneration"); err != nil {
		return nil, err
	}
	pod = &corev1.Pod{}
	return pod, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, pod)
}
