package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// This file has the two cases in which a container's CPU and its memory are resized in separate writes.

// CPUAhead returns the part of these resizes that raises CPU limits, if they also restart a container
// and lower memory. Where the kubelet finds the usage too high or unknown for the lower limit, it leaves
// the pod's cgroup as it is, CPU included, restarts the container all the same and never tries again.
func (w *Work) CPUAhead(resizes []*ContainerWork) (ahead []*ContainerWork) {
	restarts := slices.ContainsFunc(resizes, (*ContainerWork).ResizesByRestart)
	if !restarts || !w.LowersPodMemory(resizes) {
		return nil
	}
	for _, c := range resizes {
		switch {
		case !w.increasesCPU(c):
		case c.RestartsForResize && !c.restartsToLessMemory() && c.mayReadSizes():
			// Its only restart has to find every new value in place.
			return nil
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

// liveParts returns the resizes that restart nothing, in the pod's order, which the server insists on.
// A higher CPU limit is among them even beside more memory, as that costs nothing: after a lower limit
// that missed, more memory for a container can still be less for the pod's cgroup.
func (w *Work) liveParts() (parts []*ContainerWork) {
	for _, c := range w.Containers {
		if c.RestartsForResize && w.increasesCPU(c) && w.canSplit() {
			if part := c.withoutMemory(); w.keepsQoS([]*ContainerWork{part}) {
				c = part
			}
		}
		if c.ResizesLive() {
			parts = append(parts, c)
		}
	}
	return parts
}

// canSplit is false for a resize that is put off, which has to be replaced whole.
func (w *Work) canSplit() bool {
	return podview.HasPodLimit(w.pod, podview.MemoryLimit) && !w.hasPodResources() && !podview.ResizeReportOf(w.pod).IsPutOff()
}

// LowersPodMemory reports whether these resizes may lower the memory limit that the pod's cgroup takes
// from its containers, in a write that CPU can go ahead of.
func (w *Work) LowersPodMemory(resizes []*ContainerWork) bool {
	return slices.ContainsFunc(resizes, (*ContainerWork).lowersMemory) && w.canSplit()
}

// CPUFixes returns the CPU resizes that let a container start, so that it can be given more memory.
func (w *Work) CPUFixes() (resizes []*ContainerWork) {
	for _, c := range w.Containers {
		if fix := w.cpuFix(c); fix != nil && fix.Resizes() && len(w.LimitsAwaitingRun(c)) > 0 {
			resizes = append(resizes, fix)
		}
	}
	return resizes
}

// fixesCPU reports whether a lower CPU limit, sent or still to be sent, may let c start.
func (w *Work) fixesCPU(c *ContainerWork, entry record.Entry) bool {
	fix := w.cpuFix(c)
	return fix != nil && (fix.Resizes() || entry.Resize != nil || entry.Updated)
}

// cpuFix returns c's resize without its memory, if c is down for its CPU limit and the target asks
// for no higher one. For any other container it returns nil.
func (w *Work) cpuFix(c *ContainerWork) *ContainerWork {
	if !podview.ExceedsPodCPU(c.Status) || w.increasesCPU(c) {
		return nil
	}
	if fix := c.withoutMemory(); w.keepsQoS([]*ContainerWork{fix}) {
		return fix
	}
	return nil
}

func (w *Work) increasesCPU(c *ContainerWork) bool {
	return slices.Contains(w.PodLimitsIncreasedBy(c), podview.CPULimit)
}

// mayReadSizes goes by the spec, so that values which the caller lets go stale count too.
func (c *ContainerWork) mayReadSizes() bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.ResourceFieldRef != nil }) ||
		slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.SubPath+m.SubPathExpr != "" })
}

func (c *ContainerWork) restartsToLessMemory() bool {
	return c.lowersMemory() && c.RestartsToResize(corev1.ResourceMemory)
}

func (c *ContainerWork) lowersMemory() bool {
	return podview.Below(c.To[podview.MemoryLimit], c.From[podview.MemoryLimit])
}

func (c *ContainerWork) withoutMemory() *ContainerWork {
	part := &ContainerWork{Container: c.Container, Status: c.Status, From: c.From, To: c.From}
	part.To[podview.CPURequest], part.To[podview.CPULimit] = c.To[podview.CPURequest], c.To[podview.CPULimit]
	part.RestartsForResize = c.RestartsForResize && c.RestartsToResize(corev1.ResourceCPU)
	return part
}
