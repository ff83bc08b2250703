package resize

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
)

// A Request names CPU and memory values that a pod should have. Any other value stays as it is.
type Request struct {
	// Containers is by the name of a container or an init container.
	Containers map[string]corev1.ResourceRequirements
	// Pod is for the pod's own spec.resources. That needs Kubernetes 1.36, and a k8s.io/api that
	// has status.resources.
	Pod corev1.ResourceRequirements
	// AllowRestart lets a container restart where its resizePolicy says so. The pod is not drained first.
	AllowRestart bool
}

// amountsFor checks the request against the pod, and returns its values by container name or
// [podview.PodLevelName].
func (r Request) amountsFor(pod *corev1.Pod) (map[string]podview.Amounts, error) {
	wanted := make(map[string]podview.Amounts, len(r.Containers))
	add := func(c podview.Container, values corev1.ResourceRequirements) (err error) {
		if wanted[c.Name], err = namedAmounts(values, c.Resources); err != nil {
			return fmt.Errorf("%s: %w", c.Path(".resources"), err)
		}
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.Containers)) {
		c, found := podview.Find(&pod.Spec, name)
		if !found {
			return nil, fmt.Errorf("the pod has no container %.80q", name)
		}
		if err := add(c, r.Containers[name]); err != nil {
			return nil, err
		}
	}
	if len(r.Pod.Requests)+len(r.Pod.Limits)+len(r.Pod.Claims) > 0 {
		if err := add(podview.PodLevel(pod), r.Pod); err != nil {
			return nil, err
		}
	}
	if len(wanted) == 0 {
		return nil, errNoValue
	}
	return wanted, nil
}

var errNoValue = errors.New("no request or limit is named")

// namedAmounts takes no request from a limit, as a template would.
func namedAmounts(named, live corev1.ResourceRequirements) (amounts podview.Amounts, err error) {
	for _, list := range [...]corev1.ResourceList{named.Requests, named.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
				return amounts, fmt.Errorf("only cpu and memory can be resized, not %.80q", name)
			}
		}
	}
	if len(named.Claims) > 0 {
		return amounts, errors.New("claims cannot be resized")
	}
	after := corev1.ResourceRequirements{Requests: merged(live.Requests, named.Requests), Limits: merged(live.Limits, named.Limits)}
	if err := podview.ValidateResources(after); err != nil {
		return amounts, err
	}
	for s := range podview.Slots {
		if q, ok := s.In(named); ok {
			amounts[s], _ = quantity.Canonical(q) // Its range has been checked.
		}
	}
	if amounts == (podview.Amounts{}) {
		return amounts, errNoValue
	}
	return amounts, nil
}

func merged(live, named corev1.ResourceList) corev1.ResourceList {
	list := corev1.ResourceList{}
	maps.Copy(list, live)
	maps.Copy(list, named)
	return list
}
