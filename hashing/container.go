package hashing

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Container returns the hash that kubelets compute from 1.31 on, bit for bit. It covers the name and the
// image, and the kubelet restarts a running container when it changes. The container runtime
// keeps it, in hexadecimal, in the annotation io.kubernetes.container.hash. It allocates nothing
// for a valid name and image.
func Container(container *corev1.Container) uint64 {
	var image, name string
	if container != nil {
		image, name = container.Image, container.Name
	}
	return dumpAfterImageKey.jsonText(image).text(`","name":"`).jsonText(name).text(`"}`).sum()
}

// ContainerForKubelet returns the hash that a kubelet of the given version computes.
//
// Up to 1.30 that is a hash of the whole container, so pass the container of the live pod, with its
// defaults and injected mounts, and not of a template. That hash is exact only if the caller's
// version of k8s.io/api and the kubelet's both have every field that the container uses.
func ContainerForKubelet(kubelet *version.Version, container *corev1.Container) (uint64, error) {
	switch {
	case container == nil:
		return 0, errors.New("the container to hash is nil")
	case kubelet == nil:
		return 0, needKubelet("the hash", container)
	case kuberules.HashOfNameAndImage.In(kubelet):
		return Container(container), nil
	}
	data, err := json.Marshal(container)
	if err != nil {
		return 0, fmt.Errorf("encode container %q: %w", container.Name, err)
	}
	return newDump().text(string(data[1:])).sum(), nil
}

func needKubelet(what string, container *corev1.Container) error {
	return fmt.Errorf("%s of container %q depends on the kubelet's version: supply the node's status.nodeInfo.kubeletVersion", what, container.Name)
}
