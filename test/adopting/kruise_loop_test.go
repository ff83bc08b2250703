package adopting_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const lifecycleLabel = "lifecycle.apps.kruise.io/state"

// A kruiseLoop is what sets one of Kruise's controllers apart, with the edits of docs/kruise.md.
type kruiseLoop struct {
	maxUnavailable int
	graceSeconds   int32
	// hasLifecycle says that a label marks a pod from its update until that is complete.
	hasLifecycle bool
	isAvailable  func(*corev1.Pod) bool
	// choose returns the pods to update now.
	choose func(*kruiseSet, []*corev1.Pod) []*corev1.Pod
}

func isNormalAndReady(pod *corev1.Pod) bool {
	return pod.Labels[lifecycleLabel] != "Updating" && rig.IsReady(pod)
}

// cloneSetLoop takes pods that are not Ready first.
func cloneSetLoop(maxUnavailable int) kruiseLoop {
	return kruiseLoop{
		maxUnavailable: maxUnavailable, graceSeconds: 1, hasLifecycle: true, isAvailable: isNormalAndReady,
		choose: func(s *kruiseSet, pods []*corev1.Pod) []*corev1.Pod {
			var unready, ready []int
			for i, pod := range pods {
				if rig.IsReady(pod) {
					ready = append(ready, i)
				} else {
					unready = append(unready, i)
				}
			}
			return s.inOrder(pods, UpdatingFirst(pods, append(unready, ready...)))
		},
	}
}

// statefulSetLoop goes down the ordinals. Under OrderedReady it does nothing while a pod is unavailable.
func statefulSetLoop(ordered bool) kruiseLoop {
	return kruiseLoop{
		maxUnavailable: 1, hasLifecycle: true, isAvailable: isNormalAndReady,
		choose: func(s *kruiseSet, pods []*corev1.Pod) []*corev1.Pod {
			letsOthersPass := func(pod *corev1.Pod) bool { return s.isAvailable(pod) || kruise.Updating(pod) && rig.IsReady(pod) }
			if ordered && s.count(letsOthersPass) < len(pods) {
				return nil
			}
			return s.inOrder(pods, UpdatingFirst(pods, []int{2, 1, 0}))
		},
	}
}

// inOrder stops at the first pod for which the budget has no room, as a CloneSet and a StatefulSet do.
func (s *kruiseSet) inOrder(pods []*corev1.Pod, indexes []int) (chosen []*corev1.Pod) {
	down := len(pods) - s.count(s.isAvailable)
	for _, i := range slices.DeleteFunc(indexes, func(i int) bool { return s.hasLabel(pods[i]) }) {
		if s.isAvailable(pods[i]) {
			if down++; down > s.maxUnavailable {
				break
			}
		}
		chosen = append(chosen, pods[i])
	}
	return chosen
}

// daemonSetLoop has no lifecycle label and no order, and takes every old pod that is unavailable.
func daemonSetLoop() kruiseLoop {
	return kruiseLoop{
		maxUnavailable: 1,
		isAvailable:    func(pod *corev1.Pod) bool { return rig.IsReady(pod) && !kruise.Updating(pod) },
		choose: func(s *kruiseSet, _ []*corev1.Pod) (chosen []*corev1.Pod) {
			var candidates []*corev1.Pod
			room := s.maxUnavailable
			for _, pod := range s.cache {
				switch available := s.isAvailable(pod); {
				case !available && s.hasLabel(pod):
					room--
				case !available:
					room--
					chosen = append(chosen, pod)
				case !s.hasLabel(pod):
					candidates = append(candidates, pod)
				}
			}
			return append(chosen, candidates[:max(0, min(room, len(candidates)))]...)
		},
	}
}
