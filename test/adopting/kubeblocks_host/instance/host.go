// Package instance stands in for the controller that updates an Instance's pod.
package instance

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

// Reconcile writes the status, and updates the tree's one pod.
func Reconcile(tree *kubebuilderx.ObjectTree, inst *workloads.Instance) (_ kubebuilderx.Result, err error) {
	inst.Status.ObservedGeneration, inst.Status.Ready = inst.Generation, intctrlutil.IsPodAvailable(tree.Pods[0])
	if inst.Status.UpToDate, err = isPodUpdated(inst, tree.Pods[0]); err != nil {
		return kubebuilderx.Continue, err
	}
	return updateReconciler{}.update(tree, inst)
}

var buildInstancePod = func(inst *workloads.Instance, revision string) (*corev1.Pod, error) {
	return inst.Spec.Pod(inst.Name, revision), nil
}

type updateReconciler struct{}

func (updateReconciler) switchover(tree *kubebuilderx.ObjectTree, _ *workloads.Instance, pod *corev1.Pod) error {
	return tree.Switchover(pod)
}

func (updateReconciler) reconfigure(tree *kubebuilderx.ObjectTree, _ *workloads.Instance, pod *corev1.Pod) (bool, error) {
	return true, tree.Reconfigure(pod)
}

func getPodRevision(pod *corev1.Pod) string { return pod.Labels[workloads.RevisionLabel] }

var hasConfigRestart = func(*workloads.Instance, *corev1.Pod) (bool, []string, error) { return false, nil, nil }
