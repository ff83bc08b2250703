// Package kube holds the few facts about Kubernetes that both the fake API server and the fake
// kubelet need.
package kube

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// The minor versions that the fake can be.
const (
	OldestMinor  = 29
	NewestMinor  = 37
	defaultMinor = 34
)

// Release is what decides the rules of one component.
type Release struct {
	Minor, patch uint
	Resize       bool // the InPlacePodVerticalScaling gate
	alphaGates   []string
	binary       *Release // set if a newer binary emulates this release
}

// The gates that are off by default in every version, and that a test can turn on.
const (
	GateHTTPProtocol = "H2CContainerProbe"
	GateGRPCMode     = "GRPCContainerProbeTLS"
	GateEmptyDirMode = "EmptyDirVolumeMode"
)

// The features that a node has to declare for some resizes.
const (
	FeaturePodLevelResize = "InPlacePodLevelResourcesVerticalScaling"
	FeatureInitResize     = "InPlacePodVerticalScalingInitContainers"
)

// ParseRelease reads a version, where "" is 1.34. A nil gate is the version's default.
func ParseRelease(text string, resizeGate *bool) (Release, error) {
	r := Release{Minor: defaultMinor}
	if text != "" {
		v, err := version.ParseGeneric(text)
		if err != nil {
			return Release{}, fmt.Errorf("version %q: %w", text, err)
		}
		if v.Major() != 1 || v.Minor() < OldestMinor || v.Minor() > NewestMinor {
			return Release{}, fmt.Errorf("version %q is outside 1.%d to 1.%d", text, OldestMinor, NewestMinor)
		}
		r.Minor, r.patch = v.Minor(), v.Patch()
	}
	r.Resize = ptr.Deref(resizeGate, r.Minor >= 33)
	if !r.Resize && r.Minor >= 35 {
		return Release{}, fmt.Errorf("version %q cannot have the resize gate off: it is locked from 1.35", text)
	}
	return r, nil
}

// WithAlphaGates turns gates on.
func (r Release) WithAlphaGates(gates []string) (Release, error) {
	known := []string{GateEmptyDirMode, GateGRPCMode, GateHTTPProtocol}
	for _, gate := range gates {
		if !slices.Contains(known, gate) {
			return Release{}, fmt.Errorf("alpha gate %q is not one of %q", gate, known)
		}
		if r.Minor < 37 {
			return Release{}, fmt.Errorf("alpha gate %s needs version 1.37, not %s", gate, r)
		}
	}
	r.alphaGates = slices.Clone(gates)
	return r, nil
}

// HasGate reports whether an alpha gate is on.
func (r Release) HasGate(gate string) bool { return slices.Contains(r.alphaGates, gate) }

// EmulatedBy gives the release a newer binary, unless its version is "".
func (r Release) EmulatedBy(binaryVersion string) (Release, error) {
	if binaryVersion == "" {
		return r, nil
	}
	binary, err := ParseRelease(binaryVersion, nil)
	if err != nil {
		return Release{}, fmt.Errorf("binary %w", err)
	}
	if !binary.ReportsEmulation() || binary.Minor < r.Minor || binary.Minor > r.Minor+3 {
		return Release{}, fmt.Errorf("binary version %q cannot emulate %s: it must be 1.33 or later, and 0 to 3 minor versions ahead", binaryVersion, r)
	}
	r.binary = &binary
	return r, nil
}

// Binary is the release that the component was built as.
func (r Release) Binary() Release { return ptr.Deref(r.binary, r) }

// ReportsEmulation reports whether a binary's /version tells which version it emulates.
func (r Release) ReportsEmulation() bool { return r.Minor >= 33 }

func (r Release) String() string { return fmt.Sprintf("v1.%d.%d", r.Minor, r.patch) }

// ResizesThroughPod reports whether resources change by a write to the pod itself.
func (r Release) ResizesThroughPod() bool { return r.Resize && r.Minor <= 31 }

// HasResizeEndpoint reports whether pods/resize is served.
func (r Release) HasResizeEndpoint() bool { return r.Resize && r.Minor >= 32 }

// HasResizeStatusField reports whether a resize shows in status.resize rather than in conditions.
func (r Release) HasResizeStatusField() bool { return r.Resize && r.Minor <= 32 }

// HasGeneration reports whether pods have a metadata.generation.
func (r Release) HasGeneration() bool { return r.Minor >= 33 }

// HasObservedGeneration reports whether a pod's status tells which generation the kubelet has seen.
func (r Release) HasObservedGeneration() bool { return r.Minor >= 34 }

// CarriesStatusOver reports whether a kubelet takes started and ready from a container's last status,
// for as long as no probe has a result.
func (r Release) CarriesStatusOver() bool { return r.Minor >= 35 }

// RaisesForStarts reports whether a kubelet resizes a pod's cgroup for a container that it starts.
func (r Release) RaisesForStarts() bool {
	return r.Minor >= 37 || r.Minor == 36 && r.patch >= 4 || r.Minor == 35 && r.patch >= 11
}

// HasPodLevelResources reports whether pods have spec.resources.
func (r Release) HasPodLevelResources() bool { return r.Minor >= 34 }

// ResizesWholePod reports whether a resize reaches spec.resources and plain init containers.
func (r Release) ResizesWholePod() bool { return r.Minor >= 36 }
