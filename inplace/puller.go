package inplace

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
)

// A Puller gets images onto a pod's node ahead of an update. Package prepull has one. Both
// methods may be called any number of times, from any process.
type Puller interface {
	// Pull starts or checks the pull of images, which are by container name. The status is Done,
	// Waiting or, for a pull that has failed, Stalled with a reason.
	Pull(ctx context.Context, pod *corev1.Pod, images map[string]string) (Status, error)
	// Release removes whatever Pull has made for the pod.
	Release(ctx context.Context, pod *corev1.Pod) error
}

var errNoPuller = errors.New("pre-pulling needs an Updater with Options.Puller")

func (t *Target) prePulls() bool { return t.internal().IsPrepared() && t.prepared.Options.PrePull }
