package prepull

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/imageref"
)

// A request is what one workload pod needs pulled.
type request struct {
	workload *corev1.Pod
	// images and secrets are sorted, and have no repeats.
	images  []image
	secrets []string
	// key is equal for the requests in a namespace that can share a pull.
	key string
}

type image struct {
	name   string
	policy corev1.PullPolicy
}

func newRequest(pod *corev1.Pod, images, volumes map[string]string) (*request, error) {
	switch {
	case pod.Spec.NodeName == "":
		return nil, errors.New("the pod has no node yet")
	case pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows:
		return nil, errors.New("the pod runs on Windows, where an image could hold a command under /dev/null/")
	}
	r := &request{workload: pod, secrets: secretsOf(pod)}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, name := range slices.Sorted(maps.Keys(images)) {
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("the pod has no container %q", name)
		}
		if images[name] == "" {
			return nil, fmt.Errorf("the image for container %q is empty", name)
		}
		// A container keeps its policy when its image changes.
		c := &containers[i]
		r.images = append(r.images, image{images[name], cmp.Or(c.ImagePullPolicy, imageref.DefaultPullPolicy(c.Image))})
	}
	// The kubelet pulls a volume's image just as a container's, so the pulling pod needs no volume.
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		if volumes[name] == "" {
			return nil, fmt.Errorf("the image for volume %q is empty", name)
		}
		r.images = append(r.images, image{volumes[name], corev1.PullAlways})
	}
	slices.SortFunc(r.images, func(a, b image) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.policy, b.policy)) })
	r.images = slices.Compact(r.images)

	// A credential provider can pull with the service account, and a runtime class can have its
	// own image store.
	parts := []string{pod.Spec.NodeName, pod.Spec.ServiceAccountName, ptr.Deref(pod.Spec.RuntimeClassName, ""), strconv.Itoa(len(r.secrets))}
	parts = append(parts, r.secrets...)
	for _, image := range r.images {
		parts = append(parts, image.name, string(image.policy))
	}
	r.key = nameOf(parts...)
	return r, nil
}

func secretsOf(pod *corev1.Pod) []string {
	var names []string
	for _, secret := range pod.Spec.ImagePullSecrets {
		if secret.Name != "" {
			names = append(names, secret.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// nameOf returns a digest that is fit for a name or a label's value.
func nameOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:10])
}
