package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

// This file has the two cases in which a container's CPU and its memory are resized in separate writes.

// CPUAhead returns the part of these resizes that raises CPU limits, if the rest restarts a container
// and lowers memory. Where the kubelet finds the usage too high or unknown for the lower limit, it leaves
// the pod's cgroup as it is, CPU included, restarts the container all the same and never tries again.
func (w *Work) CPUAhead(resizes []*Container) (ahead []*Container) {
	// A resize that is put off has to be replaced whole.
	if !w.RestartsToLessMemory(resizes) || podview.ResizeReportOf(w.pod).IsPutOff() {
		return nil
	}
	for _, c := range resizes {
		switch {
		case !w.raisesCPU(c):
		case c.lowersMemory():
			ahead = append(ahead, c.withoutMemory())
		default:
			ahead = append(ahead, c)
		}
	}
	if !w.keepsQoS(ahead) {
		return nil
	}
	return ahead
}

// RestartsToLessMemory reports whether these resizes restart a container and may lower the memory
// limit of the pod's cgroup.
func (w *Work) RestartsToLessMemory(resizes []*Container) bool {
	return slices.ContainsFunc(resizes, (*Container).lowersMemory) && slices.ContainsFunc(resizes, (*Container).ResizesByRestart) &&
		podview.HasPodLimit(w.pod, podview.MemoryLimit) && !w.hasPodResources()
}

// CPUMends returns the CPU resizes that let a container start, so that it can be given more memory.
func (w *Work) CPUMends() (resizes []*Container) {
	for _, c := range w.Containers {
		if mend := w.cpuMend(c); mend != nil && mend.Resizes() && len(w.RaisedLimits(c)) > 0 {
			resizes = append(resizes, mend)
		}
	}
	return resizes
}

// cpuMend returns c's resize without its memory, if c is down for a CPU limit that the target does not
// have. Once that part is sent it changes nothing. For any other container it returns nil.
func (w *Work) cpuMend(c *Container) *Container {
	if !podview.ExceedsPodCPU(c.Status) || w.raisesCPU(c) {
		return nil
	}
	if mend := c.withoutMemory(); w.keepsQoS([]*Container{mend}) {
		return mend
	}
	return nil
}

func (w *Work) raisesCPU(c *Container) bool {
	return slices.Contains(w.RaisedLimits(c), podview.CPULimit)
}

func (c *Container) lowersMemory() bool {
	return podview.Below(c.To[podview.MemoryLimit], c.From[podview.MemoryLimit])
}

func (c *Container) withoutMemory() *Container {
	part := &Container{Container: c.Container, Status: c.Status, From: c.From, To: c.From}
	part.To[podview.CPURequest], part.To[podview.CPULimit] = c.To[podview.CPURequest], c.To[podview.CPULimit]
	part.RestartsForResize = c.RestartsForResize && c.RestartsToResize(corev1.ResourceCPU)
	return part
}
