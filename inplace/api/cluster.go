package api

import "k8s.io/apimachinery/pkg/util/version"

// Cluster says what the API server and the kubelet can do. A zero field is unknown, and a plan
// that depends on an unknown fails with an error that says what to supply.
type Cluster struct {
	// Version is the API server's or, if that emulates an earlier release, that release.
	Version *version.Version
	// Resize is how the server takes a change of CPU or memory.
	Resize ResizeSupport
	// Kubelet is the version on the pod's node. It matters only for sidecars and for memory. An
	// inplace.Updater that has inplace.Options.KubeletVersion looks it up for each pod instead.
	Kubelet *version.Version
	// NodeFeatures is what the pod's node declares. From 1.36 it matters for a resize of spec.resources
	// or of a plain init container. Where it is nil, the resize is sent and the server decides.
	// An inplace.Updater that has inplace.Options.NodeFeatures looks it up for each pod instead.
	NodeFeatures []string
}

// ResizeSupport is how a server takes a change of CPU or memory.
type ResizeSupport string
