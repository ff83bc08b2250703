package simulation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

// finish stops the faults and returns how the workload's update ends. A server that refuses part
// of the pod goes on with that at first: the result has to say so, and to recover afterwards.
func (w *world) finish() string {
	w.logf("the faults stop")
	w.finishing = true
	if w.peerIsDown() {
		w.must(w.setPeerReady(corev1.ConditionTrue))
	}
	w.correctClock()
	if w.pulls.releaseBroken && w.refusal.answer == accepts {
		w.checkServesUnreleased()
	}
	w.pulls.releaseBroken = false
	if w.refusal.answer != accepts && w.refusal.part != anything {
		w.converge()
		w.logf("the server accepts all")
	}
	w.refusal = refusal{}
	status := w.converge()
	return strings.TrimSpace(string(status.Phase) + " " + string(status.Reason))
}

// patience is how many rounds an update may take, and how many more it may spend on a slow node.
const patience = 60

// converge reconciles as controllers would until each is done or excused.
func (w *world) converge() inplace.Status {
	for rounds, slow := 0, 0; rounds-slow < patience && slow < patience; rounds++ {
		if w.settle(); w.err != nil {
			return inplace.Status{}
		}
		pod := w.read()
		calls := w.reconcileAll()
		w.settle()
		open := slices.IndexFunc(calls, func(c *call) bool { return c.result.Phase != inplace.Done && !w.excused(c) })
		switch wait := soonest(calls); {
		case w.read().ResourceVersion != pod.ResourceVersion:
		case w.isBusy():
			// Controllers come back when they asked to, in the middle of a stop, a pull or a pause.
			slow++
			w.pass(min(w.untilWake(), max(cmp.Or(wait, slowPull), 4*time.Second)))
		case w.pulls.any && wait == time.Second && w.slowPulls:
			w.pass(slowPull / 2)
		case w.pulls.any && wait == time.Second:
			// A stall of one container can hide that the pull for another is still being polled.
			w.pass(time.Second)
		case open < 0:
			w.checkAtRest(calls)
			return calls[0].result.Status
		case w.anyDown():
			w.pass(max(wait, time.Minute))
		case wait > 0:
			w.pass(wait)
		default:
			w.failf("check 3: stuck at %s", calls[open].result.Status)
		}
	}
	w.failf("check 3: the update does not end")
	return inplace.Status{}
}

// soonest returns when the first of the calls asks to be repeated, or zero if none does.
func soonest(calls []*call) (wait time.Duration) {
	for _, c := range calls {
		if after := c.result.RequeueAfter; after > 0 && (wait == 0 || after < wait) {
			wait = after
		}
	}
	return wait
}

// excused reports whether the pod truly cannot reach the last target, for the reason given.
func (w *world) excused(c *call) bool {
	switch c.result.Phase {
	case inplace.Waiting:
		// A resize of a pod that has no node leaves the kubelet nothing to do, and so has no deadline.
		return c.result.Reason == inplace.ReasonNotScheduled && c.result.RequeueAfter == 0 && w.mustStall(c)
	case inplace.Stalled:
		return w.mustStall(c) || w.statusIsFrozen() && (c.owner == mesh || c.result.Reason == inplace.ReasonDraining)
	case inplace.NeedsRecreate:
		return w.needsNewPod(c)
	case inplace.Ended:
		return c.result.Reason == inplace.ReasonPodFailed && w.history.outgrewNode && c.pod.Status.Reason == "OutOfcpu"
	}
	return false
}

func (w *world) mustStall(c *call) bool {
	v, own := c.revision, w.containersOf(c.owner)
	cpu := specOf(c.pod, "a").Resources.Requests.Cpu().String()
	switch c.result.Reason {
	case inplace.ReasonImagePullFailed:
		pullsAhead := w.prePull && c.owner == workload
		return slices.ContainsFunc(own, func(name string) bool { return v.tag(name) == "bad" && (pullsAhead || w.isDown(name)) })
	case inplace.ReasonContainerCrashed:
		return slices.ContainsFunc(own, func(name string) bool { return w.cannotRun(v, name) && w.isDown(name) })
	case inplace.ReasonLimitInDoubt:
		return c.owner == workload && !w.isDown("a") && w.limitInDoubt(v)
	case inplace.ReasonResizing:
		return c.owner == workload && w.cannotShrink(c.pod)
	case inplace.ReasonResizeDeferred:
		return c.owner == workload && w.crowded && v.cpu[0] == deferredCPU && cpu == deferredCPU
	case inplace.ReasonNotScheduled:
		return c.pod.Spec.NodeName == "" && w.tooBig(cpu) && (cpu == v.cpu[0] || c.owner == mesh)
	case inplace.ReasonStaleEnv:
		return c.owner == workload && (w.staleEnv == inplace.StaleEnvRecreate && w.envInDoubt() || w.settingsLackDigest(c.pod))
	case inplace.ReasonOtherOwner:
		return c.owner == mesh && w.restartIsDeferred() ||
			slices.ContainsFunc(w.containers(), func(name string) bool { return w.isDown(name) && !slices.Contains(own, name) })
	}
	return c.refused && c.result.Reason == w.refusal.answer.stall()
}

func (w *world) needsNewPod(c *call) bool {
	v, a := c.revision, specOf(c.pod, "a").Resources
	if c.result.Reason == inplace.ReasonRefusedInPlace {
		return slices.Contains(w.history.refusedInPlace, w.target(v, c.owner))
	}
	if c.owner != workload {
		return false
	}
	switch c.result.Reason {
	case inplace.ReasonResizeInfeasible:
		return v.cpu[0] == infeasibleCPU
	case inplace.ReasonImmutableField:
		return w.wholeIsFixed(v)
	case inplace.ReasonResizeUnsupported:
		return w.cannotResize(c.pod, v)
	case inplace.ReasonDownAtOldSize:
		return w.crashLoops(c.pod, v) && (w.needsRaise(v) || w.limitInDoubt(v))
	case inplace.ReasonNoDigest:
		forEnv := w.staleEnv == inplace.StaleEnvRestart && w.envWouldBeStale(c.pod)
		return v.restart != 0 && hasForeignDigest(c.pod, "b") || forEnv && hasForeignDigest(c.pod, w.reader) || w.settingsLackDigest(c.pod)
	case inplace.ReasonTolerationRemoved:
		return v.tolerates == 0 && toleratedFor(c.pod) != 0
	case inplace.ReasonMemoryLimitLowered:
		want := v.resources(w.setup, "a")
		return w.version == "1.33" && !w.memoryRestarts && want.Limits.Memory().Cmp(*a.Limits.Memory()) < 0
	case inplace.ReasonStaleEnv:
		return w.staleEnv == inplace.StaleEnvRecreate && w.envWouldBeStale(c.pod)
	}
	return false
}
