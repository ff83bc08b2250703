package workload_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// The checks go by the server and by what the kubelets truly run. They read no record of an update.

func gateIsOpen(pod *corev1.Pod) bool { return condition.IsTrue(pod, inplace.DefaultGate) }

// serves is false as soon as the gate closes, before Ready shows it.
func serves(pod *corev1.Pod) bool { return pod != nil && isReady(pod) && gateIsOpen(pod) }

func count(pods []*corev1.Pod, counts func(*corev1.Pod) bool) int {
	return len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !counts(pod) }))
}

// wanted names the pods that a set should have, and says how many of them may be down.
func (w *world) wanted(set client.Object) (names []string, mayBeDown int) {
	stateful, isStateful := set.(*appsv1.StatefulSet)
	for i := 0; isStateful && i < int(*stateful.Spec.Replicas); i++ {
		names = append(names, fmt.Sprint("db-", i))
	}
	for i := 0; !isStateful && i < len(w.kubelets); i++ {
		names = append(names, "db-"+w.kubelets[i].NodeName())
	}
	mayBeDown, err := strconv.Atoi(w.options.MaxUnavailable.String())
	if half := (len(names) + 1) / 2; err != nil && !isStateful {
		mayBeDown = half
	} else if err != nil {
		mayBeDown = max(1, len(names)/2)
	}
	return names, mayBeDown
}

// isHidden reports whether something else has taken the pod down, and the cache does not show that yet.
// No controller can allow for that.
func (w *world) isHidden(name string) bool {
	cached, live := named(w.view.pods, name), named(w.live(), name)
	return serves(cached) && w.hurt[string(cached.UID)] && (live == nil || live.ResourceVersion != cached.ResourceVersion)
}

// checkBudget is for a call of the roller: it takes no wanted pod out of service unless enough others serve.
func (w *world) checkBudget(before []*corev1.Pod) {
	names, mayBeDown := w.wanted(w.view.set)
	var taken, down []string
	for _, pod := range before {
		if serves(pod) && !serves(named(w.live(), pod.Name)) {
			taken = append(taken, pod.Name)
		}
	}
	for _, name := range names {
		if !serves(named(w.live(), name)) && (slices.Contains(taken, name) || !w.isHidden(name)) {
			down = append(down, name)
		}
	}
	require.False(w.t, len(taken) > 0 && w.view.set == nil, "with no set, %v were taken down", taken)
	require.False(w.t, len(taken) > 0 && len(down) > mayBeDown, "over budget: %v were taken down, and %v are", taken, down)
}

// withinGuard checks that whatever disrupt takes out of service, the PodDisruptionBudget could do without.
func (w *world) withinGuard(disrupt func()) {
	if !w.guarded {
		disrupt()
		return
	}
	before := count(w.live(), serves)
	disrupt()
	if after := count(w.live(), serves); after < before {
		require.GreaterOrEqual(w.t, after, int(w.guardStatus().DesiredHealthy), "the PodDisruptionBudget is broken: %s", describe(w.live()))
	}
}

func (w *world) checkStops() {
	for _, e := range w.takeEvents() {
		planned := e.Cause == fake.CauseSpecChange || e.Cause == fake.CauseResize
		require.False(w.t, !e.Started && planned && e.PodReady, "%s was stopped while Ready", e.Pod.Name)
	}
}

// needsReplacing reports whether the pod differs from the set in what cannot change in place.
func (w *world) needsReplacing(pod *corev1.Pod) bool {
	if set, ok := w.set.(*appsv1.StatefulSet); ok {
		claims := slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
		if pod.Spec.Subdomain != set.Spec.ServiceName || len(claims) != len(set.Spec.VolumeClaimTemplates) {
			return true
		}
	}
	return !slices.Equal(pod.Spec.Containers[0].Args, w.template.Spec.Containers[0].Args)
}

// checkDone holds a Done against the truth, if the roller was given the set as it is.
func (w *world) checkDone() {
	if w.result.Phase != inplace.Done || w.view.set.GetUID() != w.set.GetUID() || w.view.set.GetGeneration() != w.set.GetGeneration() {
		return
	}
	names, _ := w.wanted(w.set)
	for _, pod := range w.live() {
		cached := named(w.view.pods, pod.Name)
		require.True(w.t, slices.Contains(names, pod.Name) || cached == nil || cached.UID != pod.UID, "Done, with %s left over", pod.Name)
	}
	want := w.template.Spec.Containers[0]
	for _, name := range names {
		if w.isHidden(name) {
			continue
		}
		pod := named(w.live(), name)
		require.True(w.t, serves(pod), "Done, but %s does not serve", name)
		truth, _ := w.kubeletOf(pod).Container(client.ObjectKeyFromObject(pod), "db")
		require.Equal(w.t,
			[]string{want.Image, want.Resources.Requests.Cpu().String(), w.template.Labels["tier"]},
			[]string{unpinned(truth.Image), truth.Resources.Requests.Cpu().String(), pod.Labels["tier"]}, "Done, but %s differs", name)
		require.False(w.t, w.needsReplacing(pod), "Done, but %s needs replacing", name)
	}
}

// unpinned returns the image without what a restart on the same content adds to its name.
func unpinned(image string) string {
	return regexp.MustCompile(`(-restart-\d+)?@.*`).ReplaceAllString(image, "")
}

// checkLabels holds what Kubernetes would count as updated and ready against the truth.
func (w *world) checkLabels() {
	set, ok := w.set.(*appsv1.StatefulSet)
	if !ok || w.gone || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || set.Status.ObservedGeneration != set.Generation {
		return
	}
	want := w.template.Spec.Containers[0]
	for _, pod := range w.live() {
		if truth, _ := w.kubeletOf(pod).Container(client.ObjectKeyFromObject(pod), "db"); isReady(pod) && pod.Labels[appsv1.ControllerRevisionHashLabelKey] == set.Status.UpdateRevision {
			require.Equal(w.t,
				[]string{want.Image, want.Resources.Requests.Cpu().String(), w.template.Annotations["checksum/config"]},
				[]string{unpinned(truth.Image), truth.Resources.Requests.Cpu().String(), pod.Annotations["checksum/config"]}, "the label of %s runs ahead", pod.Name)
		}
	}
}

func (w *world) allServe() bool { return count(w.live(), serves) == len(w.live()) }

// checkEnding is for a set in which nothing more happens.
func (w *world) checkEnding() (ending string) {
	for _, pod := range w.live() {
		require.True(w.t, gateIsOpen(pod) || !condition.IsTrue(pod, corev1.ContainersReady), "the gate of %s is left closed", pod.Name)
	}
	if w.gone {
		return ""
	}
	if w.result.Phase != inplace.Done {
		require.Contains(w.t, []inplace.Phase{inplace.Stalled, inplace.NeedsRecreate}, w.result.Phase, "a wait has no end: %v", w.result)
		require.True(w.t, w.isTrueCause(), "this is not what holds the rollout up: %v", w.result)
	}
	return strings.TrimSuffix(string(w.result.Phase)+"/"+string(w.result.Reason), "/")
}

// isTrueCause reports whether the result names something that is so, and that the roller can do nothing about.
func (w *world) isTrueCause() bool {
	pod := named(w.live(), w.result.Pod)
	names, _ := w.wanted(w.set)
	isBad := func(spec *corev1.PodSpec) bool { _, bad := badImages()[unpinned(spec.Containers[0].Image)]; return bad }
	guardIsFull := w.guarded && w.guardStatus().DisruptionsAllowed == 0
	// The server calls it a disruption budget.
	blamesGuard := guardIsFull && strings.Contains(strings.ToLower(w.result.Message), "budget quorum")
	blamesJam := w.jammed && strings.Contains(w.result.Message, "lacks a claim")
	// A pod that has to be replaced stays if the roller may not evict, or the set's controller would make no other.
	stays := func(pod *corev1.Pod) bool { return w.needsReplacing(pod) && (!w.options.Evict || w.jammed) }
	switch w.result.Reason {
	case inplace.ReasonImagePullFailed, inplace.ReasonContainerCrashed, inplace.ReasonContainerNotReady, workload.ReasonPodUnavailable:
		return pod != nil && isBad(&pod.Spec) && (isBad(&w.template.Spec) || stays(pod) || w.needsReplacing(pod) && blamesGuard)
	case inplace.ReasonHeld:
		return blamesGuard || blamesJam
	case workload.ReasonCreating:
		return blamesJam && slices.ContainsFunc(names, func(name string) bool { return named(w.live(), name) == nil })
	case workload.ReasonScalingDown:
		return pod != nil && !slices.Contains(names, pod.Name) && slices.ContainsFunc(w.live(), func(pod *corev1.Pod) bool {
			return !isReady(pod) && (isBad(&w.template.Spec) || stays(pod))
		})
	}
	return w.result.Phase == inplace.NeedsRecreate && pod != nil && w.needsReplacing(pod) && !w.options.Evict
}
