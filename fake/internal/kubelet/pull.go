package kubelet

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// obtained is how far the kubelet has got with an image. Once finished, it has the image or a reason.
type obtained struct {
	progress        progress
	image           Image
	reason, message string
}

// obtain finds an image on the node or pulls it, for a container that is about to start.
func (k *Kubelet) obtain(p *podState, c *containerState, name string, policy corev1.PullPolicy) obtained {
	failure := func(reason, message string) obtained {
		return obtained{progress: finished, reason: reason, message: message}
	}
	ref, valid := kube.ParseImageName(name)
	if !valid {
		return failure("InvalidImageName", fmt.Sprintf("Failed to apply default image tag %q: invalid reference format", name))
	}
	if image, present := k.images.local(ref, policy); present {
		c.pullDone = nil
		return obtained{progress: finished, image: image}
	}
	if policy == corev1.PullNever {
		return failure("ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", name))
	}
	b := c.pulls[name]
	switch wait := k.images.lookUp(ref).PullTime; {
	case c.pullDone != nil && !k.isDue(p, *c.pullDone):
		return obtained{progress: blocked}
	case c.pullDone != nil:
		c.pullDone = nil
	case k.now().Before(b.until(b.armedAt)):
		return failure(reasonPullBackOff, pullBackOffMessage(name))
	case wait > 0:
		c.pullDone = ptr.To(k.now().Add(wait))
		return obtained{progress: advanced}
	}
	image, pulled := k.images.pull(ref)
	if !pulled {
		c.pulls[name] = k.arm(b, k.now())
		return failure(reasonErrImagePull, pullMessage(ref))
	}
	return obtained{progress: finished, image: image}
}

func pullMessage(ref kube.ImageName) string {
	return fmt.Sprintf("failed to pull and unpack image %q: not found", ref)
}

func pullBackOffMessage(image string) string {
	ref, _ := kube.ParseImageName(image)
	return fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", image, pullMessage(ref))
}
