package inplace

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
)

// Cluster says what the API server and the kubelet can do. A zero field is unknown, and a plan
// that depends on an unknown fails with an error that says what to supply.
type Cluster = api.Cluster

// DeclaredFeatures makes the NodeFeatures of a [Cluster] from all of a node's status.declaredFeatures. With no
// names, the node is known to declare nothing.
func DeclaredFeatures(names ...string) []string { return append([]string{}, names...) }

// ResizeSupport is how a server takes a change of CPU or memory.
type ResizeSupport = api.ResizeSupport

const (
	// ResizeNone means that it does not.
	ResizeNone ResizeSupport = kuberules.ResizeNone
	// ResizeSubresource means through pods/resize.
	ResizeSubresource ResizeSupport = kuberules.ResizeSubresource
	// ResizeThroughPod means through the pod itself, on 1.27 to 1.31 with the alpha gate
	// InPlacePodVerticalScaling on. Discovery cannot tell, so the caller has to say so.
	ResizeThroughPod ResizeSupport = kuberules.ResizeThroughPod
)

// ClusterOf describes a cluster whose servers and kubelets all have one version, such as "1.34",
// with default feature gates. It is for planning with no cluster at hand.
func ClusterOf(kubernetes string) (Cluster, error) {
	v, err := version.ParseGeneric(kubernetes)
	if err != nil || v.Major() != 1 {
		return Cluster{}, fmt.Errorf("%q is not a Kubernetes version such as 1.34", kubernetes)
	}
	if !kuberules.ResizeByDefault.In(v) {
		return Cluster{Version: v, Kubelet: v, Resize: ResizeNone}, nil
	}
	return Cluster{Version: v, Kubelet: v, Resize: ResizeSubresource}, nil
}
