package kuberules

import "slices"

// A Feature is a name in a node's status.declaredFeatures.
type Feature string

// The features that a resize can need.
const (
	ResizesPodLevel       Feature = "InPlacePodLevelResourcesVerticalScaling"
	ResizesInitContainers Feature = "InPlacePodVerticalScalingInitContainers"
)

// NodeLacks reports whether the node is known not to declare the feature.
func (c Cluster) NodeLacks(feature Feature) bool {
	return c.NodeFeatures != nil && !slices.Contains(c.NodeFeatures, string(feature))
}
