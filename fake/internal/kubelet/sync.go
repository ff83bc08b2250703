package kubelet

import (
	"slices"
)

// podSync is one pass of the kubelet over one version of a pod. It works out the status and the
// work to do from the containers as they are at its start. Until that work is done the kubelet
// takes up no newer version, and has no newer status to publish than what readiness probes tell.
type podSync struct {
	status *podStatus
	runs   []*containerRun // those that status describes, in the order of the pod's containers
	tasks  []task
}

// task is a piece of a sync's work, for one container or, with none, for the pod.
type task struct {
	do        func(*Kubelet, *podState, *containerState) progress
	container *containerState
}

type progress int

const (
	blocked  progress = iota // nothing to do until the clock moves
	advanced                 // one change made, more to come
	finished
)

// beginSync starts a sync if none is under way. One that finds no work is over at once.
func (k *Kubelet) beginSync(p *podState) {
	if p.sync != nil || !p.admitted || p.ending != nil || k.reasonToEnd(p) != nil {
		return
	}
	p.synced = p.seen
	tasks := k.plan(p)
	if len(tasks) == 0 {
		return
	}
	p.sync = &podSync{status: k.currentStatus(p), tasks: tasks}
	for _, c := range p.containers {
		p.sync.runs = append(p.sync.runs, c.run)
		c.exitAtSync = c.lastExit()
	}
}

// advanceSync makes one change, and reports whether there was one to make.
func (k *Kubelet) advanceSync(p *podState) bool {
	k.beginSync(p)
	sync := p.sync
	if sync == nil {
		return false
	}
	next := sync.tasks[0]
	result := next.do(k, p, next.container)
	if result == finished {
		sync.tasks = sync.tasks[1:]
	}
	if p.sync == sync && len(sync.tasks) == 0 {
		p.sync = nil
	}
	if p.sync == nil && p.queued != nil {
		p.takeUp(p.queued)
	}
	return result != blocked
}

// plan lists a sync's work: stop containers, one after another; resize; pull and start.
func (k *Kubelet) plan(p *podState) []task {
	if k.judgeResize(p).isNews {
		return []task{{do: (*Kubelet).allocateResize}}
	}
	if p.sandboxDead {
		return planNewSandbox(p)
	}
	var tasks []task
	var replaced []*containerState
	restartsToResize := false
	for _, c := range p.containers {
		if cause := k.reasonToReplace(p, c); cause != "" {
			tasks = append(tasks, task{stopFor(cause), c})
			replaced = append(replaced, c)
			restartsToResize = restartsToResize || cause == CauseResize
		}
	}
	starts := k.planStarts(p, replaced)
	if k.release.RaisesForStarts() {
		restartsToResize = restartsToResize || slices.ContainsFunc(starts, func(t task) bool { return t.container.startsAtNewSize() })
	}
	// From 1.34 the kubelet goes by the usage before the stop. If that is too high it leaves the pod's
	// cgroup alone, CPU included, and starts the containers all the same.
	if restartsToResize && (k.release.Minor < 34 || !p.podShrinksTooFar()) {
		tasks = append(tasks, task{do: (*Kubelet).resizePodCgroup})
	}
	return slices.Concat(tasks, k.planResize(p, replaced), starts)
}

// reasonToReplace returns "" for a container that may stay. A new image hides a resize that is
// seen in the same sync, so on older kubelets the pod's cgroup does not follow that resize.
func (k *Kubelet) reasonToReplace(p *podState, c *containerState) string {
	followsImage := !c.sidecar || k.release.Minor >= 32
	switch {
	case !c.isRunning(), c.isPlainInit():
		return ""
	case c.run.imageName != c.spec.Image && followsImage:
		return CauseSpecChange
	case c.mustRestartToResize(k.release.Minor >= 33) && !k.isDerailed(p):
		return CauseResize
	}
	return ""
}

// planStarts goes no further than the first init container that others must wait for.
func (k *Kubelet) planStarts(p *podState, replaced []*containerState) []task {
	initializing := !p.isInitialized() || slices.ContainsFunc(p.containers, func(c *containerState) bool { return c.rerun })
	var tasks []task
	held := false
	for _, c := range p.containers {
		if slices.Contains(replaced, c) || (!held && c.wantsStart(p) && k.isAttemptDue(p, c)) {
			tasks = append(tasks, task{(*Kubelet).tryStart, c})
		}
		held = held || (initializing && c.holdsUpInit())
	}
	return tasks
}

// planNewSandbox stops all containers at the same time.
func planNewSandbox(p *podState) []task {
	var signals, stops []task
	for _, c := range p.containers {
		if c.rerun = c.init || c.isRunning() || c.wantsStart(p); c.isRunning() {
			signals, stops = append(signals, task{signalLostSandbox, c}), append(stops, task{stopFor(CauseCrash), c})
		}
	}
	return append(append(signals, stops...), task{do: (*Kubelet).replaceSandbox})
}

func signalLostSandbox(k *Kubelet, p *podState, c *containerState) progress {
	if c.isRunning() {
		k.signal(p, c, CauseCrash)
	}
	return finished
}

func (k *Kubelet) replaceSandbox(p *podState, _ *containerState) progress {
	k.serial++
	p.sandboxDead, p.address = false, podAddress(k.serial)
	p.sync.tasks = append(p.sync.tasks, k.planStarts(p, nil)...)
	return finished
}
