package prepull

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
)

// Release takes pod off every pull that it uses, and deletes those that no other pod uses.
func (p *puller) Release(ctx context.Context, pod *corev1.Pod) error {
	if err := p.release(ctx, pod); err != nil {
		return fmt.Errorf("ending a pre-pull: %w", err)
	}
	return nil
}

func (p *puller) release(ctx context.Context, workload *corev1.Pod) error {
	if err := p.validate(workload); err != nil {
		return err
	}
	pods, err := p.list(ctx, workload)
	for i := 0; err == nil && i < len(pods); i++ {
		err = p.leave(ctx, &pods[i], workload)
	}
	return err
}

// maxConflicts is generous: every pod that shares a pull leaves it at about the same time.
const maxConflicts = 16

// leave carries the resourceVersion either way. Otherwise a delete could hit a pod that another
// has just joined, and the last two could each leave the deleting to the other.
func (p *puller) leave(ctx context.Context, pod, workload *corev1.Pod) (err error) {
	for conflicts := 0; isUsedBy(pod, workload) && pod.DeletionTimestamp == nil; conflicts++ {
		if slices.ContainsFunc(usersOf(pod), func(user types.UID) bool { return user != workload.UID }) {
			_, err = p.patchOwner(ctx, pod, pod.ResourceVersion, ownerPatch{UID: workload.UID, Directive: "delete"})
		} else {
			err = p.delete(ctx, pod, &pod.ResourceVersion)
		}
		if !apierrors.IsConflict(err) || conflicts == maxConflicts {
			return client.IgnoreNotFound(err)
		}
		name := pod.Name
		if pod, err = p.pods.Pods(pod.Namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return client.IgnoreNotFound(fmt.Errorf("reading pod %s: %w", name, err))
		}
	}
	return nil
}

// join returns nil if the pod has gone meanwhile.
func (p *puller) join(ctx context.Context, pod, workload *corev1.Pod) (*corev1.Pod, error) {
	owner := referenceTo(workload)
	pod, err := p.patchOwner(ctx, pod, "", ownerPatch{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	if apierrors.IsNotFound(err) || podadapter.IsPodReplaced(err) || err == nil && pod.DeletionTimestamp != nil {
		return nil, nil
	}
	return pod, err
}

// delete does not wait for the kubelet, which may be down: there is no process to stop.
func (p *puller) delete(ctx context.Context, pod *corev1.Pod, resourceVersion *string) error {
	err := p.pods.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0),
		Preconditions:      &metav1.Preconditions{UID: &pod.UID, ResourceVersion: resourceVersion},
	})
	if err != nil {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}

// ownerPatch is an entry of a strategic merge patch, which adds or removes one owner.
type ownerPatch struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid"`
	Directive  string    `json:"$patch,omitempty"`
}

func (p *puller) patchOwner(ctx context.Context, pod *corev1.Pod, resourceVersion string, owner ownerPatch) (*corev1.Pod, error) {
	type metadata struct {
		UID             types.UID    `json:"uid"`
		ResourceVersion string       `json:"resourceVersion,omitempty"`
		OwnerReferences []ownerPatch `json:"ownerReferences"`
	}
	// Strings alone cannot fail to encode.
	patch, _ := json.Marshal(map[string]metadata{"metadata": {pod.UID, resourceVersion, []ownerPatch{owner}}})
	patched, err := p.pods.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return nil, fmt.Errorf("changing the owners of pod %s: %w", pod.Name, err)
	}
	return patched, nil
}
