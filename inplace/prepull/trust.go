package prepull

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// usersOf returns the pods that own a pulling pod.
func usersOf(pod *corev1.Pod) (users []types.UID) {
	for _, owner := range pod.OwnerReferences {
		if owner.APIVersion == "v1" && owner.Kind == "Pod" && !ptr.Deref(owner.Controller, false) {
			users = append(users, owner.UID)
		}
	}
	return users
}

// isUsedBy reports whether pod pulls for workload. It looks at the command too, so that editing
// the labels and owners of some other pod does not get that pod deleted.
func isUsedBy(pod, workload *corev1.Pod) bool {
	return slices.Contains(usersOf(pod), workload.UID) && pod.Spec.NodeName == workload.Spec.NodeName &&
		keyOf(findContainer(pod, containerName(0))) != ""
}

func findContainer(pod *corev1.Pod, name string) *corev1.Container {
	for i := range pod.Spec.Containers {
		if pod.Spec.Containers[i].Name == name {
			return &pod.Spec.Containers[i]
		}
	}
	return nil
}

// keyOf returns the key in a pulling container's command, which admission may have wrapped.
func keyOf(c *corev1.Container) string {
	if c == nil || len(c.Command) == 0 {
		return ""
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		if key, ok := strings.CutPrefix(word, commandPrefix); ok {
			return key
		}
	}
	return ""
}

// check says why pod's status would not speak for r. It allows whatever admission adds.
func (r *request) check(pod *corev1.Pod, options *Options) error {
	switch secrets := secretsOf(pod); {
	case pod.DeletionTimestamp != nil:
		return errors.New("it is being deleted")
	case len(usersOf(pod)) == 0:
		return errors.New("no pod owns it")
	case pod.Labels[nodeLabel] != nameOf(r.workload.Spec.NodeName):
		return errors.New("it lacks the label " + nodeLabel)
	case pod.Spec.NodeName != r.workload.Spec.NodeName:
		return errors.New("it is on another node")
	case slices.ContainsFunc(r.secrets, func(name string) bool { return !slices.Contains(secrets, name) }):
		return errors.New("it lacks a pull secret")
	}
	for i, image := range r.images {
		c := findContainer(pod, containerName(i))
		if keyOf(c) != r.key {
			return fmt.Errorf("it has no container %s with our command", containerName(i))
		}
		if c.Image != image.name && !options.SameImage(c.Image, image.name) {
			return fmt.Errorf("it has the image %q for %q; if these are the same, say so with Options.SameImage", c.Image, image.name)
		}
	}
	return nil
}
