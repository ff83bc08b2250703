package inplace

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/sequence"
)

// A Puller gets images onto a pod's node ahead of an update. Package prepull has one. Both
// methods may be called any number of times, from any process.
type Puller interface {
	// Pull starts or checks the pull of images, which are by container name, and of the images of image
	// volumes, which are by volume name and have the pull policy Always. The pod's Go type may not show
	// those volumes. The status is Done, Waiting or, for a pull that has failed, Stalled with a reason.
	Pull(ctx context.Context, pod *corev1.Pod, images, volumes map[string]string) (Status, error)
	// Release removes whatever Pull has made for the pod.
	Release(ctx context.Context, pod *corev1.Pod) error
}

var (
	errNoPuller    = errors.New("pre-pulling needs an Updater with Options.Puller")
	errNotReleased = errors.New("ending the pre-pull")
)

// pullWith hands the images of a Pull action to the puller.
func pullWith(ctx context.Context, puller Puller, pod *corev1.Pod, all map[string]string) (Status, error) {
	images, volumes := map[string]string{}, map[string]string{}
	for key, image := range all {
		if name, isVolume := strings.CutPrefix(key, sequence.VolumeKey); isVolume {
			volumes[name] = image
		} else {
			images[key] = image
		}
	}
	return puller.Pull(ctx, pod, images, volumes)
}

func (t *Target) prePulls() bool { return t.internal().IsPrepared() && t.prepared.Options.PrePull }
