package fake

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
)

// Options configure a Cluster. The zero value is Kubernetes 1.34, in later releases too,
// served from memory, with a kubelet that moves only when it is stepped.
type Options struct {
	// Version is the Kubernetes version, from "1.29" to "1.34", with or without a patch number.
	Version string
	// ResizeGate sets the InPlacePodVerticalScaling feature gate. Nil is the version's default:
	// off up to 1.32 and on from 1.33.
	ResizeGate *bool
	// Listen serves on a loopback TCP port, without authentication, so that another process can
	// connect. Otherwise the Config carries an in-memory transport and no socket is opened.
	Listen bool
	// RunKubelet leaves the kubelet running until Close.
	RunKubelet bool
	// Kinds are served beside the built-in ones.
	Kinds []Kind
	// Scheme is the scheme of Client and Snapshot. Nil is client-go's.
	Scheme *runtime.Scheme
	// Clock stamps objects. Nil is the real clock.
	Clock clock.PassiveClock
	// Kubelet configures the node. Its Version, ResizeGate and Clock default to the cluster's.
	Kubelet KubeletOptions
}

const (
	oldestMinor = 29
	newestMinor = 34
)

// release is what decides the rules of one component.
type release struct {
	minor, patch uint
	resize       bool
}

func parseRelease(text string, resizeGate *bool) (release, error) {
	r := release{minor: newestMinor}
	if text != "" {
		v, err := version.ParseGeneric(text)
		if err != nil {
			return release{}, fmt.Errorf("version %q: %w", text, err)
		}
		if v.Major() != 1 || v.Minor() < oldestMinor || v.Minor() > newestMinor {
			return release{}, fmt.Errorf("version %q is outside 1.%d to 1.%d", text, oldestMinor, newestMinor)
		}
		r.minor, r.patch = v.Minor(), v.Patch()
	}
	r.resize = ptr.Deref(resizeGate, r.minor >= 33)
	return r, nil
}

func (r release) String() string { return fmt.Sprintf("v1.%d.%d", r.minor, r.patch) }

func (r release) resizesThroughPod() bool    { return r.resize && r.minor <= 31 }
func (r release) hasResizeEndpoint() bool    { return r.resize && r.minor >= 32 }
func (r release) hasResizeStatusField() bool { return r.resize && r.minor <= 32 }
func (r release) hasGeneration() bool        { return r.minor >= 33 }
func (r release) hasObservedGeneration() bool {
	return r.minor >= 34
}
