// Package instanceset2 stands in for the controller of an InstanceSet that has Instances.
package instanceset2

import (
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/kubebuilderx"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

// Reconcile writes the status, and gives the set's spec to one Instance at a time.
func Reconcile(tree *kubebuilderx.ObjectTree, its *workloads.InstanceSet, instances []*workloads.Instance) (kubebuilderx.Result, error) {
	unavailable, behind := 1, []*workloads.Instance{}
	for _, inst := range instances {
		if inst.Status.ObservedGeneration != inst.Generation || !inst.Status.UpToDate || !inst.Status.Ready {
			unavailable--
		}
		if merged := copyAndMergeInstance(inst, &its.Spec); merged != nil {
			behind = append(behind, merged)
		}
	}
	its.Status.Ready, its.Status.UpToDate = unavailable == 1, unavailable == 1 && len(behind) == 0
	if unavailable > 0 && len(behind) > 0 {
		tree.Instances = behind[:1]
	}
	return mend(tree, its, instances, len(instances), unavailable)
}

var (
	nameToTemplateMap       map[string]any
	buildInstanceByTemplate = func(_ *kubebuilderx.ObjectTree, _ string, _ any, its *workloads.InstanceSet) (*workloads.Spec, error) {
		return &its.Spec, nil
	}
)

// copyAndMergeInstance returns nil if the Instance has the spec.
func copyAndMergeInstance(inst *workloads.Instance, spec *workloads.Spec) *workloads.Instance {
	if equality.Semantic.DeepEqual(&inst.Spec, spec) {
		return nil
	}
	merged := *inst
	merged.Spec, merged.Generation = *spec, inst.Generation+1
	merged.Spec.Template = *spec.Template.DeepCopy()
	return &merged
}
