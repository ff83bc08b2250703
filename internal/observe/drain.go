package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
)

// observeDrain is the drain rule: the grace period starts when the close of the gate is acknowledged. Ready=False
// alone is not enough, as a kubelet that has yet to see the close may be about to make the pod Ready.
func (o *observer) observeDrain() {
	if o.draft.Drain() == nil || !podview.HasGate(o.pod, o.options.Gate) || !podview.IsClosed(o.pod, o.options.Gate) {
		return
	}
	if o.kubelet.EchoLags() {
		o.facts.Draining = o.draining()
	}
	containers := condition.Get(o.pod, corev1.ContainersReady)
	byEcho := o.draft.Question().IsEcho()
	if byEcho && containers != nil && containers.Status == corev1.ConditionFalse {
		// The echo has gone with a container. The drain starts over, as the gate's last change may be unseen.
		o.draft.BeginDrain()
		o.draft.BeginWait(o.now, o.draft.Deadline().Sub(o.draft.Since()), 0)
		byEcho = false
	}
	switch left := o.closedAt().Add(o.settlePeriod()).Sub(o.now); {
	case o.draft.Drain().Until != nil:
	case o.answered, o.pod.Spec.NodeName == "":
		o.draft.BeginGrace(o.now.Add(o.options.GracePeriod))
	case o.kubelet.EchoLags():
	case o.expectsAnswer:
		o.facts.Draining, o.facts.InDoubt, o.facts.Asks = o.draining(), true, true
	case left > 0 && !byEcho:
		o.facts.Draining, o.facts.InDoubt = outcome.Worst(o.draining(), api.Status{RequeueAfter: left}), true
	default:
		// The time is up, or a pod whose containers are ready has turned unready in words that we do not know.
		o.facts.InDoubt = true
		if byEcho {
			o.draft.Ask("")
		}
		o.draft.BeginGrace(o.now.Add(o.options.GracePeriod))
	}
}

// closedAt is when the drain's timer starts. A gate can close again in mid-wait, if the new container crashes.
// A time that is far ahead comes from a wrong clock.
func (o *observer) closedAt() time.Time {
	moved := condition.Get(o.pod, o.options.Gate).LastTransitionTime.Time
	if moved.After(o.draft.Since()) && moved.Sub(o.now) < o.settlePeriod() {
		return moved
	}
	return o.draft.Since()
}

func (o *observer) draining() api.Status {
	return o.waiting(reason.Draining, "the gate is closed, and the kubelet has yet to show that it has seen that")
}
