package hashing

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// WillRestart reports whether a kubelet of the given version restarts a running container of the
// pod once the pod's spec holds updated in place of the container of that name. Derive updated from
// the live container, not from a template. Whether the API server accepts the change is a separate
// question.
//
//   - A new image restarts a container, even if it names the same content.
//   - A change of CPU or memory restarts it if that resource's resize policy is RestartContainer.
//     Up to 1.32, a change of the memory request alone does not.
//   - Up to 1.30, a change to any other field restarts it.
//   - A sidecar restarts for an image from 1.32, and for a resize from 1.33. Older kubelets ignore
//     the change.
//   - A plain init container does not run again.
//
// The version may be nil. That is an error only if the answer depends on it.
func WillRestart(kubelet *version.Version, pod *corev1.Pod, updated *corev1.Container) (bool, error) {
	if pod == nil || updated == nil {
		return false, errors.New("a restart can be judged only with a pod and a container, and one of them is nil")
	}
	restarts, err := restartRule(pod, updated)
	if err != nil {
		return false, err
	}
	if kubelet != nil {
		return restarts(kubelet), nil
	}
	// Without a version, the answer stands only if every kubelet gives it.
	answer := restarts(version.MajorMinor(1, uint(kuberules.ResizeBehindGate)))
	for minor := kuberules.ResizeBehindGate + 1; minor <= kuberules.SidecarResizes; minor++ {
		if restarts(version.MajorMinor(1, uint(minor))) != answer {
			return false, needKubelet("a restart", updated)
		}
	}
	return answer, nil
}

// restartRule returns the answer for this change as a function of the kubelet's version.
func restartRule(pod *corev1.Pod, updated *corev1.Container) (func(*version.Version) bool, error) {
	named := func(c corev1.Container) bool { return c.Name == updated.Name }
	if i := slices.IndexFunc(pod.Spec.Containers, named); i >= 0 {
		live := &pod.Spec.Containers[i]
		return func(kubelet *version.Version) bool {
			return hashedFieldsDiffer(kubelet, live, updated) || resizeRestarts(kubelet, live, updated)
		}, nil
	}
	if i := slices.IndexFunc(pod.Spec.InitContainers, named); i >= 0 {
		live := &pod.Spec.InitContainers[i]
		sidecar := live.RestartPolicy != nil && *live.RestartPolicy == corev1.ContainerRestartPolicyAlways
		return func(kubelet *version.Version) bool {
			return sidecar && (kuberules.SidecarRestartsForImage.In(kubelet) && hashedFieldsDiffer(kubelet, live, updated) ||
				kuberules.SidecarResizes.In(kubelet) && resizeRestarts(kubelet, live, updated))
		}, nil
	}
	return nil, fmt.Errorf("pod %q has no container %q", pod.Name, updated.Name)
}

func hashedFieldsDiffer(kubelet *version.Version, live, updated *corev1.Container) bool {
	if kuberules.HashOfNameAndImage.In(kubelet) {
		return live.Image != updated.Image
	}
	compared := *updated
	if kuberules.ResizeBehindGate.In(kubelet) {
		// Resources can change only with the alpha gate on, and then the kubelet compares a
		// second hash that leaves them out.
		compared.Resources = live.Resources
	}
	return !equality.Semantic.DeepEqual(live, &compared)
}

func resizeRestarts(kubelet *version.Version, live, updated *corev1.Container) bool {
	for _, policy := range updated.ResizePolicy {
		if policy.RestartPolicy != corev1.RestartContainer {
			continue
		}
		name := policy.ResourceName
		if !live.Resources.Limits[name].Equal(updated.Resources.Limits[name]) {
			return true
		}
		// A memory request changes nothing in the container's cgroup, so older kubelets skip it.
		seen := name != corev1.ResourceMemory || kuberules.RestartForMemoryRequest.In(kubelet)
		if seen && !live.Resources.Requests[name].Equal(updated.Resources.Requests[name]) {
			return true
		}
	}
	return false
}
