package kubelet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// A resize has two stages: the node allocates what the spec asks for, if it has room, and then it
// brings each container to what is allocated.

type resizeState struct {
	pending    *resizeNotice // not allocated
	judged     usage         // what the pending notice is about
	inProgress *resizeNotice // allocated, not yet in force
	due        time.Time
	faults     []string
}

// resizeNotice keeps the generation at which it was made, whatever changes later.
type resizeNotice struct {
	reason, message string
	generation      int64
}

const (
	reasonInfeasible = "Infeasible"
	reasonDeferred   = "Deferred"
)

func (p *podState) allocate(want usage) {
	p.reserved = want
	for _, c := range p.containers {
		c.allocated = c.spec.Resources
	}
}

func (k *Kubelet) allocateResize(p *podState) bool {
	r := &p.resize
	asked := slices.ContainsFunc(p.containers, func(c *containerState) bool { return !kube.SameResources(c.allocated, c.spec.Resources) })
	if !asked || !k.release.Resize {
		cleared := r.pending != nil
		r.pending = nil
		return cleared
	}
	want := podUsage(&p.seen.Spec)
	notice := &resizeNotice{generation: p.seen.Generation}
	if short := k.shortageOf(want, usage{}); short != nil {
		notice.reason = reasonInfeasible
		notice.message = fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", short.resource, short.requested, short.capacity)
	} else if short := k.shortageOf(want, k.usedByOthers(p)); short != nil {
		notice.reason, notice.message = reasonDeferred, short.String()
		p.wakeAt(k.now())
	} else {
		p.allocate(want)
		r.pending, r.inProgress, r.due = nil, notice, k.now().Add(k.opts.ResizeTime)
		return true
	}
	if r.pending != nil && r.pending.reason == notice.reason && r.judged == want {
		return false
	}
	r.pending, r.judged = notice, want
	return true
}

// A kubelet before 1.33 does not look at the memory request, which is in no cgroup.
func (c *containerState) mustRestartToResize(seesMemoryRequest bool) bool {
	now, want := c.run.resources, c.allocated
	return slices.ContainsFunc(kube.Resizable(), func(name corev1.ResourceName) bool {
		request := (name != corev1.ResourceMemory || seesMemoryRequest) && !now.Requests[name].Equal(want.Requests[name])
		return kube.RestartsToResize(c.spec, name) && (request || !now.Limits[name].Equal(want.Limits[name]))
	})
}

func (k *Kubelet) actuateResize(p *podState) bool {
	r := &p.resize
	if r.inProgress == nil {
		return false
	}
	i := slices.IndexFunc(p.containers, func(c *containerState) bool {
		return c.isRunning() && !kube.SameResources(c.run.resources, c.allocated)
	})
	switch {
	case i < 0:
		r.inProgress = nil
	case !k.isDue(p, r.due):
		return false
	case len(r.faults) > 0:
		r.inProgress = &resizeNotice{reason: "Error", message: r.faults[0], generation: r.inProgress.generation}
		r.faults, r.due = r.faults[1:], k.now().Add(k.backoff(1))
	default:
		p.containers[i].run.resources = p.containers[i].allocated
	}
	return true
}

// statusField is the form of resize progress up to 1.32.
func (r *resizeState) statusField() string {
	switch {
	case r.pending != nil:
		return r.pending.reason
	case r.inProgress != nil:
		return "InProgress"
	}
	return ""
}

// withCPUFloors shows the least share and quota that a cgroup can hold in place of smaller ones.
func withCPUFloors(resources corev1.ResourceRequirements) *corev1.ResourceRequirements {
	shown := resources.DeepCopy()
	raise := func(list corev1.ResourceList, floor int64) {
		if cpu := list.Cpu(); !cpu.IsZero() && cpu.Cmp(*resource.NewMilliQuantity(floor, resource.DecimalSI)) < 0 {
			list[corev1.ResourceCPU] = *resource.NewMilliQuantity(floor, resource.DecimalSI)
		}
	}
	raise(shown.Requests, 2)
	raise(shown.Limits, 10)
	return shown
}
