// Package instanceset stands in for the controller that updates an InstanceSet's pods.
package instanceset

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

// Reconcile writes the status, and updates one pod at a time.
func Reconcile(tree *kubebuilderx.ObjectTree, its *workloads.InstanceSet) (kubebuilderx.Result, error) {
	its.Status.ObservedGeneration, its.Status.UpdateRevisions, its.Status.UpToDate = its.Generation, map[string]string{}, true
	unavailableQuota := 1
	for _, pod := range tree.Pods {
		its.Status.UpdateRevisions[pod.Name] = its.Status.UpdateRevision
		updated, err := isPodUpdated(its, pod)
		if err != nil {
			return kubebuilderx.Continue, err
		}
		if its.Status.UpToDate = its.Status.UpToDate && updated; !intctrlutil.IsPodAvailable(pod) {
			unavailableQuota--
		}
	}
	its.Status.Ready = unavailableQuota == 1
	return updateReconciler{}.update(tree, its, len(tree.Pods), unavailableQuota, len(tree.Pods))
}

type updateReconciler struct{}

func (updateReconciler) switchover(tree *kubebuilderx.ObjectTree, _ *workloads.InstanceSet, pod *corev1.Pod) error {
	return tree.Switchover(pod)
}

func (updateReconciler) reconfigure(tree *kubebuilderx.ObjectTree, _ *workloads.InstanceSet, pod *corev1.Pod) (bool, error) {
	return true, tree.Reconfigure(pod)
}

func getPodRevision(pod *corev1.Pod) string { return pod.Labels[workloads.RevisionLabel] }

var hasConfigRestart = func(*workloads.InstanceSet, *corev1.Pod) (bool, []string, error) { return false, nil, nil }

func (updateReconciler) isPodCanBeUpdated(_ *kubebuilderx.ObjectTree, _ *workloads.InstanceSet, pod *corev1.Pod) (ok, retry bool) {
	return intctrlutil.IsPodAvailable(pod), false
}

// GetRevisions has nothing to decode.
func GetRevisions(revisions map[string]string) (map[string]string, error) { return revisions, nil }

var buildInstancePodByTemplateForUpdate = func(pod *corev1.Pod, template *workloads.Spec, _ *workloads.InstanceSet) (*corev1.Pod, error) {
	return template.Pod(pod.Name, getPodRevision(pod)), nil
}

// templater gives every pod the one template of its set.
type templater struct{ its *workloads.InstanceSet }

var instancetemplate templater

func (templater) BuildInstanceSetExt(its *workloads.InstanceSet, _ any) (templater, error) {
	return templater{its}, nil
}

func (templater) NewPodNameBuilder(ext templater, _ any) (templater, error) { return ext, nil }

func (t templater) BuildInstanceName2TemplateMap() (map[string]*workloads.Spec, error) {
	templates := map[string]*workloads.Spec{}
	for name := range t.its.Status.UpdateRevisions {
		templates[name] = &t.its.Spec
	}
	return templates, nil
}
