package compat

import (
	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
)

// AdapterInformer is an [Adapter] over an informer's store, for tests. It reaches no server, and it
// copies pods on the way in and out.
type AdapterInformer struct {
	PodInformer coreinformers.PodInformer
}

// GetPod implements [Adapter].
func (a *AdapterInformer) GetPod(namespace, name string) (*corev1.Pod, error) {
	pod, err := a.PodInformer.Lister().Pods(namespace).Get(name)
	if err != nil {
		return nil, err
	}
	return pod.DeepCopy(), nil
}

// UpdatePod implements [Adapter]. It stores the whole pod, status included.
func (a *AdapterInformer) UpdatePod(pod *corev1.Pod) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errNilPod
	}
	return pod, a.PodInformer.Informer().GetStore().Update(pod.DeepCopy())
}

// UpdatePodStatus implements [Adapter]. It stores the whole pod, spec included.
func (a *AdapterInformer) UpdatePodStatus(pod *corev1.Pod) error {
	_, err := a.UpdatePod(pod)
	return err
}
