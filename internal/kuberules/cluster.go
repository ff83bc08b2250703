package kuberules

import (
	"errors"
	"fmt"

	"github.com/podupdate/podupdate/inplace/api"
)

// The ways in which a server takes a change of CPU or memory.
const (
	ResizeNone        api.ResizeSupport = "None"
	ResizeSubresource api.ResizeSupport = "Subresource"
	ResizeThroughPod  api.ResizeSupport = "ThroughPod"
)

// Cluster is what is known of the API server and of one pod's node.
type Cluster struct {
	api.Cluster
	// NodeErr and FeaturesErr say why the kubelet's version and the node's features could not be looked up.
	NodeErr, FeaturesErr error
}

// ErrKubeletUnknown means that only the kubelet's version can decide a verdict.
var ErrKubeletUnknown = errors.New("the verdict depends on the kubelet's version: set Cluster.Kubelet or Options.KubeletVersion")

// maxSkew is how many minor versions a kubelet may be behind its server. It is never ahead.
const maxSkew = 3

// KubeletHas reports whether the kubelet has a behaviour, going by the server's version where
// that decides it.
func (c Cluster) KubeletHas(behaviour Minor) (bool, error) {
	switch {
	case c.Kubelet != nil:
		return behaviour.In(c.Kubelet), nil
	case c.Version != nil && !behaviour.In(c.Version):
		return false, nil
	case c.Version != nil && (behaviour + maxSkew).In(c.Version):
		return true, nil
	case c.NodeErr != nil:
		return false, c.NodeErr
	}
	return false, ErrKubeletUnknown
}

// WantsKubelet reports whether a lookup of the kubelet's version could tell more than the server's
// does. That goes one minor past the usual skew: Version may be that of a binary which emulates the
// release before it.
func (c Cluster) WantsKubelet(behaviour Minor) bool {
	decided := c.Version != nil && (!behaviour.In(c.Version) || (behaviour + maxSkew + 1).In(c.Version))
	return c.Kubelet == nil && c.NodeErr == nil && !decided
}

// CheckResize says what is missing to judge a resize.
func (c Cluster) CheckResize() error {
	switch {
	case c.Resize == ResizeNone:
		return nil
	case c.Resize != ResizeSubresource && c.Resize != ResizeThroughPod:
		return errors.New("the verdict depends on whether the server can resize: set Cluster.Resize, as Discover does")
	case c.Version == nil:
		return errors.New("the verdict depends on the server's version: set Cluster.Version, as Discover does")
	case c.Resize == ResizeThroughPod && (!ResizeBehindGate.In(c.Version) || ResizeHasSubresource.In(c.Version)):
		return fmt.Errorf("ResizeThroughPod is for Kubernetes 1.27 to 1.31, and the server is %s", c.Version)
	}
	return nil
}
