// Package kuberules names what each version of Kubernetes can do, and lists the fields that change
// in place. It knows nothing of any one update.
package kuberules

import "k8s.io/apimachinery/pkg/util/version"

// A Minor is the first 1.x release to behave in some way.
type Minor uint

// What API servers do, with their default feature gates unless said otherwise.
const (
	// ResizeBehindGate: with InPlacePodVerticalScaling on, CPU and memory change through the pod.
	ResizeBehindGate Minor = 27
	// ResizeHasSubresource: they change through pods/resize instead.
	ResizeHasSubresource Minor = 32
	// ResizeByDefault: that needs no gate.
	ResizeByDefault Minor = 33
	// MemoryLimitOnlyRises: a memory limit is lowered or added only under RestartContainer.
	// This holds for the one release.
	MemoryLimitOnlyRises Minor = 33
	// ClaimsForbidResize: a pod whose containers have resource claims is not resized.
	ClaimsForbidResize Minor = 34
	// ResizeWithClaims: it is again.
	ResizeWithClaims Minor = 37
	// ResizeWithPodResources: a pod that has spec.resources can be resized, and so can those.
	ResizeWithPodResources Minor = 36
	// InitResizes: a plain init container can be resized.
	InitResizes Minor = 36
	// FillsInPodLimits: a missing limit in spec.resources is filled in, as well as a missing request.
	FillsInPodLimits Minor = 37

	// ExpansionCanBeLowered: a claim's unfinished expansion can be made smaller.
	ExpansionCanBeLowered Minor = 32
	// AttributesClasses: a claim can have a volume attributes class.
	AttributesClasses Minor = 34
)

// What kubelets do.
const (
	// HashOfNameAndImage: the container hash covers these two fields and not the whole container.
	HashOfNameAndImage Minor = 31
	// SidecarRestartsForImage: a new image restarts a sidecar. Earlier kubelets ignore it.
	SidecarRestartsForImage Minor = 32
	// SidecarResizes: a sidecar is resized. The server has to be this new too.
	SidecarResizes Minor = 33
	// RestartForMemoryRequest: under RestartContainer, a change of the memory request alone restarts
	// a container. That request is in no cgroup, so earlier kubelets see nothing to do.
	RestartForMemoryRequest Minor = 33
	// ChecksMemoryUsage: a container's memory limit is not lowered below its usage. Earlier kubelets
	// check only the pod's total, and so may kill the container. Servers allow it from the same release.
	ChecksMemoryUsage Minor = 34
	// ObservesGeneration: status.observedGeneration says which spec the last sync began with.
	ObservesGeneration Minor = 34
	// InheritsStarted: a container that replaces a running one shows as started ahead of its startup probe.
	InheritsStarted Minor = 35
	// MayKeepLimitIncreases: the first release of which some patch has the fix that [KeepsLimitIncreases] asks about.
	MayKeepLimitIncreases Minor = 35
)

// KeepsLimitIncreases reports whether a kubelet raises the limit of a pod's cgroup for a container that is down
// (kubernetes/kubernetes#140387). For 1.35 and 1.36 it names the first patch releases that were seen to.
func KeepsLimitIncreases(kubelet *version.Version) bool {
	const in135, in136, always = 11, 4, Minor(37)
	return always.In(kubelet) || Minor(36).Is(kubelet) && kubelet.Patch() >= in136 || MayKeepLimitIncreases.Is(kubelet) && kubelet.Patch() >= in135
}

// In reports whether v is this release or a later one. It compares minors only, because AtLeast
// puts a vendor's v1.31.0-eks before 1.31.
func (m Minor) In(v *version.Version) bool {
	parts := v.Components()
	return len(parts) >= 2 && (parts[0] > 1 || parts[0] == 1 && parts[1] >= uint(m))
}

// Is reports whether v is this very release.
func (m Minor) Is(v *version.Version) bool { return m.In(v) && !(m + 1).In(v) }
