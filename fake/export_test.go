package fake

import "k8s.io/apimachinery/pkg/types"

// ImageVolumes returns what a container has in its image volumes, which no status shows.
func (k *Kubelet) ImageVolumes(pod types.NamespacedName, name string) map[string]string {
	return k.node.ImageVolumes(pod, name)
}
