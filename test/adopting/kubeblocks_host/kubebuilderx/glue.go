package kubebuilderx

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/graph"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
)

// PodUpdater serves every workload.
var PodUpdater = &kubeblocks.Updater{
	Options: func() inplace.TargetOptions {
		options := kubeblocks.Options()
		options.SameImage = intctrlutil.EqualContainerImageInSpec
		options.IgnoreResources = viper.GetBool("IGNORE_POD_VERTICAL_SCALING")
		return options
	},
	MayResize:        func() bool { return viper.GetBool(constant.FeatureGateInPlacePodVerticalScaling) },
	KubeVersion:      intctrlutil.GetKubeVersion,
	OnlyToolsChanged: intctrlutil.OnlyKBManagedPodImagesChanged,
	Agents:           []string{"kbagent", "config-manager"},
}

// UpdatePods plans a rollout.
func (t *ObjectTree) UpdatePods(rollout kubeblocks.Rollout) (err error) {
	t.Pass, err = PodUpdater.Plan(t.Context, t.cli, rollout)
	for _, pod := range t.Pass.Recreate {
		err = errors.Join(err, t.Delete(pod))
	}
	return err
}

func (c *controller) execute(plan graph.Plan) error {
	if err := plan.Execute(); err != nil {
		return err
	}
	after, err := PodUpdater.Commit(c.ctx, c.cli, c.tree.Pass, c.tree.List(&corev1.Pod{}))
	if after > 0 && (c.res.Next != rtry || after < c.res.RetryAfter) {
		c.res = RetryAfter(after)
	}
	return err
}
