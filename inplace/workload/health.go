package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
)

// defaultDeadline is that of [inplace.TargetOptions].
const defaultDeadline = 10 * time.Minute

// health is the status of a pod whose update is Done. That alone says little: a pod that was created
// with a bad image never had an update to fail.
func (p *pass) health(m *member, pod *corev1.Pod) inplace.Status {
	if inplace.Unavailable(pod) {
		return p.whyDown(m, pod)
	}
	since := latest(readyAt(pod), m.touched)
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
		Phase: inplace.Waiting, Reason: ReasonPodUnavailable, Message: "the pod is not ready", Since: latest(pod.CreationTimestamp.Time, m.touched),
	}
	if ready := condition.Get(pod, corev1.PodReady); ready != nil {
		status.Since, status.Message = latest(status.Since, ready.LastTransitionTime.Time), outcome.Sentence(status.Message, ready.Message)
	}
	if placed := condition.Get(pod, corev1.PodScheduled); placed != nil && placed.Status == corev1.ConditionFalse {
		status.Reason, status.Message = inplace.ReasonNotScheduled, outcome.Sentence("the pod has no node", placed.Message)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		// An init container exits as a matter of course.
		succeeded := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		if why, message := podview.WhyDown(&c); why != "" && !succeeded {
			status.Phase, status.Reason, status.Message = inplace.Stalled, inplace.Reason(why), "container "+c.Name+": "+message
			return status
		}
	}
	if status.RequeueAfter = status.Since.Add(cmp.Or(p.options.Deadline, defaultDeadline)).Sub(p.now); status.RequeueAfter <= 0 {
		status.Phase, status.RequeueAfter = inplace.Stalled, 0
	}
	return status
}

// readyAt also goes by the containers, since Ready may stay True through the restart of a pod with no gate.
func readyAt(pod *corev1.Pod) (at time.Time) {
	if ready := condition.Get(pod, corev1.PodReady); ready != nil {
		at = ready.LastTransitionTime.Time
	}
	for i := range pod.Status.ContainerStatuses {
		if running := pod.Status.ContainerStatuses[i].State.Running; running != nil {
			at = latest(at, running.StartedAt.Time)
		}
	}
	return at
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
