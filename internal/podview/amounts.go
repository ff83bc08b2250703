package podview

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/quantity"
)

// A Slot is one of the four values of a container that can be resized.
type Slot int

// The slots. Range over Slots to visit each.
const (
	CPURequest Slot = iota
	CPULimit
	MemoryRequest
	MemoryLimit
	Slots
)

// Limits returns the two slots that are limits.
func Limits() [2]Slot { return [...]Slot{CPULimit, MemoryLimit} }

// Resource is CPU or memory.
func (s Slot) Resource() corev1.ResourceName {
	if s == CPURequest || s == CPULimit {
		return corev1.ResourceCPU
	}
	return corev1.ResourceMemory
}

// IsLimit tells a limit from a request.
func (s Slot) IsLimit() bool { return s == CPULimit || s == MemoryLimit }

// List is "requests" or "limits".
func (s Slot) List() string {
	if s.IsLimit() {
		return "limits"
	}
	return "requests"
}

// Request returns the request for s's resource.
func (s Slot) Request() Slot {
	if s.Resource() == corev1.ResourceCPU {
		return CPURequest
	}
	return MemoryRequest
}

// Limit returns the limit for s's resource.
func (s Slot) Limit() Slot {
	if s.Resource() == corev1.ResourceCPU {
		return CPULimit
	}
	return MemoryLimit
}

// Partner returns the limit that goes with a request, and the request that goes with a limit.
func (s Slot) Partner() Slot {
	if s.IsLimit() {
		return s.Request()
	}
	return s.Limit()
}

// String is the slot's path under resources, which is also its name in a resourceFieldRef.
func (s Slot) String() string {
	return [Slots]string{"requests.cpu", "limits.cpu", "requests.memory", "limits.memory"}[s]
}

// In returns the slot's quantity, if it is written.
func (s Slot) In(r corev1.ResourceRequirements) (resource.Quantity, bool) {
	list := r.Requests
	if s.IsLimit() {
		list = r.Limits
	}
	q, ok := list[s.Resource()]
	return q, ok
}

// Shows reports whether a status's quantity stands for the spec's. Status may have either the
// spec's value or the nearest that a cgroup can hold.
func (s Slot) Shows(shown, spec resource.Quantity) bool {
	return s.inCgroup(shown) == s.inCgroup(spec) && (!shown.IsZero() || spec.IsZero())
}

func (s Slot) inCgroup(q resource.Quantity) int64 {
	const leastShares, mostShares, leastQuota = 2, 256_000, 10
	switch s {
	case CPURequest:
		return min(max(q.MilliValue(), leastShares), mostShares)
	case CPULimit:
		return max(q.MilliValue(), leastQuota)
	default:
		return q.Value()
	}
}

// Amounts holds canonical quantities, so that equal amounts are equal strings. An absent one is
// empty.
type Amounts [Slots]string

// Amounts returns c's amounts.
func (c Container) Amounts() Amounts { return AmountsOf(c.Resources) }

// AmountsOf takes a missing request from its limit, as the API server does.
func AmountsOf(r corev1.ResourceRequirements) (amounts Amounts) {
	for s := range Slots {
		if q, ok := s.In(r); ok {
			// A target's quantities are validated. A pod's that is out of range reads as absent.
			amounts[s], _ = quantity.Canonical(q)
		}
		if s.IsLimit() && amounts[s.Request()] == "" {
			amounts[s.Request()] = amounts[s]
		}
	}
	return amounts
}

// Has reports whether the slot is set. Kubernetes treats zero as none.
func (a Amounts) Has(s Slot) bool { return a[s] != "" && a[s] != "0" }

// Only leaves out the other slots.
func (a Amounts) Only(s Slot) (one Amounts) {
	one[s] = a[s]
	return one
}

// Digest is stored on pods.
func (a Amounts) Digest() string { return digest.Strings(a[:]...) }

// ShownIn reports whether a container's status shows that it runs with these amounts.
func (a Amounts) ShownIn(status *corev1.ContainerStatus) bool {
	return IsRunning(status) && status.Resources != nil && a.areIn(status)
}

// TellsSize reports whether c's status says which size it has. A plain init container that does not
// run shows the one that the node has allocated.
func (c Container) TellsSize(status *corev1.ContainerStatus) bool {
	return status.Resources != nil && (IsRunning(status) || c.RunsOnce())
}

// Shows reports whether c's status says that it has these amounts.
func (c Container) Shows(a Amounts, status *corev1.ContainerStatus) bool {
	return c.TellsSize(status) && a.areIn(status)
}

func (a Amounts) areIn(status *corev1.ContainerStatus) bool {
	for s := range Slots {
		if a[s] == "" || s.IsLimit() && !a.Has(s) {
			continue
		}
		want, err := resource.ParseQuantity(a[s])
		shown, _ := s.In(*status.Resources)
		if rounded := status.Name == PodLevelName && s.showsRounded(shown, want); err != nil || !s.Shows(shown, want) && !rounded {
			return false
		}
	}
	return true
}

// Below reports whether both amounts are present, and a is the smaller.
func Below(a, b string) bool {
	x, errA := resource.ParseQuantity(a)
	y, errB := resource.ParseQuantity(b)
	return errA == nil && errB == nil && x.Cmp(y) < 0
}

// ValidateResources fails for amounts that no server would accept.
func ValidateResources(r corev1.ResourceRequirements) error {
	for _, list := range [...]corev1.ResourceList{r.Requests, r.Limits} {
		for name, q := range list {
			if err := quantity.Check(q); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if q.Sign() < 0 {
				return fmt.Errorf("%s is negative", name)
			}
		}
	}
	// Name the same one each time: an error that changes would rewrite its caller's status.
	var first corev1.ResourceName
	for name, request := range r.Requests {
		if limit, ok := r.Limits[name]; ok && request.Cmp(limit) > 0 && (first == "" || name < first) {
			first = name
		}
	}
	if first == "" {
		return nil
	}
	request, limit := r.Requests[first], r.Limits[first]
	return fmt.Errorf("its %s request %s is above the limit %s", first, &request, &limit)
}
