package instance

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

func isPodUpdated(inst *workloads.Instance, pod *corev1.Pod) (bool, error) {
	return kubebuilderx.PodUpdater.IsUpdated(workloadOf(inst), pod)
}

func workloadOf(inst *workloads.Instance) kubeblocks.Workload {
	goal := func(pod *corev1.Pod) (kubeblocks.Goal, error) {
		restart, _, err1 := hasConfigRestart(inst, pod)
		desired, err2 := buildInstancePod(inst, getPodRevision(pod))
		old := inst.Status.UpdateRevision != "" && inst.Status.UpdateRevision != getPodRevision(pod)
		return kubeblocks.Goal{Desired: desired, OldRevision: old, ConfigRestart: restart}, errors.Join(err1, err2)
	}
	return kubeblocks.Workload{Object: inst, ObservedGeneration: inst.Status.ObservedGeneration, Goal: goal}
}

func (r updateReconciler) update(tree *kubebuilderx.ObjectTree, inst *workloads.Instance) (kubebuilderx.Result, error) {
	oldPodList, canBeUpdated := tree.Pods, intctrlutil.IsPodAvailable
	if err := tree.UpdatePods(kubeblocks.Rollout{
		Workload: workloadOf(inst), Conditions: &inst.Status.Conditions,
		UpdatePolicy: string(inst.Spec.PodUpdatePolicy), UpgradePolicy: string(inst.Spec.PodUpgradePolicy),
		Pods: oldPodList, Window: 1, UnavailableQuota: 1, MemberQuota: 1, CanUpdate: canBeUpdated,
		Switchover:  func(pod *corev1.Pod) error { return r.switchover(tree, inst, pod) },
		Reconfigure: func(pod *corev1.Pod) error { _, err := r.reconfigure(tree, inst, pod); return err },
	}); err != nil {
		return kubebuilderx.Continue, err
	}
	return kubebuilderx.Continue, nil
}
