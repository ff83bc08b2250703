package instanceset

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

func isPodUpdated(its *workloads.InstanceSet, pod *corev1.Pod) (bool, error) {
	return kubebuilderx.PodUpdater.IsUpdated(workloadOf(its), pod)
}

func workloadOf(its *workloads.InstanceSet) kubeblocks.Workload {
	goal := func(pod *corev1.Pod) (kubeblocks.Goal, error) { return goalOf(its, pod) }
	return kubeblocks.Workload{Object: its, ObservedGeneration: its.Status.ObservedGeneration, Goal: goal}
}

func goalOf(its *workloads.InstanceSet, pod *corev1.Pod) (goal kubeblocks.Goal, err error) {
	if ptr.Deref(its.Spec.Replicas, 0) == 0 {
		return kubeblocks.Goal{OldRevision: true}, nil
	}
	ext, err := instancetemplate.BuildInstanceSetExt(its, nil)
	if err != nil {
		return goal, err
	}
	names, err := instancetemplate.NewPodNameBuilder(ext, nil)
	if err != nil {
		return goal, err
	}
	templates, err := names.BuildInstanceName2TemplateMap()
	if err != nil || templates[pod.Name] == nil {
		return goal, err
	}
	current, err1 := GetRevisions(its.Status.UpdateRevisions)
	deferred, err2 := GetRevisions(its.Status.DeferredUpdatedRevisions)
	restart, _, err3 := hasConfigRestart(its, pod)
	desired, err4 := buildInstancePodByTemplateForUpdate(pod, templates[pod.Name], its)
	old := getPodRevision(pod) != current[pod.Name] && getPodRevision(pod) != deferred[pod.Name]
	return kubeblocks.Goal{Desired: desired, OldRevision: old, ConfigRestart: restart}, errors.Join(err1, err2, err3, err4)
}

func (r updateReconciler) update(tree *kubebuilderx.ObjectTree, its *workloads.InstanceSet, rollingUpdateQuota, unavailableQuota, memberUpdateQuota int) (_ kubebuilderx.Result, err error) {
	oldPodList := tree.Pods
	needRetry := false
	if err = tree.UpdatePods(kubeblocks.Rollout{
		Workload: workloadOf(its), Conditions: &its.Status.Conditions,
		UpdatePolicy: string(its.Spec.PodUpdatePolicy), UpgradePolicy: string(its.Spec.PodUpgradePolicy),
		Pods: oldPodList, Window: rollingUpdateQuota, UnavailableQuota: unavailableQuota, MemberQuota: memberUpdateQuota,
		CanUpdate:   func(pod *corev1.Pod) (ok bool) { ok, needRetry = r.isPodCanBeUpdated(tree, its, pod); return ok },
		Switchover:  func(pod *corev1.Pod) error { return r.switchover(tree, its, pod) },
		Reconfigure: func(pod *corev1.Pod) error { _, err := r.reconfigure(tree, its, pod); return err },
	}); err != nil {
		return kubebuilderx.Continue, err
	}
	if needRetry {
		return kubebuilderx.RetryAfter(time.Second), nil
	}
	return kubebuilderx.Continue, nil
}
