package inplace

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/plan"
)

// lookUp adds what a plan wants to know of the pod's node, and reports whether there was anything to
// ask. A failure matters only if nothing else decides the verdict, so it is left to the plan.
func (u *Updater) lookUp(ctx context.Context, pod *corev1.Pod, wants plan.Wants, cluster *kuberules.Cluster) bool {
	kubelet, features := wants.Kubelet && u.options.KubeletVersion != nil, wants.Features && u.options.NodeFeatures != nil
	if kubelet {
		text, err := u.options.KubeletVersion(ctx, pod.Spec.NodeName)
		if err == nil {
			cluster.Kubelet, err = version.ParseGeneric(text)
		}
		if err != nil {
			cluster.NodeErr = fmt.Errorf("looking up the kubelet's version on node %s: %w", pod.Spec.NodeName, err)
		}
	}
	if features {
		if declared, err := u.options.NodeFeatures(ctx, pod.Spec.NodeName); err != nil {
			cluster.FeaturesErr = fmt.Errorf("looking up the declared features of node %s: %w", pod.Spec.NodeName, err)
		} else {
			cluster.Features = kuberules.FeaturesOf(declared)
		}
	}
	return kubelet || features
}
