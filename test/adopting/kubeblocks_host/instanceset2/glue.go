package instanceset2

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

func mend(tree *kubebuilderx.ObjectTree, its *workloads.InstanceSet, oldInstanceList []*workloads.Instance, replicas, unavailable int) (kubebuilderx.Result, error) {
	var restrictions []metav1.Condition
	for i, inst := range oldInstanceList {
		found := meta.FindStatusCondition(inst.Status.Conditions, string(workloads.InstanceUpdateRestricted))
		if found == nil || found.ObservedGeneration != inst.Generation {
			continue
		}
		next, err := buildInstanceByTemplate(tree, inst.Name, nameToTemplateMap[inst.Name], its)
		if err != nil {
			return kubebuilderx.Continue, err
		}
		merged := copyAndMergeInstance(inst, next)
		if merged == nil || i >= replicas || unavailable < 0 && inst.Status.Ready {
			restrictions = append(restrictions, *found)
		} else if err := tree.Update(merged); err != nil {
			return kubebuilderx.Continue, err
		}
	}
	tree.Pass = kubeblocks.Relay(its, &its.Status.Conditions, restrictions)
	return kubebuilderx.Continue, nil
}
