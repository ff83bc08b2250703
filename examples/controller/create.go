package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/examples/controller/api"
)

// create makes a pod and its claims.
func (r *reconciler) create(ctx context.Context, ro *rollout, name string) error {
	if err := r.createClaims(ctx, ro, name); err != nil {
		return err
	}
	pod, err := ro.newPod(name)
	if err == nil {
		_, err = r.rawPods.Namespace(ro.set.Namespace).Create(ctx, pod, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	}
	if err != nil {
		return fmt.Errorf("creating the pod: %w", err)
	}
	return nil
}

// prepareReplacement makes sure that no pod is deleted for a spec that the server would refuse.
func (r *reconciler) prepareReplacement(ctx context.Context, ro *rollout, name string) error {
	pod, err := ro.newPod(name)
	if err != nil {
		return err
	}
	pod.SetName("")
	pod.SetGenerateName(name + "-")
	_, err = r.rawPods.Namespace(ro.set.Namespace).Create(ctx, pod,
		metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict, DryRun: []string{metav1.DryRunAll}})
	// A full quota is no obstacle: the old pod's share comes free.
	if overQuota := apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"); err != nil && !overQuota {
		return fmt.Errorf("trying out its replacement: %w", err)
	}
	return r.createClaims(ctx, ro, name)
}

// newPod takes the metadata and the gate from a stamped pod, and the rest from the template's JSON.
func (ro *rollout) newPod(name string) (*unstructured.Unstructured, error) {
	owner := metav1.NewControllerRef(ro.set, api.Kind())
	// Blocking the owner's deletion would take one more permission.
	owner.BlockOwnerDeletion = ptr.To(false)
	stamped, err := ro.target.Stamp(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: ro.set.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{*owner},
			Labels: ro.template.Labels, Annotations: ro.template.Annotations,
		},
		Spec: ro.template.Spec,
	})
	if err != nil {
		return nil, err
	}
	var template struct {
		Spec map[string]any `json:"spec"`
	}
	if err := utiljson.Unmarshal(ro.rawTemplate, &template); err != nil {
		return nil, err
	}
	volumes, _ := template.Spec["volumes"].([]any)
	for _, claim := range ro.workload.Templates {
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(claim.Name, name)},
		}})
	}
	template.Spec["volumes"], template.Spec["readinessGates"] = volumes, stamped.Spec.ReadinessGates
	data, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": stamped.ObjectMeta, "spec": template.Spec})
	if err != nil {
		return nil, err
	}
	pod := &unstructured.Unstructured{}
	return pod, pod.UnmarshalJSON(data)
}
