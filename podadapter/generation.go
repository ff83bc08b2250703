package podadapter

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/podadapter/internal/patcher"
)

// ObservedGeneration reads the status.observedGeneration of one version of a pod from the server's raw reply,
// for Go types that lack the field. If the server has another version, the error is a conflict.
//
// It is zero if the pod has none, as before Kubernetes 1.34. It is zero too unless pods is an adapter of this
// module, or wraps one and passes the context of GetPod on.
func ObservedGeneration(ctx context.Context, pods AdapterWithPatch, pod *corev1.Pod) (int64, error) {
	if pods == nil || pod == nil {
		return 0, errors.New("the adapter or the pod to read is nil")
	}
	var observed int64
	latest, err := pods.GetPod(patcher.WithGeneration(ctx, &observed), pod.Namespace, pod.Name)
	switch {
	case err != nil:
		return 0, err
	case observed != 0 && latest.ResourceVersion != pod.ResourceVersion:
		return 0, apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("the server has another version"))
	}
	return observed, nil
}
