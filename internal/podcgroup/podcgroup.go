// Package podcgroup follows the higher limits that a kubelet may lose: see [record.LimitIncrease]. No acknowledgement
// reveals that, so this package alone goes by exit codes and addresses.
package podcgroup

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Follow keeps track of which container a raised limit is yet to reach.
func Follow(pod *corev1.Pod, d *record.Draft, c podview.Container, now time.Time) {
	for _, limit := range podview.Limits() {
		entry := d.Container(c.Name)
		increase := entry.Increase(limit)
		if increase == nil {
			continue
		}
		switch status, wanted := podview.StatusOf(pod, c.Name), c.Amounts().Only(limit); {
		case !podview.Below(increase.From, wanted[limit]):
			d.EndIncrease(c.Name, limit)
		case entry.Resize == nil, increase.ContainerID != "" && increase.ContainerID == podview.SandboxOf(pod):
		case entry.Restart != nil && !entry.Restart.ChangesImage() && wasStoppedFor(increase, pod, c, status):
			d.EndIncrease(c.Name, limit)
		case !podview.IsRunning(status), podview.IsSandbox(increase.ContainerID):
			d.AimIncrease(c.Name, limit, "")
		case !wanted.ShownIn(status) && !entry.Restart.ChangesImage():
			// It runs with another limit, so the kubelet has yet to resize it.
			d.AimIncrease(c.Name, limit, status.ContainerID)
		case increase.Asked != nil && increase.ContainerID != status.ContainerID && podview.WasKilledWithin(pod, status, now.Sub(*increase.Asked)):
			// The kubelet may have found it dead, though no status has shown that.
			d.AimIncrease(c.Name, limit, "")
		}
	}
}

// wasStoppedFor reports whether the kubelet has stopped the container to resize it, and only holds back
// the next start, as it does for a size that the container has had before.
func wasStoppedFor(increase *record.LimitIncrease, pod *corev1.Pod, c podview.Container, status *corev1.ContainerStatus) bool {
	exit := status.LastTerminationState.Terminated
	heldBack := podview.WaitingReason(status) == podview.CrashLoop && exit != nil && exit.ContainerID == increase.ContainerID
	return heldBack && podview.WasStoppedForSpec(pod, c, status, increase.PodIP)
}

// Judge is for a resize that has ended. A limit increase has reached the pod's cgroup if the kubelet
// resized the container that it was aimed at, or stopped that container to do so, or if the sandbox
// that it was aimed at is still there.
func Judge(pod *corev1.Pod, d *record.Draft, name string) {
	entry, status := d.Container(name), podview.StatusOf(pod, name)
	last := ptr.Deref(status.LastTerminationState.Terminated, corev1.ContainerStateTerminated{})
	restartedForIt := entry.Restart != nil && !entry.Restart.ChangesImage() && !podview.WasFoundDead(pod, status)
	for _, limit := range podview.Limits() {
		switch increase := entry.Increase(limit); {
		case increase == nil || increase.ContainerID == "":
		case increase.ContainerID == status.ContainerID, increase.ContainerID == podview.SandboxOf(pod),
			increase.ContainerID == last.ContainerID && restartedForIt && increase.PodIP == pod.Status.PodIP:
			d.EndIncrease(name, limit)
		default:
			d.AimIncrease(name, limit, "")
		}
	}
}

// Doubt returns the stall for a limit increase that has outlasted its resize, if there is one.
func Doubt(r *record.Record, name string) api.Status {
	for _, limit := range podview.Limits() {
		if entry := r.Container(name); entry.Resize == nil && entry.Increase(limit) != nil {
			return api.Status{
				Phase: outcome.Stalled, Reason: reason.LimitInDoubt, Since: r.Since(),
				Message: "container " + name + " went down just as its " + string(limit.Resource()) +
					" limit was raised, so the pod's cgroup may still hold it to " + entry.Increase(limit).From,
			}
		}
	}
	return api.Status{}
}
