package podadapter

import (
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/podadapter/internal/patcher"
)

// NewTyped returns an adapter over client-go. Pass a clientset's CoreV1().
func NewTyped(pods corev1client.PodsGetter) AdapterWithPatch {
	return patcher.Typed(pods)
}
