// Package lookup asks the caller's functions for what a plan wants to know of a pod's node.
package lookup

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/plan"
)

// Node has the caller's lookups. Either may be nil.
type Node struct {
	KubeletVersion func(ctx context.Context, node string) (string, error)
	Features       func(ctx context.Context, node string) ([]string, error)
}

// Without returns cluster less what n can look up, because a lookup wins over a fixed value.
func (n Node) Without(cluster api.Cluster) kuberules.Cluster {
	if n.KubeletVersion != nil {
		cluster.Kubelet = nil
	}
	if n.Features != nil {
		cluster.NodeFeatures = nil
	}
	return kuberules.Cluster{Cluster: cluster}
}

// LookUp adds what a plan wants to know of the pod's node, and reports whether there was anything to
// ask. A failure matters only if nothing else decides the verdict, so it is left to the plan.
func (n Node) LookUp(ctx context.Context, pod *corev1.Pod, wants plan.Wants, cluster *kuberules.Cluster) bool {
	kubelet, features := wants.Kubelet && n.KubeletVersion != nil, wants.Features && n.Features != nil
	if kubelet {
		text, err := n.KubeletVersion(ctx, pod.Spec.NodeName)
		if err == nil {
			cluster.Kubelet, err = version.ParseGeneric(text)
		}
		if err != nil {
			cluster.NodeErr = fmt.Errorf("looking up the kubelet's version on node %s: %w", pod.Spec.NodeName, err)
		}
	}
	if features {
		if declared, err := n.Features(ctx, pod.Spec.NodeName); err != nil {
			cluster.FeaturesErr = fmt.Errorf("looking up the declared features of node %s: %w", pod.Spec.NodeName, err)
		} else {
			cluster.NodeFeatures = append([]string{}, declared...)
		}
	}
	return kubelet || features
}
