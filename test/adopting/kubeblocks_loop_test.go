package adopting_test

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/podadapter"
)

// A databaseController works in KubeBlocks' manner: it plans a pass, and then commits it. It updates
// one pod at a time, and its pods' revision hashes are all current. docs/kubeblocks.md quotes it.
type databaseController struct {
	client  client.Client
	pods    podadapter.AdapterWithPatch
	updater *inplace.Updater
	options inplace.TargetOptions

	// desired builds the pod that would be created now.
	desired func(name string) *corev1.Pod
	// upgradePolicy holds if an image changes, and updatePolicy otherwise.
	upgradePolicy, updatePolicy inplace.Policy
	switchover, reconfigure     func(*corev1.Pod) error
}

func newDatabaseController(c client.Client, reader client.Reader, clock clock.PassiveClock, cluster inplace.Cluster, resizeGate bool,
	sameImage func(pod, template string) bool,
) *databaseController {
	switch {
	case !resizeGate:
		cluster.Resize = inplace.ResizeNone
	case cluster.Version.Minor() < 32:
		cluster.Resize = inplace.ResizeThroughPod
	}
	pods := podadapter.NewRuntimeWithReader(c, reader)
	updater := inplace.NewUpdater(pods, inplace.Options{
		Cluster: cluster,
		Clock:   clock,
		KubeletVersion: func(ctx context.Context, name string) (string, error) {
			node := &corev1.Node{}
			err := c.Get(ctx, client.ObjectKey{Name: name}, node)
			return node.Status.NodeInfo.KubeletVersion, err
		},
	})
	options := kubeblocks.Options()
	options.SameImage = sameImage
	return &databaseController{client: c, pods: pods, updater: updater, options: options}
}

func (c *databaseController) isUpdated(pod *corev1.Pod) bool {
	return kubeblocks.StageOf(pod, c.desired(pod.Name), c.options, time.Now()) == inplace.Finished
}

// plan returns what to commit, and where the pod that holds the rollout up stands.
func (c *databaseController) plan(ctx context.Context, pods []*corev1.Pod) (func() error, inplace.Status, error) {
	nothing := func() error { return nil }
	down := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !kubeblocks.TakenDown(pod) })
	if len(down) > 0 {
		pods = down
	} else if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !condition.IsTrue(pod, corev1.PodReady) }) {
		return nothing, inplace.Status{Phase: inplace.Waiting}, nil
	}
	for _, pod := range pods {
		decision, err := kubeblocks.Plan(ctx, c.updater, pod, c.desired(pod.Name), c.options)
		if err != nil {
			return nil, inplace.Status{}, err
		}
		recreate := decision.NeedsPolicy() && (decision.Phase == inplace.NeedsRecreate || c.policyFor(decision.Plan) == inplace.AlwaysRecreate)
		switch {
		case recreate && c.policyFor(decision.Plan) == inplace.InPlaceOnly:
			return nothing, inplace.Status{Phase: inplace.BlockedByPolicy}, nil
		case recreate:
			return func() error { return c.client.Delete(ctx, pod) }, inplace.Status{Phase: inplace.NeedsRecreate}, c.switchover(pod)
		case decision.Phase != inplace.Done:
			if decision.WritesMetadata() {
				err = c.reconfigure(pod)
			}
			return func() error { return c.commit(ctx, decision) }, decision.Status, err
		}
	}
	return nothing, inplace.Status{Phase: inplace.Done}, nil
}

func (c *databaseController) policyFor(plan inplace.Plan) inplace.Policy {
	if slices.ContainsFunc(plan.Changes, func(change inplace.Change) bool { return change.Reason == inplace.ReasonImageChanged }) {
		return c.upgradePolicy
	}
	return c.updatePolicy
}

func (c *databaseController) commit(ctx context.Context, decision kubeblocks.Decision) error {
	if decision.NeedsSwitchover("kbagent", "config-manager") {
		if ok, err := decision.Rehearse(ctx, c.pods); !ok {
			return err
		}
		if err := c.switchover(decision.Pod); err != nil {
			return err
		}
	}
	return decision.Commit(ctx, c.pods)
}
