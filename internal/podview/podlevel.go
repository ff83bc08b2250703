package podview

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/quantity"
)

// A pod can have requests and limits of its own, in spec.resources. They are resized, recorded and
// awaited as a container's are, so this file lets the pod pass for a container that never restarts.

// PodLevelName is the name of that container. No real one can have it. Records store it.
const PodLevelName = "(pod)"

// PodLevelPath is the path of spec.resources.
const PodLevelPath = "spec.resources"

// PodLevel returns the pod as a container. It has no amounts if the Go types hide them.
func PodLevel(pod *corev1.Pod) Container {
	return Container{Container: &corev1.Container{Name: PodLevelName, Resources: ptr.Deref(newer.PodResources(&pod.Spec), corev1.ResourceRequirements{})}}
}

// IsPodLevel reports whether c stands for the pod.
func (c Container) IsPodLevel() bool { return c.Name == PodLevelName }

// Noun names c in a sentence.
func (c Container) Noun() string {
	if c.IsPodLevel() {
		return "the pod"
	}
	return "container " + c.Name
}

// FindSized is [Find], and finds [PodLevel] too.
func FindSized(pod *corev1.Pod, name string) (Container, bool) {
	if name == PodLevelName {
		return PodLevel(pod), true
	}
	return Find(&pod.Spec, name)
}

// PodLevelAmounts returns spec.resources as it is written. There a missing request does not simply
// follow its limit: see [FillIn].
func PodLevelAmounts(spec *corev1.PodSpec) (amounts Amounts) {
	if r := newer.PodResources(spec); r != nil {
		for s := range Slots {
			if q, ok := s.In(*r); ok {
				amounts[s], _ = quantity.Canonical(q)
			}
		}
	}
	return amounts
}

// podLevelStatus gives the pod's size in the terms of spec.resources, which leaves out the overhead of
// its RuntimeClass.
func podLevelStatus(pod *corev1.Pod) *corev1.ContainerStatus {
	inForce, allocated := newer.ShownResources(&pod.Status)
	status := &corev1.ContainerStatus{Name: PodLevelName, Resources: inForce.DeepCopy()}
	if pod.Spec.NodeName != "" {
		status.State.Running = &corev1.ContainerStateRunning{}
	}
	if inForce == nil {
		return status
	}
	// No cgroup holds the requests exactly, and kubelets show them rounded, out of date or not at all.
	// What the node has allocated, and is no longer working on, stands in for them.
	if allocated != nil && ResizeReportOf(pod).State != InProgress {
		status.Resources.Requests = allocated.DeepCopy()
	}
	for _, list := range [...]corev1.ResourceList{status.Resources.Requests, status.Resources.Limits} {
		for name, amount := range list {
			amount.Sub(pod.Spec.Overhead[name])
			list[name] = amount
		}
	}
	return status
}

// showsRounded reports whether a pod's status has a limit as its cgroup holds it: memory rounded down to
// whole pages, or CPU that systemd has rounded up.
func (s Slot) showsRounded(shown, spec resource.Quantity) bool {
	const largestPage, systemdStep = 64 << 10, 10
	switch excess := s.inCgroup(shown) - s.inCgroup(spec); {
	case shown.IsZero():
		return false
	case s == MemoryLimit:
		return -largestPage < excess && excess < 0
	default:
		return s == CPULimit && 0 < excess && excess < systemdStep
	}
}

// RestartsForPodLimit reports whether c, with these amounts, inherits the pod's limit and restarts when that moves.
func (c Container) RestartsForPodLimit(amounts Amounts, limit Slot) bool {
	return !amounts.Has(limit) && !c.RunsOnce() && c.RestartsToResize(limit.Resource())
}

// SizeOf returns all that a resize of c can change: its amounts, and the pod's limits that it restarts for.
func SizeOf(pod *corev1.Pod, c Container) Amounts {
	size := c.Amounts()
	for _, limit := range Limits() {
		if c.RestartsForPodLimit(size, limit) && newer.HasPodResources(&pod.Spec) {
			size[limit] = PodLevelAmounts(&pod.Spec)[limit]
		}
	}
	return size
}

// Totals is what the containers of a pod add up to.
type Totals struct {
	// Peak is the most that they have at any one time. A limit is absent unless every container has it.
	Peak Amounts
	// Largest is the highest single amount among the regular containers.
	Largest Amounts
}

// TotalsOf counts a plain init container only while it runs, beside the sidecars before it.
func TotalsOf(spec *corev1.PodSpec, amountsOf func(Container) Amounts) (totals Totals) {
	var lasting, peak [Slots]resource.Quantity
	var set, unset [Slots]bool
	for c := range Containers(spec) {
		for s, amount := range amountsOf(c) {
			q, err := resource.ParseQuantity(amount)
			if set[s], unset[s] = set[s] || err == nil, unset[s] || q.IsZero(); err != nil {
				continue
			}
			if !c.Init && !Below(amount, totals.Largest[s]) {
				totals.Largest[s] = amount
			}
			if q.Add(lasting[s]); !c.RunsOnce() {
				lasting[s] = q
			}
			if q.Cmp(peak[s]) > 0 {
				peak[s] = q
			}
		}
	}
	for s := range Slots {
		if set[s] && (!s.IsLimit() || !unset[s]) {
			totals.Peak[s], _ = quantity.Canonical(peak[s])
		}
	}
	return totals
}

// FillIn returns the spec.resources that the server gives a new pod whose template has written.
// withLimits is for the servers that fill in limits too.
func FillIn(written Amounts, containers Totals, withLimits bool) Amounts {
	if written == (Amounts{}) || !withLimits && written[CPULimit] == "" && written[MemoryLimit] == "" {
		return written
	}
	filled := written
	for _, limit := range Limits() {
		request := limit.Request()
		for _, amount := range [...]string{containers.Peak[request], written[limit]} {
			if filled[request] == "" {
				filled[request] = amount
			}
		}
		if withLimits && filled[limit] == "" && filled[request] != "" && containers.Peak[limit] != "" {
			if filled[limit] = containers.Peak[limit]; Below(filled[limit], filled[request]) {
				filled[limit] = filled[request]
			}
		}
	}
	return filled
}

// Misfit returns a value of spec.resources that the server refuses as too low, and the least that
// it would take. That is empty if there is none.
func Misfit(podLevel Amounts, containers Totals) (s Slot, least string) {
	for _, limit := range Limits() {
		switch request := limit.Request(); {
		case Below(podLevel[request], containers.Peak[request]):
			return request, containers.Peak[request]
		case Below(podLevel[limit], podLevel[request]):
			return limit, podLevel[request]
		case Below(podLevel[limit], containers.Largest[limit]):
			return limit, containers.Largest[limit]
		}
	}
	return 0, ""
}
