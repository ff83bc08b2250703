package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/target"
)

// health is the status of a pod whose update is Done. That alone says little: a pod that was created
// with a bad image never had an update to fail.
func (p *pass) health(m *member, pod *corev1.Pod) inplace.Status {
	if inplace.Unavailable(pod) {
		return p.whyDown(m, pod)
	}
	since := latest(podview.ReadyAt(pod), m.touched)
	if left := since.Add(p.minReady).Sub(p.now); p.minReady > 0 && left > 0 {
		return inplace.Status{
			Phase: inplace.Waiting, Reason: ReasonMinReady, Message: fmt.Sprintf("the pod has to stay ready for %v", p.minReady),
			Since: since, RequeueAfter: left,
		}
	}
	return inplace.Status{Phase: inplace.Done}
}

// whyDown is Stalled if the kubelet tells of a failure, or the pod has been unready past the deadline.
func (p *pass) whyDown(m *member, pod *corev1.Pod) inplace.Status {
	status := inplace.Status{
		Phase: inplace.Waiting, Reason: ReasonPodUnavailable, Message: "the pod is not ready", Since: latest(downSince(pod), m.touched),
	}
	if ready := condition.Get(pod, corev1.PodReady); ready != nil {
		status.Message = outcome.Sentence(status.Message, ready.Message)
	}
	if placed := condition.Get(pod, corev1.PodScheduled); placed != nil && placed.Status == corev1.ConditionFalse {
		status.Reason, status.Message = inplace.ReasonNotScheduled, outcome.Sentence("the pod has no node", placed.Message)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// An init container exits as a matter of course.
		succeeded := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		if why, message := podview.WhyDown(&c); why != "" && !succeeded {
			status.Phase, status.Reason, status.Message = inplace.Stalled, why, "container "+c.Name+": "+message
			return status
		}
	}
	if status.RequeueAfter = status.Since.Add(p.deadline()).Sub(p.now); status.RequeueAfter <= 0 {
		status.Phase, status.RequeueAfter = inplace.Stalled, 0
	}
	return status
}

// isFailing reports whether the pod is down, and is not about to come up.
func (p *pass) isFailing(m *member) bool {
	return !m.up && p.whyDown(m, m.pod).Phase == inplace.Stalled
}

// terminating is the status of a pod that is being deleted. Its deadline counts from the end of its grace period.
func (p *pass) terminating(pod *corev1.Pod) inplace.Status {
	due := pod.DeletionTimestamp.Time
	status := inplace.Status{
		Phase: inplace.Ended, Reason: inplace.ReasonPodTerminating, Message: "the pod is being deleted",
		Since: due.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second),
	}
	if status.RequeueAfter = due.Add(p.deadline()).Sub(p.now); status.RequeueAfter <= 0 {
		status.Phase, status.RequeueAfter = inplace.Stalled, 0
		status.Message = "the pod is still there, long after its grace period; its node is down, or a finalizer keeps it"
	}
	return status
}

// blamesTarget reports whether a pod is stalled, and the target may be why. It is not if the pod was
// down before it got the target, or is unready although its containers are ready, as on a dead node.
func (p *pass) blamesTarget(m *member) bool {
	switch pod := m.pod; {
	case m.status.Phase != inplace.Stalled, pod != nil && pod.DeletionTimestamp != nil:
		return false
	case pod == nil, m.pause != nil, condition.IsTrue(pod, corev1.PodReady):
		return true
	default:
		return !m.downBefore && !downSince(pod).Before(p.began) && !condition.IsTrue(pod, corev1.ContainersReady)
	}
}

// downSince is for a pod that is not Ready.
func downSince(pod *corev1.Pod) time.Time {
	return latest(pod.CreationTimestamp.Time, ptr.Deref(condition.Get(pod, corev1.PodReady), corev1.PodCondition{}).LastTransitionTime.Time)
}

func (s *spec) deadline() time.Duration { return cmp.Or(s.options.Deadline, target.DefaultDeadline) }

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
