package kruise

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/hashing"
)

// Witness is an [inplace.TargetOptions.Witness] that goes by the hashes which Kruise's node
// daemon puts on a pod. It says yes if the daemon has seen the very container that the status
// shows, and that container has the kubelet's hash of the present spec.
//
// It says no where there is no readable report, and for a container that reads a label or an
// annotation, whose values the kubelet's hash leaves out. That costs only the settle period.
func Witness(pod *corev1.Pod, container string) bool {
	if pod == nil {
		return false
	}
	var report daemonReport
	if _, err := readAnnotation(pod, &report, daemonKey); err != nil {
		return false
	}
	for _, c := range containersOf(pod) {
		if c.Name == container {
			return !c.readsMetadata() && report.vouchesFor(c)
		}
	}
	return false
}

type daemonReport struct {
	Containers []struct {
		Name   string `json:"name"`
		ID     string `json:"containerID"`
		Hashes struct {
			Plain uint64 `json:"plainHash"`
		} `json:"hashes"`
	} `json:"containers"`
}

// vouchesFor reports whether c was started from the image in its spec.
func (r daemonReport) vouchesFor(c container) bool {
	for _, seen := range r.Containers {
		if seen.Name == c.Name && seen.ID != "" && seen.ID == c.status.ContainerID {
			// The report does not say which kubelet made the hash, and both kinds cover the image.
			older, err := hashing.ContainerForKubelet(version.MajorMinor(1, 30), c.Container.Container)
			return seen.Hashes.Plain == hashing.Container(c.Container.Container) || err == nil && seen.Hashes.Plain == older
		}
	}
	return false
}
