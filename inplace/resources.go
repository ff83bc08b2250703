package inplace

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
)

// A slot is one of the four values of a container that can be resized.
type slot int

const (
	cpuRequest slot = iota
	cpuLimit
	memoryRequest
	memoryLimit
	slots
)

func (s slot) resource() corev1.ResourceName {
	if s < memoryRequest {
		return corev1.ResourceCPU
	}
	return corev1.ResourceMemory
}

func (s slot) isLimit() bool { return s%2 == 1 }

// String is the slot's path under resources, which is also its name in a resourceFieldRef.
func (s slot) String() string {
	return [slots]string{"requests.cpu", "limits.cpu", "requests.memory", "limits.memory"}[s]
}

func (s slot) in(r corev1.ResourceRequirements) (resource.Quantity, bool) {
	list := r.Requests
	if s.isLimit() {
		list = r.Limits
	}
	q, ok := list[s.resource()]
	return q, ok
}

// resources holds canonical quantities, so that equal amounts are equal strings. An absent one
// is empty.
type resources [slots]string

// amountsOf takes a missing request from its limit, as the API server does.
func amountsOf(r corev1.ResourceRequirements) (amounts resources) {
	for s := range slots {
		if q, ok := s.in(r); ok {
			// A target's quantities are validated. A pod's that is out of range reads as absent.
			amounts[s], _ = quantity.Canonical(q)
		}
		if s.isLimit() && amounts[s-1] == "" {
			amounts[s-1] = amounts[s]
		}
	}
	return amounts
}

func amountsIn(stamped record.Resources) resources {
	cpu, memory := stamped[corev1.ResourceCPU], stamped[corev1.ResourceMemory]
	return resources{cpu[0], cpu[1], memory[0], memory[1]}
}

func (r resources) record() record.Resources {
	stamped := record.Resources{}
	for _, request := range [...]slot{cpuRequest, memoryRequest} {
		if pair := [2]string{r[request], r[request+1]}; pair != [2]string{} {
			stamped[request.resource()] = pair
		}
	}
	return stamped
}

func (r resources) digest() string { return digest.Strings(r[:]...) }

// shownIn reports whether a container's status shows that it runs with these amounts.
func (r resources) shownIn(status *corev1.ContainerStatus) bool {
	if status.State.Running == nil || status.Resources == nil {
		return false
	}
	for s := range slots {
		if r[s] == "" || r[s] == "0" && s.isLimit() {
			continue
		}
		want, err := resource.ParseQuantity(r[s])
		shown, _ := s.in(*status.Resources)
		if err != nil || s.enforced(want) != s.enforced(shown) || shown.IsZero() && !want.IsZero() {
			return false
		}
	}
	return true
}

// enforced returns q as a cgroup holds it. Status may show either that or q.
func (s slot) enforced(q resource.Quantity) int64 {
	switch s {
	case cpuRequest:
		return min(max(q.MilliValue(), 2), 256_000)
	case cpuLimit:
		return max(q.MilliValue(), 10)
	default:
		return q.Value()
	}
}

func validateResources(r corev1.ResourceRequirements) error {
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

// qosClass returns the class that the pod has once the resizes in changes are made.
func qosClass(pod *corev1.Pod, changes []*containerChange) corev1.PodQOSClass {
	resized := make(map[string]resources, len(changes))
	for _, change := range changes {
		if change.resizes() {
			resized[change.Name] = change.to
		}
	}
	guaranteed, bestEffort := true, true
	for c := range containers(&pod.Spec) {
		amounts, ok := resized[c.Name]
		if !ok {
			amounts = amountsOf(c.Resources)
		}
		for s, amount := range amounts {
			set := amount != "" && amount != "0"
			bestEffort = bestEffort && !set
			guaranteed = guaranteed && set && (!slot(s).isLimit() || amount == amounts[s-1])
		}
	}
	switch {
	case guaranteed:
		return corev1.PodQOSGuaranteed
	case bestEffort:
		return corev1.PodQOSBestEffort
	}
	return corev1.PodQOSBurstable
}
