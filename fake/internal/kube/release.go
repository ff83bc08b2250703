// Package kube holds the few facts about Kubernetes that both the fake API server and the fake
// kubelet need.
package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// The minor versions that the fake can be.
const (
	OldestMinor = 29
	NewestMinor = 34
)

// Release is what decides the rules of one component.
type Release struct {
	Minor, patch uint
	Resize       bool // the InPlacePodVerticalScaling gate
}

// ParseRelease reads a version, where "" is the newest. A nil gate is the version's default.
func ParseRelease(text string, resizeGate *bool) (Release, error) {
	r := Release{Minor: NewestMinor}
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
	return r, nil
}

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
