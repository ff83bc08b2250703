package kuberules

import "slices"

// A Feature is a name in a node's status.declaredFeatures.
type Feature string

// The features that a resize can need.
const (
	ResizesWholePod       Feature = "InPlacePodLevelResourcesVerticalScaling"
	ResizesInitContainers Feature = "InPlacePodVerticalScalingInitContainers"
)

// Features is what a node declares. The zero value is unknown.
type Features struct{ known, wholePod, initContainers bool }

// FeaturesOf takes all that a node declares.
func FeaturesOf(declared []string) Features {
	return Features{
		known:    true,
		wholePod: slices.Contains(declared, string(ResizesWholePod)), initContainers: slices.Contains(declared, string(ResizesInitContainers)),
	}
}

// Known reports whether anything is known of the node.
func (f Features) Known() bool { return f.known }

// Lacks reports whether the node is known not to declare the feature.
func (f Features) Lacks(feature Feature) bool {
	if feature == ResizesWholePod {
		return f.known && !f.wholePod
	}
	return f.known && !f.initContainers
}
