package inplace

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Cluster says what the API server and the kubelet can do. A zero field is unknown, and a plan
// that depends on an unknown fails with an error that says what to supply.
type Cluster struct {
	// Version is the API server's or, if that emulates an earlier release, that release.
	Version *version.Version
	// Resize is how the server takes a change of CPU or memory.
	Resize ResizeSupport
	// Kubelet is the version on the pod's node. It matters only for sidecars and for memory. An
	// [Updater] that has [Options.KubeletVersion] looks it up for each pod instead.
	Kubelet *version.Version
	// NodeFeatures is what the pod's node declares. From 1.36 it matters for a resize of spec.resources
	// or of a plain init container. Where it is unknown, the resize is sent and the server decides.
	// An [Updater] that has [Options.NodeFeatures] looks it up for each pod instead.
	NodeFeatures NodeFeatures
}

// NodeFeatures is what a node declares that it can do. The zero value is unknown.
type NodeFeatures kuberules.Features

// DeclaredFeatures takes all of a node's status.declaredFeatures. With no names, it declares nothing.
func DeclaredFeatures(names ...string) NodeFeatures { return NodeFeatures(kuberules.FeaturesOf(names)) }

// ResizeSupport is how a server takes a change of CPU or memory.
type ResizeSupport string

const (
	// ResizeNone means that it does not.
	ResizeNone ResizeSupport = "None"
	// ResizeSubresource means through pods/resize.
	ResizeSubresource ResizeSupport = "Subresource"
	// ResizeThroughPod means through the pod itself, on 1.27 to 1.31 with the alpha gate
	// InPlacePodVerticalScaling on. Discovery cannot tell, so the caller has to say so.
	ResizeThroughPod ResizeSupport = "ThroughPod"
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
