package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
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

// ForUpdater returns an adapter for packages inplace and condition that applies strategic merge
// patches to the store. It checks and counts resource versions, and keeps none of a server's other
// rules: any subresource can change any field. It is not safe for concurrent writes to one pod.
func (a *AdapterInformer) ForUpdater() podadapter.AdapterWithPatch { return storePatcher{a} }

type storePatcher struct{ store *AdapterInformer }

func (s storePatcher) GetPod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	return s.store.GetPod(namespace, name)
}

func (s storePatcher) PatchPodResource(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return s.PatchPod(ctx, pod, patch, opts...)
}

func (s storePatcher) PatchPodStatus(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return s.PatchPod(ctx, pod, patch, opts...)
}

func (s storePatcher) PatchPod(_ context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	if pod == nil {
		return nil, errNilPod
	}
	stored, err := s.store.GetPod(pod.Namespace, pod.Name)
	if err != nil {
		return nil, err
	}
	patched, err := apply(stored, pod, patch)
	switch {
	case err != nil:
		return nil, fmt.Errorf("patching pod %s: %w", client.ObjectKeyFromObject(pod), err)
	case patched.UID != stored.UID || patched.ResourceVersion != stored.ResourceVersion:
		return nil, apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("the store has another version"))
	case len((&client.PatchOptions{}).ApplyOptions(opts).DryRun) > 0:
		return patched, nil
	}
	// A version that is no number starts over.
	version, _ := strconv.Atoi(stored.ResourceVersion)
	patched.ResourceVersion = strconv.Itoa(version + 1)
	return s.store.UpdatePod(patched)
}

func apply(stored, pod *corev1.Pod, patch client.Patch) (*corev1.Pod, error) {
	if patch == nil || patch.Type() != types.StrategicMergePatchType {
		return nil, errors.New("an informer's store takes only strategic merge patches")
	}
	body, err := patch.Data(pod)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	if data, err = strategicpatch.StrategicMergePatch(data, body, stored); err != nil {
		return nil, err
	}
	patched := &corev1.Pod{}
	return patched, json.Unmarshal(data, patched)
}
