package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// A container looks healthy all through its shutdown, and through the pull that follows. So where
// status cannot tell the right container from one that is about to be replaced, it is believed only
// on a proof that the kubelet has moved on and left it running. A timer is the fallback.

// syncsToProve is how many syncs must begin with the present spec and the same container. The second
// shows that the first has ended. The third allows for a kubelet that restarted in between.
const syncsToProve = 3

// pullAllowance is what a timer adds for a pull or a pause of the kubelet, which have no bound.
const pullAllowance = time.Minute

// LongestSync is how long the kubelet may take to stop a container, start the next one and show it.
func LongestSync(pod *corev1.Pod, settlePeriod time.Duration) time.Duration {
	return settlePeriod + podview.TerminationGrace(pod) + pullAllowance
}

// leastRoom is the room in the annotations below which a doubtful status cannot be recorded.
const leastRoom = 512

// A doubt says how long a status has to last.
type doubt struct {
	// withoutProof is added to the settle period where the kubelet cannot be made to answer.
	withoutProof time.Duration
	// evenWithProof is counted from the last write.
	evenWithProof time.Duration
}

// believe reports whether a doubtful status has now looked the same for the settle period and
// extra. If not, it returns the wait.
func (o *observer) believe(c podview.Container, status *corev1.ContainerStatus, extra time.Duration) (outcome.Status, bool) {
	if o.kubeletIsBehind() {
		return o.waiting(reason.Settling, "the kubelet has not seen the latest spec"), false
	}
	return o.settling(c, o.shownSince(c, status), o.settlePeriod()+extra)
}

// shownSince returns when a status was first seen or, with no room to record that, the time of the last write.
func (o *observer) shownSince(c podview.Container, status *corev1.ContainerStatus) time.Time {
	if o.isFull() {
		return o.draft.Since()
	}
	return o.settle(c, status).Since
}

// prove is believe for a restart, with the gate's echo in place of the timer where there is one.
func (o *observer) prove(c podview.Container, status *corev1.ContainerStatus, d doubt) (Restart, outcome.Status) {
	restart, echo := Restart{Name: c.Name, Stage: InDoubt}, podview.Echo(o.pod, o.options.Gate)
	if o.options.Frozen {
		return restart, o.waiting(reason.Settling, "the kubelet shows nothing new until the infeasible resize is undone")
	}
	if echo == "" || o.entry(c).Restart.Foreign || o.kubeletIsBehind() || o.isFull() {
		waiting, believed := o.believe(c, status, d.withoutProof)
		if believed {
			restart.Stage = Believed
		} else if o.hasOpenedToProve(c) {
			restart.Stage = Opening
		}
		return restart, waiting
	}
	settling := o.settle(c, status)
	if settling.Asked == echo {
		settling = o.draft.Echoed(c.Name)
	}
	timer, outlasted := o.settling(c, o.draft.Since(), d.evenWithProof)
	switch left := syncsToProve - settling.Syncs; {
	case left <= 0 && outlasted:
		o.draft.Arrived(c.Name)
		restart.Stage = Arrived
		return restart, outcome.Status{}
	case o.hasOpenedToProve(c):
		restart.Stage = Opening
	case left <= 1 && !outlasted:
		return restart, timer
	default:
		restart.SyncsLeft = left
	}
	return restart, o.waiting(reason.Settling, "the kubelet has yet to show that it is done with container "+c.Name)
}

// hasOpenedToProve reports whether the gate is open because that was the last question to the kubelet.
func (o *observer) hasOpenedToProve(c podview.Container) bool {
	settling := o.entry(c).Settling
	return settling != nil && settling.Asked == corev1.ConditionTrue && condition.IsTrue(o.pod, o.options.Gate)
}

// startedSinceSync reports whether the container has replaced one that was shown for the present
// spec. Only a sync with that spec can have started it.
func (o *observer) startedSinceSync(c podview.Container, status *corev1.ContainerStatus) bool {
	settling := o.entry(c).Settling
	return settling != nil && settling.Syncs > 0 && settling.ContainerID != status.ContainerID
}

func (o *observer) settle(c podview.Container, status *corev1.ContainerStatus) record.Settling {
	shown := digest.Strings(status.ContainerID, c.Image, c.Amounts().Digest(), string(podview.ResizeReportOf(o.pod).State))
	return o.draft.Settle(status, shown, o.now, podview.LagOf(o.pod) == podview.CaughtUp)
}

func (o *observer) settling(c podview.Container, since time.Time, length time.Duration) (waiting outcome.Status, over bool) {
	left := since.Add(length).Sub(o.now)
	if left <= 0 {
		return outcome.Status{}, true
	}
	return outcome.Status{
		Phase: outcome.Waiting, Reason: reason.Settling, Since: since, RequeueAfter: left,
		Message: "the status of " + c.Noun() + " could be left over from before",
	}, false
}

// kubeletIsBehind stops saying so at the deadline if the kubelet is evidently alive: one that was
// downgraded leaves observedGeneration where it was.
func (o *observer) kubeletIsBehind() bool {
	return podview.LagOf(o.pod) == podview.Behind && (!o.isOverdue() || !o.kubeletIsAlive())
}

// kubeletIsAlive goes by Ready, which Kubernetes overwrites for every pod of a node that falls silent.
func (o *observer) kubeletIsAlive() bool {
	return condition.IsTrue(o.pod, corev1.PodReady) || podview.Echo(o.pod, o.options.Gate) != ""
}

func (o *observer) isOverdue() bool { return o.draft.IsOverdue(o.now) }

func (o *observer) isFull() bool { return record.Room(o.pod.Annotations) < leastRoom }

func (o *observer) settlePeriod() time.Duration {
	return cmp.Or(o.draft.SettlePeriod(), o.options.SettlePeriod)
}
