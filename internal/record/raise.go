package record

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

// A pod has a cgroup of its own around those of its containers. The kubelet raises that cgroup's
// limit only while it resizes a container that runs (kubernetes/kubernetes#138760), and status shows
// the new size either way. Newer kubelets also raise it when they start a container at a new size, but not
// in a new sandbox. So the record follows each raise until it is known to have got there.

// A Raise is a higher limit that the pod's cgroup may not have. One that outlasts its resize is in
// doubt for good, or until that limit is resized again.
type Raise struct {
	// From is the limit that the pod's cgroup is known to allow for.
	From string `json:"from"`
	// ContainerID names the running container that the resize is to reach, or on a newer kubelet the sandbox:
	// see [podview.SandboxOf]. It is empty if there is none.
	ContainerID string `json:"containerID,omitempty"`
	// PodIP is the pod's address when the raise was asked. A new sandbox mostly has another.
	PodIP string `json:"podIP,omitempty"`
	// Asked is a time before the kubelet can have begun to stop the container for this raise. It is nil
	// if the raise restarts nothing, or no such time is known.
	Asked *time.Time `json:"asked,omitempty"`
}

// Raise returns the unproven raise of a limit, or nil.
func (c Container) Raise(limit podview.Slot) *Raise { return *c.raise(limit) }

// AwaitsRaise reports whether a raise is under way.
func (c Container) AwaitsRaise() bool {
	return c.Resize != nil && (c.CPURaise != nil || c.MemoryRaise != nil)
}

func (c *Container) raise(limit podview.Slot) **Raise {
	if limit == podview.CPULimit {
		return &c.CPURaise
	}
	return &c.MemoryRaise
}

// AskRaise goes with [Draft.AskResize], for a limit that the pod's cgroup has too.
func (d *Draft) AskRaise(status *corev1.ContainerStatus, podIP string, limit podview.Slot, from string) {
	c := d.container(status.Name)
	switch raise := c.raise(limit); {
	case *raise == nil:
		*raise = &Raise{From: from, ContainerID: status.ContainerID, PodIP: podIP}
	case !c.Resize.Superseded:
		// This mends one that is in doubt. One that is under way keeps its aim.
		*raise = &Raise{From: (*raise).From, ContainerID: status.ContainerID, PodIP: podIP}
	}
}

// DateRaises notes that a container's raises are asked for with the present wait. A resize that replaces
// another gets no date, as the container may be stopping already.
func (d *Draft) DateRaises(name string) {
	if c := d.container(name); c.Resize.Restarts && !c.Resize.Superseded {
		c.dateRaises(d.progress.Since)
	}
}

func (c *Container) dateRaises(asked *time.Time) {
	for _, limit := range podview.Limits() {
		if raise := c.raise(limit); *raise != nil {
			*raise = clone(*raise)
			(*raise).Asked = asked
		}
	}
}

// AimRaise says which running container the raise is yet to reach, or with no ID that it may have
// found none.
func (d *Draft) AimRaise(name string, limit podview.Slot, containerID string) {
	if raise := d.container(name).raise(limit); *raise != nil {
		*raise = clone(*raise)
		(*raise).ContainerID = containerID
	}
}

// EndRaise says that the pod's cgroup allows for the limit in the spec.
func (d *Draft) EndRaise(name string, limit podview.Slot) { *d.container(name).raise(limit) = nil }
