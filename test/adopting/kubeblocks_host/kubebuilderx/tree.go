// Package kubebuilderx stands in for KubeBlocks' framework, which plans a pass on a tree of objects and then commits it.
package kubebuilderx

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace/kubeblocks"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
)

type flags map[string]bool

func (f flags) GetBool(name string) bool { return f[name] }

var (
	constant = struct{ FeatureGateInPlacePodVerticalScaling string }{"resize"}
	viper    = flags{"resize": true}
)

// An ObjectTree is what one pass reads and changes.
type ObjectTree struct {
	context.Context
	Pods []*corev1.Pod
	// Switchover and Reconfigure stand for the calls to a pod's agent.
	Switchover, Reconfigure func(*corev1.Pod) error
	// Instances has those that the pass has updated.
	Instances []*workloads.Instance
	deleted   []*corev1.Pod

	Pass kubeblocks.Pass
	cli  client.Client
}

// List returns the pods.
func (t *ObjectTree) List(*corev1.Pod) (pods []client.Object) {
	for _, pod := range t.Pods {
		pods = append(pods, pod)
	}
	return pods
}

// Delete leaves the request to [ObjectTree.Execute].
func (t *ObjectTree) Delete(pod *corev1.Pod) error {
	t.deleted = append(t.deleted, pod)
	return nil
}

// Update adds to Instances.
func (t *ObjectTree) Update(inst *workloads.Instance) error {
	t.Instances = append(t.Instances, inst)
	return nil
}

// Execute deletes pods.
func (t *ObjectTree) Execute() (err error) {
	for _, pod := range t.deleted {
		err = errors.Join(err, t.cli.Delete(t.Context, pod))
	}
	return err
}

// A Result says whether to reconcile again.
type Result struct {
	Next       string
	RetryAfter time.Duration
}

const rtry = "retry"

// Continue asks for nothing.
var Continue Result

// RetryAfter asks for another pass.
func RetryAfter(after time.Duration) Result { return Result{rtry, after} }

type controller struct {
	ctx  context.Context
	cli  client.Client
	tree *ObjectTree
	res  Result
}

// Run plans a pass and commits it.
func Run(cli client.Client, tree *ObjectTree, reconcile func(*ObjectTree) (Result, error)) (Result, error) {
	tree.cli = cli
	res, err := reconcile(tree)
	c := &controller{tree.Context, cli, tree, res}
	if err == nil {
		err = c.execute(tree)
	}
	return c.res, err
}
