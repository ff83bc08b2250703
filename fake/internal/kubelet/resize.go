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
	p.reserved, p.allocatedRequests, p.podLevel.allocated = want, p.seen.requests(), p.seen.newer.Resources
	for _, c := range p.containers {
		c.allocated, c.cgroup = c.spec.Resources, p.podLevel.cgroupOf(c.spec.Resources)
	}
}

// resizeVerdict is the node's answer to what the spec asks for.
type resizeVerdict struct {
	want    usage
	fits    bool
	pending *resizeNotice // why it does not fit; nil too if nothing is asked
	isNews  bool          // it differs from the answer last given
}

func (k *Kubelet) judgeResize(p *podState) resizeVerdict {
	r := &p.resize
	asked := !kube.SameResources(p.podLevel.allocated, p.seen.newer.Resources) ||
		slices.ContainsFunc(p.containers, func(c *containerState) bool { return !kube.SameResources(c.allocated, c.spec.Resources) })
	if !asked || !k.release.Resize {
		return resizeVerdict{isNews: r.pending != nil}
	}
	want := p.seen.usage()
	notice := &resizeNotice{generation: p.seen.Generation}
	if short := k.shortageOf(want, usage{}); short != nil {
		notice.reason = reasonInfeasible
		notice.message = fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", short.resource, short.requested, short.capacity)
	} else if short := k.shortageOf(want, k.usedByOthers(p)); short != nil {
		notice.reason, notice.message = reasonDeferred, short.String()
		p.wakeAt(k.now())
	} else {
		return resizeVerdict{want: want, fits: true, isNews: true}
	}
	known := r.pending != nil && r.pending.reason == notice.reason && r.judged == want
	return resizeVerdict{want: want, pending: notice, isNews: !known}
}

// allocateResize records the verdict and plans the sync again, still for the same version of the pod.
func (k *Kubelet) allocateResize(p *podState, _ *containerState) progress {
	r, verdict := &p.resize, k.judgeResize(p)
	wasDerailed := k.isDerailed(p) && verdict.pending == nil
	r.pending, r.judged = verdict.pending, verdict.want
	if verdict.fits {
		p.allocate(verdict.want)
	}
	if verdict.fits || wasDerailed {
		r.inProgress, r.due = nil, k.now().Add(k.opts.ResizeTime)
		if p.awaitsResize() {
			r.inProgress = &resizeNotice{generation: p.seen.Generation}
		}
	}
	p.sync = nil
	k.beginSync(p)
	return finished
}

// isDerailed reports whether a kubelet up to 1.31 has met an infeasible resize. Until the spec is
// fixed it keeps publishing the status that it had, and starts containers at the impossible size.
func (k *Kubelet) isDerailed(p *podState) bool {
	return k.release.ResizesThroughPod() && p.ending == nil && p.resize.pending != nil && p.resize.pending.reason == reasonInfeasible
}

func (k *Kubelet) resourcesToStart(p *podState, c *containerState) corev1.ResourceRequirements {
	if k.isDerailed(p) {
		return c.spec.Resources
	}
	return c.allocated
}

// A kubelet before 1.33 does not look at the memory request, which is in no cgroup.
func (c *containerState) mustRestartToResize(seesMemoryRequest bool) bool {
	now, want := c.run.cgroup, c.cgroup
	return slices.ContainsFunc(kube.Resizable(), func(name corev1.ResourceName) bool {
		request := (name != corev1.ResourceMemory || seesMemoryRequest) && !now.Requests[name].Equal(want.Requests[name])
		return kube.RestartsToResize(c.spec, name) && (request || !now.Limits[name].Equal(want.Limits[name]))
	})
}

func (c *containerState) awaitsResize() bool {
	return c.isRunning() && (!kube.SameResources(c.run.resources, c.allocated) || !kube.SameResources(c.run.cgroup, c.cgroup))
}

func (c *containerState) startsAtNewSize() bool {
	if c.run == nil {
		return !kube.SameResources(c.admitted, c.allocated)
	}
	return !kube.SameResources(c.run.resources, c.allocated)
}

func (p *podState) awaitsResize() bool {
	return p.podLevel.awaitsResize() || slices.ContainsFunc(p.containers, (*containerState).awaitsResize)
}

// planResize passes over containers that are down or being replaced: they start at the new size.
func (k *Kubelet) planResize(p *podState, replaced []*containerState) []task {
	staysUp := func(c *containerState) bool { return c.awaitsResize() && !slices.Contains(replaced, c) }
	switch {
	case p.resize.inProgress == nil:
		return nil
	case !p.awaitsResize():
		return []task{{do: (*Kubelet).finishResize}}
	case (p.podLevel.awaitsResize() || slices.ContainsFunc(p.containers, staysUp)) && k.isDue(p, p.resize.due):
		return []task{{do: (*Kubelet).actuateResize}}
	}
	return nil
}

func (*Kubelet) finishResize(p *podState, _ *containerState) progress {
	p.resize.inProgress = nil
	return finished
}

// actuateResize resizes the running containers, and the pod's cgroup for each resource that changes.
func (k *Kubelet) actuateResize(p *podState, _ *containerState) progress {
	r, problem := &p.resize, k.shrinkProblem(p)
	if injected := len(r.faults) > 0; injected || problem != "" {
		if injected {
			problem, r.faults = r.faults[0], r.faults[1:]
		}
		r.inProgress = &resizeNotice{reason: "Error", message: problem, generation: r.inProgress.generation}
		r.due = k.now().Add(k.opts.Backoff)
		return finished
	}
	follow := func(from, to corev1.ResourceRequirements) {
		for _, name := range kube.Resizable() {
			if changes(name, from, to) {
				p.cgroup[name] = p.podLimit(name)
			}
		}
	}
	follow(p.podLevel.inForce, p.podLevel.allocated)
	p.podLevel.inForce = p.podLevel.allocated
	for _, c := range p.containers {
		if c.awaitsResize() {
			follow(c.run.resources, c.allocated)
			c.run.resources, c.run.cgroup = c.allocated, c.cgroup
		}
	}
	return finished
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
