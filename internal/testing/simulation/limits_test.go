package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

// raiseHistory tells whether anyone who sees only the API can know that the pod's cgroup got the
// higher limits of container a. It begins anew whenever the pod is done.
type raiseHistory struct {
	// from has the limits ahead of each raise that was written while the status showed a running.
	from []corev1.ResourceList
	// crashed says that a has crashed since the status that the first of them went by.
	crashed bool
}

// podHasLimits is false with an injected container, which has none.
func (s setup) podHasLimits() bool { return s.capped && !s.inject }

// isAbove reports whether any of the limits is higher than its counterpart.
func isAbove(limits, than corev1.ResourceList) bool {
	for name, other := range than {
		if other.Cmp(limits[name]) < 0 {
			return true
		}
	}
	return false
}

func (w *world) noteRaise(pod, old *corev1.Pod) {
	now, was, shown := specOf(pod, "a").Resources, specOf(old, "a").Resources, statusOf(old, "a")
	if !w.podHasLimits() || sameResources(now, was) || shown.State.Running == nil || shown.Resources == nil {
		return
	}
	// The status differs from the spec behind a resize that the node has no room for.
	for _, from := range []corev1.ResourceList{was.Limits, shown.Resources.Limits} {
		if h := &w.history.raise; isAbove(now.Limits, from) {
			h.crashed = h.crashed && len(h.from) > 0 || w.stopped[shown.ContainerID] == fake.CauseCrash
			h.from = append(h.from, from.DeepCopy())
		}
	}
}

func (w *world) noteCrash(e fake.Event) {
	if e.Container == "a" && !e.Started && e.Cause == fake.CauseCrash {
		w.history.raise.crashed = true
	}
}

// limitInDoubt reports whether a went down around a raise on which the target depends.
func (w *world) limitInDoubt(v revision) bool {
	h, want := w.history.raise, v.resources(w.setup, "a").Limits
	return h.crashed && slices.ContainsFunc(h.from, func(from corev1.ResourceList) bool { return isAbove(want, from) })
}

// needsRaise reports whether the target has a higher limit than a was given, and the pod's cgroup would have to follow.
func (w *world) needsRaise(v revision) bool {
	return w.podHasLimits() && isAbove(v.resources(w.setup, "a").Limits, w.truth("a").Resources.Limits)
}

// crashLoops reports whether a has the target's image, and cannot run with it at its present size.
func (w *world) crashLoops(pod *corev1.Pod, v revision) bool {
	a := w.truth("a")
	if a.Running || a.Image != specOf(pod, "a").Image || !w.hasStoodFor(v.tag("a"), a.Content) {
		return false
	}
	// The runtime cannot give a container more CPU than its pod has.
	return a.Content == "crash" || starves(a.Content, a.LimitsInForce) || a.Resources.Limits.Cpu().Cmp(*a.LimitsInForce.Cpu()) > 0
}

// cannotRun reports whether a container crashes as the target has it. One that waits for a raise calls for a new pod instead.
func (w *world) cannotRun(v revision, name string) bool {
	if name == "a" && w.needsRaise(v) && w.crashLoops(w.read(), v) {
		return false
	}
	return v.tag(name) == "crash" || starves(v.tag(name), v.resources(w.setup, name).Limits)
}

// cannotShrink reports whether a uses more memory than its spec allows, so that the kubelet keeps the old limit.
func (w *world) cannotShrink(pod *corev1.Pod) bool {
	a, limits := w.truth("a"), specOf(pod, "a").Resources.Limits
	return a.Running && starves(a.Content, limits) && limits.Memory().Equal(w.last().resources(w.setup, "a").Limits[corev1.ResourceMemory])
}

func starves(content string, limits corev1.ResourceList) bool {
	return content == "hungry" && !limits.Memory().IsZero() && limits.Memory().Value() < hunger
}
