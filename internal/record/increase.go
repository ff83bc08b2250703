package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

// A pod has a cgroup of its own around those of its containers. The kubelet raises that cgroup's
// limit only while it resizes a container that runs (kubernetes/kubernetes#138760), and status shows
// the new size either way. Newer kubelets also raise it when they start a container at a new size, but not
// in a new sandbox. So the record follows each increase until it is known to have got there.

// A LimitIncrease is a higher limit that the pod's cgroup may not have. One that outlasts its resize is in
// doubt for good, or until that limit is resized again.
type LimitIncrease struct {
	// From is the limit that the pod's cgroup is known to allow for.
	From string `json:"from"`
	// ContainerID names the running container that the resize is to reach, or on a newer kubelet the sandbox:
	// see [podview.SandboxOf]. It is empty if there is none.
	ContainerID string `json:"containerID,omitempty"`
	// PodIP is the pod's address when the increase was asked. A new sandbox mostly has another.
	PodIP string `json:"podIP,omitempty"`
	// Asked is a time before the kubelet can have begun to stop the container for this increase. It is nil
	// if the increase restarts nothing, or no such time is known.
	Asked *time.Time `json:"asked,omitempty"`
}

// Increase returns the unproven increase of a limit, or nil.
func (c Entry) Increase(limit podview.Slot) *LimitIncrease { return *c.increase(limit) }

// AwaitsIncrease reports whether a limit increase is under way.
func (c Entry) AwaitsIncrease() bool {
	return c.Resize != nil && (c.CPUIncrease != nil || c.MemoryIncrease != nil)
}

func (c *Entry) increase(limit podview.Slot) **LimitIncrease {
	if limit == podview.CPULimit {
		return &c.CPUIncrease
	}
	return &c.MemoryIncrease
}

// AskIncrease goes with [Draft.AskResize], for a limit that the pod's cgroup has too.
func (d *Draft) AskIncrease(status *corev1.ContainerStatus, podIP string, limit podview.Slot, from string) {
	c := d.container(status.Name)
	switch increase := c.increase(limit); {
	case *increase == nil:
		*increase = &LimitIncrease{From: from, ContainerID: status.ContainerID, PodIP: podIP}
	case !c.Resize.Superseded:
		// This fixes one that is in doubt. One that is under way keeps its aim.
		*increase = &LimitIncrease{From: (*increase).From, ContainerID: status.ContainerID, PodIP: podIP}
	}
}

// DateIncreases notes that a container's increases are asked for with the present wait. A resize that replaces
// another gets no date, as the container may be stopping already.
func (d *Draft) DateIncreases(name string) {
	if c := d.container(name); c.Resize.Restarts && !c.Resize.Superseded {
		c.dateIncreases(d.progress.Since)
	}
}

func (c *Entry) dateIncreases(asked *time.Time) {
	for _, limit := range podview.Limits() {
		if increase := c.increase(limit); *increase != nil {
			*increase = clone(*increase)
			(*increase).Asked = asked
		}
	}
}

// AimIncrease says which running container the increase is yet to reach, or with no ID that it may have
// found none.
func (d *Draft) AimIncrease(name string, limit podview.Slot, containerID string) {
	if increase := d.container(name).increase(limit); *increase != nil {
		*increase = clone(*increase)
		(*increase).ContainerID = containerID
	}
}

// EndIncrease says that the pod's cgroup allows for the limit in the spec.
func (d *Draft) EndIncrease(name string, limit podview.Slot) {
	*d.container(name).increase(limit) = nil
}
