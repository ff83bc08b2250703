package inplace

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Cluster says what the API server and the kubelet can do. A zero field is unknown, and a plan
// that hangs on an unknown fails with an error that says what to supply.
type Cluster struct {
	// Version is the API server's.
	Version *version.Version
	// Resize is how the server takes a change of CPU or memory.
	Resize ResizeSupport
	// Kubelet is the version on the pod's node. It matters only for sidecars. An [Updater]
	// looks it up for each pod with [Options.KubeletVersion].
	Kubelet *version.Version
}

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

// Discovery is the part of client-go's discovery client that [Discover] needs.
type Discovery interface {
	ServerVersion() (*apiversion.Info, error)
	ServerResourcesForGroupVersion(groupVersion string) (*metav1.APIResourceList, error)
}

// Discover asks a server for its version and whether it has pods/resize.
func Discover(server Discovery) (Cluster, error) {
	if server == nil {
		return Cluster{}, errors.New("the discovery client is nil")
	}
	info, err := server.ServerVersion()
	if err != nil {
		return Cluster{}, fmt.Errorf("reading the server's version: %w", err)
	}
	cluster := Cluster{Resize: ResizeNone}
	if cluster.Version, err = version.ParseGeneric(info.GitVersion); err != nil {
		return Cluster{}, fmt.Errorf("reading the server's version: %w", err)
	}
	core, err := server.ServerResourcesForGroupVersion("v1")
	if err != nil {
		return Cluster{}, fmt.Errorf("discovering pods/resize: %w", err)
	}
	if slices.ContainsFunc(core.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }) {
		cluster.Resize = ResizeSubresource
	}
	return cluster, nil
}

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
