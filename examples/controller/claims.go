package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

// claimName follows the default naming rule of package storage.
func claimName(template, pod string) string { return template + "-" + pod }

// withOwnKeys returns the template with the label and the annotation that lead from a claim to its pod.
func (ro *rollout) withOwnKeys(template corev1.PersistentVolumeClaim, pod string) corev1.PersistentVolumeClaim {
	template.Labels = labels.Merge(template.Labels, labels.Set{api.SetLabel: ro.set.Name})
	template.Annotations = labels.Merge(template.Annotations, labels.Set{api.PodAnnotation: pod})
	return template
}

// syncClaims checks a pod's storage, and makes the changes to its claims that the check asks for.
func (r *reconciler) syncClaims(ctx context.Context, ro *rollout, pod *corev1.Pod) (storage.Result, error) {
	cluster := storage.Cluster{Claims: &corev1.PersistentVolumeClaimList{}, Classes: &storagev1.StorageClassList{}, Version: r.cluster.Version}
	// An autoresizer may grow a claim, which is no reason to stop a rollout.
	workload := storage.Workload{Volumes: ro.workload.Volumes, AcceptGrown: true, CopyMetadata: true}
	for _, template := range ro.workload.Templates {
		workload.Templates = append(workload.Templates, ro.withOwnKeys(template, pod.Name))
		var claim corev1.PersistentVolumeClaim
		err := r.client.Get(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: claimName(template.Name, pod.Name)}, &claim)
		if err == nil {
			cluster.Claims.Items = append(cluster.Claims.Items, claim)
		} else if !apierrors.IsNotFound(err) {
			return storage.Result{}, err
		}
	}
	if len(cluster.Claims.Items) > 0 {
		if err := r.client.List(ctx, cluster.Classes); err != nil {
			return storage.Result{}, err
		}
	}
	result, err := storage.Check(pod, workload, cluster)
	if err != nil {
		return result, err
	}
	for _, patch := range result.Patches {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: patch.Namespace, Name: patch.Name}}
		if err := r.client.Patch(ctx, claim, client.RawPatch(patch.Type, patch.Data)); err != nil {
			return result, fmt.Errorf("patching claim %s: %w", patch.Name, err)
		}
	}
	if result.Action == storage.Wait && slices.ContainsFunc(result.Mismatches, func(m storage.Mismatch) bool { return m.Reason == storage.ClaimMissing }) {
		return result, r.createClaims(ctx, ro, pod.Name)
	}
	return result, nil
}

// createClaims makes those that are missing. They have no owner, so that nothing ever deletes them.
func (r *reconciler) createClaims(ctx context.Context, ro *rollout, pod string) error {
	for _, template := range ro.workload.Templates {
		template = ro.withOwnKeys(template, pod)
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: ro.set.Namespace, Name: claimName(template.Name, pod), Labels: template.Labels, Annotations: template.Annotations,
			},
			Spec: *template.Spec.DeepCopy(),
		}
		err := r.client.Get(ctx, client.ObjectKeyFromObject(claim), &corev1.PersistentVolumeClaim{})
		if apierrors.IsNotFound(err) {
			err = client.IgnoreAlreadyExists(r.client.Create(ctx, claim))
		}
		if err != nil {
			return fmt.Errorf("creating claim %s: %w", claim.Name, err)
		}
	}
	return nil
}

// storageStatus puts the mismatch that decided a check into the terms of an update.
func storageStatus(result storage.Result, policy inplace.Policy) inplace.Status {
	i := slices.IndexFunc(result.Mismatches, func(m storage.Mismatch) bool { return m.Action == result.Action })
	if result.Action == storage.None || i < 0 {
		return inplace.Status{Phase: inplace.Done}
	}
	// No event comes from a storage class, or from a claim that someone else made.
	status := inplace.Status{
		Phase: inplace.Waiting, Reason: inplace.Reason(result.Mismatches[i].Reason),
		Message: result.Mismatches[i].Message, RequeueAfter: 30 * time.Second,
	}
	switch result.Action {
	case storage.RecreatePod:
		if status.Phase = inplace.NeedsRecreate; policy == inplace.InPlaceOnly {
			status.Phase = inplace.BlockedByPolicy
		}
	case storage.Impossible:
		status.Phase = inplace.Stalled
	}
	return status
}
