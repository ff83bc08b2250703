package observe

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// followRaises keeps track of which container a raised limit is yet to reach. See [record.Raise].
func (o *observer) followRaises(c podview.Container, status *corev1.ContainerStatus) {
	for _, limit := range podview.Limits() {
		raise := o.entry(c).Raise(limit)
		if raise == nil {
			continue
		}
		wanted := c.Amounts().Only(limit)
		switch {
		case !podview.Below(raise.From, wanted[limit]):
			o.draft.EndRaise(c.Name, limit)
		case o.entry(c).Resize == nil, raise.ContainerID != "" && raise.ContainerID == podview.SandboxOf(o.pod):
		case podview.IsSandbox(raise.ContainerID):
			o.draft.AimRaise(c.Name, limit, "")
		case o.wasStoppedFor(raise, c, status):
			o.draft.EndRaise(c.Name, limit)
		case !podview.IsRunning(status):
			o.draft.AimRaise(c.Name, limit, "")
		case !wanted.ShownIn(status) && !o.entry(c).Restart.ChangesImage():
			// It runs with another limit, so the kubelet has yet to resize it.
			o.draft.AimRaise(c.Name, limit, status.ContainerID)
		case raise.Asked != nil && raise.ContainerID != status.ContainerID && podview.WasKilledWithin(o.pod, status, o.now.Sub(*raise.Asked)):
			// The kubelet may have found it dead, though no status has shown that.
			o.draft.AimRaise(c.Name, limit, "")
		}
	}
}

// wasStoppedFor reports whether the kubelet has stopped the container to resize it, and only holds back
// the next start, as it does for a size that the container has had before.
func (o *observer) wasStoppedFor(raise *record.Raise, c podview.Container, status *corev1.ContainerStatus) bool {
	restart, exit := o.entry(c).Restart, status.LastTerminationState.Terminated
	heldBack := podview.WaitingReason(status) == podview.CrashLoop && exit != nil && exit.ContainerID == raise.ContainerID
	return restart != nil && !restart.ChangesImage() && heldBack && podview.WasStoppedForSpec(o.pod, c, status, raise.PodIP)
}

// judgeRaises is for a resize that has ended. A raise has reached the pod's cgroup if the kubelet
// resized the container that it was aimed at, or stopped that container to do so, or if the sandbox
// that it was aimed at is still there.
func (o *observer) judgeRaises(c podview.Container, status *corev1.ContainerStatus) {
	last := ptr.Deref(status.LastTerminationState.Terminated, corev1.ContainerStateTerminated{})
	restartedForIt := o.entry(c).Restart != nil && !o.entry(c).Restart.ChangesImage() && !podview.WasFoundDead(o.pod, status)
	for _, limit := range podview.Limits() {
		switch raise := o.entry(c).Raise(limit); {
		case raise == nil || raise.ContainerID == "":
		case raise.ContainerID == status.ContainerID, raise.ContainerID == podview.SandboxOf(o.pod),
			raise.ContainerID == last.ContainerID && restartedForIt && raise.PodIP == o.pod.Status.PodIP:
			o.draft.EndRaise(c.Name, limit)
		default:
			o.draft.AimRaise(c.Name, limit, "")
		}
	}
}

// noteLimitsInDoubt finds the raises that have outlasted their resize.
func (o *observer) noteLimitsInDoubt(c podview.Container) {
	for _, limit := range podview.Limits() {
		if entry := o.entry(c); entry.Resize == nil && entry.Raise(limit) != nil {
			o.facts.LimitDoubt = o.facts.LimitDoubt.Or(outcome.Status{
				Phase: outcome.Stalled, Reason: reason.LimitInDoubt, Since: o.draft.Since(),
				Message: "container " + c.Name + " went down just as its " + string(limit.Resource()) +
					" limit was raised, so the pod's cgroup may still hold it to " + entry.Raise(limit).From,
			})
		}
	}
}
