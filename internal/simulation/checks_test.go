package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func (w *world) checkEvent(e fake.Event) {
	if e.Started || e.Cause != fake.CauseSpecChange && e.Cause != fake.CauseResize {
		return
	}
	if w.gated && e.PodReady {
		w.failf("check 1: %s was stopped while the pod was Ready", e.Container)
	}
	if !w.named[e.Container] {
		w.failf("check 4: %s restarted, and no plan named it", e.Container)
	}
}

// checkDone holds a version of the pod that was called done against the kubelet's own truth.
func (w *world) checkDone(pod *corev1.Pod, v revision) {
	if pod.Labels["label"] != v.label || pod.Annotations["annotation"] != v.annotation || pod.Labels["revision"] != v.hash() {
		w.failf("check 2: done with labels %v and annotation %q", pod.Labels, pod.Annotations["annotation"])
	}
	if w.gated && !condition.IsTrue(pod, inplace.DefaultGate) {
		w.failf("check 2: done with the gate closed")
	}
	current := w.read().ResourceVersion == pod.ResourceVersion
	if current && w.reconciling == 0 {
		clear(w.named)
	}
	for i, name := range w.containers() {
		specs, statuses := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
		spec := specs[slices.IndexFunc(specs, func(c corev1.Container) bool { return c.Name == name })]
		want, content := w.admitted(repository+v.tags[i]), images()[repository+v.tags[i]].Content
		if spec.Image != want && !strings.Contains(spec.Image, "@") || i < 2 && spec.Resources.Requests.Cpu().String() != v.cpu[i] {
			w.failf("check 2: done, but the spec of %s has %s and %v", name, spec.Image, spec.Resources.Requests.Cpu())
		}
		var runs []fake.Container
		for _, status := range statuses {
			if status.Name == name && status.State.Running != nil {
				runs = append(runs, w.started[status.ContainerID])
			}
		}
		if now, _ := w.cluster.Kubelet().Container(key(podName), name); current && now.Running && now.PodUID == pod.UID {
			runs = append(runs, now)
			if now.Stopping || i < 2 && now.Resources.Requests.Cpu().String() != v.cpu[i] {
				w.failf("check 2: done, but %s is stopping (%t) or has CPU %v", name, now.Stopping, now.Resources.Requests.Cpu())
			}
		}
		for _, run := range runs {
			if run.Image != spec.Image || run.Content != content {
				w.failf("check 2: done, but %s runs %s, whose content is %q", name, run.Image, run.Content)
			}
			if name == w.reader && w.staleEnv != inplace.StaleEnvIgnore && !maps.Equal(run.Env, v.env(w.setup)) {
				w.failf("check 2: done, but %s has the env %v", name, run.Env)
			}
		}
	}
}

// converge stops the faults, reconciles as a controller would, and returns how that ends.
func (w *world) converge() string {
	w.logf("the faults stop")
	for range 60 {
		w.settle()
		pod := w.read()
		result, err := w.reconcile(pod, w.last(), false)
		if w.must(err); w.err != nil {
			return "early"
		}
		w.settle()
		switch {
		case w.read().ResourceVersion != pod.ResourceVersion:
		case w.pulling && result.RequeueAfter == time.Second:
			// A stall of one container can hide that the pull for another is still being polled.
			w.pass(time.Second)
		case result.Phase == inplace.Done || w.excused(result):
			w.checkAtRest(pod, result)
			return strings.TrimSpace(string(result.Phase) + " " + string(result.Reason))
		case w.backingOff():
			w.pass(time.Minute)
		case result.RequeueAfter > 0:
			w.pass(result.RequeueAfter)
		default:
			w.failf("check 3: stuck at %s", result.Status)
		}
	}
	w.failf("check 3: the update does not end")
	return "early"
}

// backingOff reports whether the kubelet will restart a container when its time comes.
func (w *world) backingOff() bool {
	for _, name := range w.containers() {
		if c, _ := w.cluster.Kubelet().Container(key(podName), name); !c.Running {
			return true
		}
	}
	return false
}

// excused reports whether the last target is one that the pod cannot reach, for the reason given.
func (w *world) excused(result inplace.Result) bool {
	v := w.last()
	switch result.Reason {
	case inplace.ReasonImagePullFailed:
		return result.Phase == inplace.Stalled && slices.Contains(v.tags[:], "bad")
	case inplace.ReasonContainerCrashed:
		return result.Phase == inplace.Stalled && slices.Contains(v.tags[:], "crash")
	case inplace.ReasonResizeDeferred:
		return result.Phase == inplace.Stalled && w.crowded && v.cpu[0] == deferredCPU
	case inplace.ReasonResizeInfeasible:
		return result.Phase == inplace.NeedsRecreate && v.cpu[0] == infeasibleCPU
	case inplace.ReasonNotScheduled, inplace.ReasonPodFailed:
		// The pod was made too big for the node before the node had taken it.
		return slices.ContainsFunc(w.revisions, func(v revision) bool { return v.cpu[0] == infeasibleCPU || v.cpu[0] == deferredCPU })
	case inplace.ReasonStaleEnv:
		return result.Phase != inplace.Waiting && w.staleEnv == inplace.StaleEnvRecreate && (w.readsLabel || w.readsCPU)
	}
	return false
}

func (w *world) checkAtRest(pod *corev1.Pod, result inplace.Result) {
	if w.touched && (pod.Labels["theirs"] != "1" || pod.Annotations["theirs"] != "1" || !condition.IsTrue(pod, "Theirs")) {
		w.failf("check 4: another controller's label, annotation or condition is gone")
	}
	if w.inject && pod.Spec.Containers[0].Image != w.admitted(repository+"v3") {
		w.failf("check 4: the injected container changed")
	}
	if w.pulling && !w.mayLeak {
		w.checkNoPullRemains(pod)
	}
	if result.Phase != inplace.Done {
		w.checkStillServes()
		return
	}
	target, err := w.last().target(w.setup)
	w.must(err)
	w.cluster.TakeRequests()
	_, err = w.updater.Reconcile(w.ctx, pod, target)
	if requests := w.cluster.TakeRequests(); err != nil || len(requests) > 0 {
		w.failf("check 5: a settled pod caused %d requests and the error %v", len(requests), err)
	}
	if w.backingOff() {
		w.pass(6 * time.Minute)
		pod = w.read()
	}
	if w.checkDone(pod, w.last()); !condition.IsTrue(pod, corev1.PodReady) || inplace.Unavailable(pod) {
		w.failf("check 3: done, but the pod does not become available")
	}
}

// checkStillServes is for a pod that cannot reach its target. Unless a container is down, that
// must not keep its gate closed.
func (w *world) checkStillServes() {
	for range 5 {
		if !w.gated || w.backingOff() || w.err != nil || condition.IsTrue(w.read(), inplace.DefaultGate) {
			return
		}
		w.pass(2 * time.Minute)
		_, err := w.reconcile(w.read(), w.last(), false)
		w.must(err)
		w.settle()
	}
	w.failf("check 3: every container runs, but the gate stays closed")
}

// checkNoPullRemains passes over the pods that a cluster's garbage collector would remove.
func (w *world) checkNoPullRemains(pod *corev1.Pod) {
	all, err := w.pods.List(w.ctx, metav1.ListOptions{})
	w.must(err)
	for _, other := range all.Items {
		if slices.ContainsFunc(other.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == pod.UID }) {
			w.failf("check 3: the pulling pod %s is left behind", other.Name)
		}
	}
}
