package inplace

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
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

	// lookUp is how an Updater supplies Kubelet, which few plans need.
	lookUp func() (*version.Version, error)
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
	if v.Minor() < 33 {
		return Cluster{Version: v, Kubelet: v, Resize: ResizeNone}, nil
	}
	return Cluster{Version: v, Kubelet: v, Resize: ResizeSubresource}, nil
}

// kubeletAtLeast reports whether the kubelet is known to be 1.minor or later.
func (c *Cluster) kubeletAtLeast(minor uint) (yes bool, err error) {
	// A kubelet is never newer than its server, nor more than three minor versions older.
	switch {
	case c.Kubelet != nil:
	case c.Version != nil && c.Version.Minor() < minor:
		return false, nil
	case c.Version != nil && c.Version.Minor() >= minor+3:
		return true, nil
	case c.lookUp == nil:
		return false, errors.New("the verdict depends on the kubelet's version: set Cluster.Kubelet or Options.KubeletVersion")
	default:
		if c.Kubelet, err = c.lookUp(); err != nil {
			return false, err
		}
	}
	return c.Kubelet.Minor() >= minor, nil
}

// checkResize says what is missing to judge a resize.
func (c *Cluster) checkResize() error {
	switch {
	case c.Resize == ResizeNone:
		return nil
	case c.Resize != ResizeSubresource && c.Resize != ResizeThroughPod:
		return errors.New("the verdict depends on whether the server can resize: set Cluster.Resize, as Discover does")
	case c.Version == nil:
		return errors.New("the verdict depends on the server's version: set Cluster.Version, as Discover does")
	case c.Resize == ResizeThroughPod && (c.Version.Minor() < 27 || c.Version.Minor() > 31):
		return fmt.Errorf("ResizeThroughPod is for Kubernetes 1.27 to 1.31, and the server is %s", c.Version)
	}
	return nil
}
