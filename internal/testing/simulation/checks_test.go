package simulation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func (w *world) checkEvent(e fake.Event) {
	if e.Started || e.Cause != fake.CauseSpecChange && e.Cause != fake.CauseResize {
		return
	}
	if w.restarts++; w.gated && e.PodReady {
		w.failf("check 1: %s was stopped while the pod was Ready", e.Container)
	}
	if !w.named[e.Container] {
		w.failf("check 4: %s restarted, and no plan named it", e.Container)
	}
}

// checkCall is for a call that has ended, and that began when the server had the version before.
func (w *world) checkCall(c *call, before *corev1.Pod) {
	if c.result.Pod.UID != c.pod.UID {
		w.failf("check 4: a reconcile of one pod went on to its replacement")
	}
	w.checkWait(c)
	if !c.raced {
		w.checkBudgetHeld(before)
	}
	if c.err == nil && c.result.Phase == inplace.Done {
		w.checkDone(c.result.Pod, c.revision, c.owner)
	}
	if c.err == nil && !w.shared {
		w.checkViewsAgree(c)
	}
}

// checkViewsAgree holds the calls that need no updater against a result. They do not know of another
// owner's target, so a shared pod is left out.
func (w *world) checkViewsAgree(c *call) {
	pod, now := c.result.Pod, w.leader.Now()
	progress, err := inplace.Progress(pod, now)
	w.must(err)
	stage, err := inplace.StageOf(pod, w.target(c.revision, c.owner), now)
	w.must(err)
	switch {
	case c.result.Phase == inplace.Done && (progress.Phase != inplace.Done || stage != inplace.Finished):
		w.failf("check 8: done, but the progress is %s and the stage %s", progress, stage)
	case progress.Phase == inplace.Done && (stage == inplace.UnderWay || inplace.NeedsReconcile(pod)):
		w.failf("check 8: the progress is done, but the stage is %s, or the pod needs a reconcile", stage)
	}
}

// checkDone holds a version of the pod that was called done against the kubelet's own truth.
func (w *world) checkDone(pod *corev1.Pod, v revision, o owner) {
	if pod.Labels[o.revisionLabel()] != v.partOf(o).String() {
		w.failf("check 2: done with the labels %v", pod.Labels)
	}
	if o == workload && (pod.Labels["label"] != v.label || pod.Annotations["annotation"] != v.annotation || toleratedFor(pod) != v.tolerates) {
		w.failf("check 2: done with labels %v, annotation %q and a toleration for %ds", pod.Labels, pod.Annotations["annotation"], toleratedFor(pod))
	}
	if w.gated && !condition.IsTrue(pod, inplace.DefaultGate) {
		w.failf("check 2: done with the gate closed")
	}
	current := w.read().ResourceVersion == pod.ResourceVersion
	if current && o == workload && !w.isDown(w.reader) {
		w.history.env = envHistory{}
	}
	if current && o == workload {
		w.history.raise = raiseHistory{}
	}
	if o == workload {
		w.checkSizesDone(pod, v, current)
	}
	for _, name := range w.containersOf(o) {
		if current && len(w.calls) == 0 {
			delete(w.named, name)
		}
		w.checkContainerDone(pod, v, name, current)
	}
}

func (w *world) checkContainerDone(pod *corev1.Pod, v revision, name string, current bool) {
	spec, image, resources := specOf(pod, name), imageOf(v.tag(name)), v.resources(w.setup, name)
	if !w.spells(spec.Image, image) || !sameResources(spec.Resources, resources) {
		w.failf("check 2: done, but the spec of %s has %s and %s", name, spec.Image, &spec.Resources)
	}
	var runs []fake.Container
	if status := statusOf(pod, name); status.State.Running != nil {
		runs = append(runs, w.started[status.ContainerID])
	}
	switch now := w.truth(name); {
	case !current || now.PodUID != pod.UID:
	case w.stoppedByPlan(now):
		// A stop for a lost sandbox is a crash, of which the status tells nothing at first.
		w.failf("check 2: done, but an update has stopped %s, which is still stopping (%t) or down", name, now.Running)
	case w.isStarting(name):
		w.failf("check 2: done, but %s has not passed its startup probe", name)
	case now.Running:
		runs = append(runs, now)
		if name != "proxy" && slices.Contains(w.history.outdated, now.ID) {
			w.failf("check 2: done, but %s started before the settings changed", name)
		}
		if !sameResources(now.Resources, resources) {
			w.failf("check 2: done, but %s has %s", name, &now.Resources)
		}
		if isAbove(resources.Limits, now.LimitsInForce) {
			w.failf("check 2: done, but the pod's cgroup holds %s to %s CPUs and %s", name, now.LimitsInForce.Cpu(), now.LimitsInForce.Memory())
		}
	}
	for _, run := range runs {
		if run.Image != spec.Image || !w.hasStoodFor(v.tag(name), run.Content) {
			w.failf("check 2: done, but %s runs %s, whose content is %q", name, run.Image, run.Content)
		}
		if name == w.reader && w.staleEnv != inplace.StaleEnvIgnore && !maps.Equal(w.readBy(run), v.env(w.setup)) {
			w.failf("check 2: done, but %s has the env %v", name, w.readBy(run))
		}
	}
}

// checkAtRest takes each owner's last call, after which nothing more is going to happen.
func (w *world) checkAtRest(calls []*call) {
	pod := w.read()
	if w.history.touched && (pod.Labels["theirs"] != "1" || pod.Annotations["theirs"] != "1" || !condition.IsTrue(pod, "Theirs")) {
		w.failf("check 4: another controller's label, annotation or condition is gone")
	}
	if w.inject && specOf(pod, "injected").Image != w.admitted(repository+"v3") {
		w.failf("check 4: the injected container changed")
	}
	if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeNotReady }) {
		w.failf("check 4: the toleration that admission added is gone")
	}
	w.checkNoPullRemains(pod)
	if slices.ContainsFunc(calls, func(c *call) bool { return c.result.Phase != inplace.Done }) {
		w.checkPullStaysFailed(calls)
		w.checkStillServes()
		return
	}
	w.checkCostsNothing(pod)
	if w.anyDown() || w.inject && w.isDown("injected") {
		w.pass(6 * time.Minute)
		w.finishWork()
		pod = w.read()
	}
	for _, o := range w.owners() {
		w.checkDone(pod, w.last(), o)
	}
	if !condition.IsTrue(pod, corev1.PodReady) || inplace.Unavailable(pod) {
		w.failf("check 3: done, but the pod does not become available")
	}
}

func (w *world) checkCostsNothing(pod *corev1.Pod) {
	for _, o := range w.owners() {
		w.collect()
		before := w.requests
		_, err := w.updater.Reconcile(w.ctx, pod, w.target(w.last(), o))
		if w.collect(); err != nil || w.requests > before {
			w.failf("check 5: a settled pod caused %d requests and the error %v", w.requests-before, err)
		}
	}
}

// checkPullStaysFailed watches a mistyped tag for three minutes, in which the kubelet also calls it a crash loop.
func (w *world) checkPullStaysFailed(calls []*call) {
	mistyped := func(name string) bool {
		return w.last().tag(name) == "bad" && specOf(w.read(), name).Image == w.admitted(imageOf("bad"))
	}
	if slices.ContainsFunc(w.containers(), func(name string) bool { return w.isDown(name) && !mistyped(name) }) {
		return
	}
	for _, c := range calls {
		// Where more is to be written, that has its own news to report.
		if c.result.Reason != inplace.ReasonImagePullFailed || c.result.Plan.Verdict != inplace.UpToDate || !slices.ContainsFunc(w.containersOf(c.owner), mistyped) {
			continue
		}
		for _, d := range []time.Duration{11 * time.Second, 11 * time.Second, 38 * time.Second, 2 * time.Minute} {
			w.pass(d)
			again := w.reconcile(c.owner)
			if again.result.Phase == inplace.NeedsRecreate && w.excused(again) {
				return
			}
			if now := again.result; now.Phase != inplace.Stalled || now.Reason != inplace.ReasonImagePullFailed {
				w.failf("check 3: a mistyped tag is now %s", now.Status)
			}
		}
	}
}

// checkStillServes is for a pod that cannot reach its target. Unless a container is down, or the kubelet
// may restart one at any moment, that must not keep its gate closed.
func (w *world) checkStillServes() {
	for round := 0; w.gated && !w.anyDown() && !w.statusIsFrozen() && !w.restartIsDeferred() && w.err == nil &&
		!condition.IsTrue(w.read(), inplace.DefaultGate); round++ {
		if round == 5 {
			w.failf("check 3: every container runs, but the gate stays closed")
			return
		}
		w.pass(2 * time.Minute)
		// An answer of the kubelet brings on a reconcile, and so the next question.
		for range 2 {
			w.reconcileAll()
			w.finishWork()
		}
	}
}

// restartIsDeferred reports whether a has a resize that restarts it as soon as the node has room.
func (w *world) restartIsDeferred() bool {
	spec, running := specOf(w.read(), "a").Resources, w.truth("a").Resources
	differs := func(name corev1.ResourceName) bool {
		return !spec.Requests[name].Equal(running.Requests[name]) || !spec.Limits[name].Equal(running.Limits[name])
	}
	restarts := w.cpuRestarts && differs(corev1.ResourceCPU) || w.memoryRestarts && differs(corev1.ResourceMemory)
	return restarts && w.crowded && spec.Requests.Cpu().String() == deferredCPU
}
