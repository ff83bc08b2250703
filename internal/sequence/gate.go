package sequence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// closeGate picks the status that the kubelet's next echo can be told by. An agent restarts
// containers only under False.
func (c *chooser) closeGate(status outcome.Status) Action {
	action := c.action(CloseGate, status)
	action.GateStatus = corev1.ConditionFalse
	falseIsAmbiguous := c.echo() == corev1.ConditionFalse || c.echo() == corev1.ConditionTrue && c.unseenDrain() == podview.CalledOff
	if falseIsAmbiguous && !c.options.HasAgent() {
		action.GateStatus = corev1.ConditionUnknown
	}
	return action
}

func (c *chooser) echo() corev1.ConditionStatus { return podview.Echo(c.Pod, c.options.Gate) }

func (c *chooser) hasGate() bool { return podview.HasGate(c.Pod, c.options.Gate) }

func (c *chooser) gateIsClosed() bool { return podview.IsClosed(c.Pod, c.options.Gate) }

// gateIsClosedFor reports whether the gate is closed as batch needs it.
func (c *chooser) gateIsClosedFor(batch []*plan.Container) bool {
	byAgent := slices.ContainsFunc(batch, func(work *plan.Container) bool { return work.ByAgent })
	return c.gateIsClosed() && (!byAgent || podview.GateStatus(c.Pod, c.options.Gate) == corev1.ConditionFalse)
}

// echoLags reports whether the kubelet is known not to have taken up the gate's last change.
func (c *chooser) echoLags() bool {
	return c.echo() != "" && c.echo() != podview.GateStatus(c.Pod, c.options.Gate)
}

// openReason tells the next drain which closed status the kubelet has yet to answer, if any.
func (c *chooser) openReason() string {
	switch {
	case !c.gateIsClosed():
		return ""
	case c.cutsUnsureDrainShort(), c.echoLags() && podview.GateStatus(c.Pod, c.options.Gate) == corev1.ConditionUnknown:
		return podview.CalledOffUnknown
	case c.echoLags():
		return podview.CalledOff
	}
	return ""
}

// cutsUnsureDrainShort reports whether a drain ends before it has waited out the answers to earlier
// ones, which may have been of either status.
func (c *chooser) cutsUnsureDrainShort() bool {
	drain := c.Record.Drain()
	return drain != nil && drain.Unsure && (c.echoLags() || drain.Until != nil && c.Now.Before(*drain.Until))
}

// unseenDrain returns the reason of a gate that opened before the kubelet showed that it had closed. The
// next Ready=False may then be the late answer to that, with a Ready=True still to follow.
func (c *chooser) unseenDrain() string {
	gate := condition.Get(c.Pod, c.options.Gate)
	if gate == nil || gate.Status != corev1.ConditionTrue || gate.Reason != podview.CalledOff && gate.Reason != podview.CalledOffUnknown {
		return ""
	}
	return gate.Reason
}

// mayTurnReadyUnseen reports whether the pod could turn Ready before the kubelet sees the open gate
// close, and will give no sure echo that says when it has.
func (c *chooser) mayTurnReadyUnseen() bool {
	closing := c.closeGate(outcome.Status{}).GateStatus
	toldApart := c.echo() == corev1.ConditionTrue && closing == corev1.ConditionUnknown
	noEcho := c.echo() == "" || c.echo() == closing || c.unseenDrain() != "" && !toldApart
	return noEcho && condition.IsTrue(c.Pod, c.options.Gate) && c.Pod.Status.Phase == corev1.PodRunning
}

// isUnreadyByChance reports whether a container has failed just as the gate closed. Ready=False is then
// no answer to the gate, and the pod may turn Ready again when that container is back.
func (c *chooser) isUnreadyByChance() bool {
	containers := condition.Get(c.Pod, corev1.ContainersReady)
	failed := c.Pod.Status.Phase == corev1.PodRunning && containers != nil && containers.Status == corev1.ConditionFalse
	// A drain that has led to a restart was answered before that.
	return failed && c.hasGate() && c.gateIsClosed() && c.echo() == "" && !c.draft.Drain().Unsure && c.draft.Drain().Until == nil && !c.isRestarting()
}

// timeForFirstEcho returns how much longer an unsure drain waits for the containers that are coming up.
// Once they are ready, a stalled kubelet would make the pod Ready, and one that works would echo the gate.
func (c *chooser) timeForFirstEcho() time.Duration {
	drain := c.draft.Drain()
	// A drain that has led to a write, which starts the record's clock again, or to a pause has had its wait.
	waited := !c.draft.Since().Before(*drain.Until) || c.Record.Pauses().WaitsAt(record.BeforeRestart)
	if !drain.Unsure || c.echo() != "" || waited {
		return 0
	}
	return min(podview.WarmUpLeft(c.Pod, c.Now), drain.Until.Add(podview.WarmUp).Sub(c.Now))
}

// gracePeriod returns how long the pod has to be unready before batch restarts.
func (c *chooser) gracePeriod(batch []*plan.Container) time.Duration {
	var wait time.Duration
	// A container that is down has no clients to wait for.
	if slices.ContainsFunc(batch, func(work *plan.Container) bool { return podview.IsRunning(work.Status) }) {
		wait = c.options.GracePeriod
	}
	// But it may have just been started again, unless its image is missing.
	if c.draft.Drain().Unsure && slices.ContainsFunc(batch, func(work *plan.Container) bool { return !podview.CannotPull(work.Status) }) {
		wait = max(wait, c.options.SettlePeriod)
	}
	if c.Work.StaleMounts && !c.options.HasAgent() {
		wait = max(wait, mountRefresh)
	}
	return wait
}

// mountRefresh is the time that a kubelet gets to rewrite the files of the downward API, once it has
// shown a sync. It does that in two loops of 100 ms each, and no status tells of it.
const mountRefresh = time.Second

// refreshesMountsFirst is false with an agent, which would restart a container as soon as its values change.
func (c *chooser) refreshesMountsFirst() bool {
	return !c.options.HasAgent() && slices.ContainsFunc(c.Work.Readers, plan.Reader.MountsChangedMetadata)
}

// restarts returns those that we asked for and that are under way.
func (c *chooser) restarts() (restarts []observe.Restart) {
	for name, entry := range c.draft.Containers() {
		if entry.Restart != nil && !entry.Restart.Foreign && !c.isParked(name, entry) {
			restarts = append(restarts, c.Facts.RestartOf(name))
		}
	}
	return restarts
}

func (c *chooser) isRestarting() bool { return len(c.restarts()) > 0 }

// isParked reports whether a container's restart waits behind a resize that the kubelet is not
// getting on with, or for an agent that has not come by the deadline. The pod may serve meanwhile.
func (c *chooser) isParked(name string, entry record.Container) bool {
	behindResize := c.Facts.Parked && entry.Resize != nil && !entry.Restart.ChangesImage()
	noAgent := entry.Restart.Agent && c.Facts.RestartOf(name).Stage == observe.Pending && c.draft.IsOverdue(c.Now)
	return (behindResize || noAgent) && podview.IsRunning(podview.StatusOf(c.Pod, name))
}

// mayOpen reports whether the gate can be open although these restarts are unfinished: each container
// is the right one, or will be by the time that the kubelet takes up the open gate.
func (c *chooser) mayOpen(restarts []observe.Restart) bool {
	if len(restarts) == 0 {
		return true
	}
	if moreToRestart := len(c.Plan.Restarts) > 0; !c.hasGate() || moreToRestart && c.gateIsClosed() {
		return false
	}
	return !slices.ContainsFunc(restarts, func(r observe.Restart) bool {
		lastQuestion := r.SyncsLeft == 1 && c.gateIsClosed() && !c.echoLags()
		return r.Starting || r.Stage != observe.Arrived && r.Stage != observe.Opening && !lastQuestion
	})
}

// wantsEcho reports whether a change of the closed gate would help to settle a doubt. One question
// is asked at a time, or an answer could be that to an earlier one.
func (c *chooser) wantsEcho(restarts []observe.Restart) bool {
	doubtful := slices.ContainsFunc(restarts, func(r observe.Restart) bool { return r.SyncsLeft > 0 })
	pending := slices.ContainsFunc(restarts, func(r observe.Restart) bool { return r.Stage == observe.Pending })
	return doubtful && !pending && c.gateIsClosed() && !c.echoLags()
}

// askEcho notes the question for each container that is in doubt.
func (c *chooser) askEcho(restarts []observe.Restart, gate corev1.ConditionStatus) {
	for _, r := range restarts {
		if r.SyncsLeft > 0 {
			c.draft.AskEcho(podview.StatusOf(c.Pod, r.Name), gate)
		}
	}
}

// nudgeGate moves the closed gate between False and Unknown, neither of which lets the pod be Ready.
func (c *chooser) nudgeGate(restarts []observe.Restart, status outcome.Status) Action {
	other := corev1.ConditionFalse
	if c.echo() == corev1.ConditionFalse {
		other = corev1.ConditionUnknown
	}
	c.askEcho(restarts, other)
	action := c.action(CloseGate, status)
	action.GateStatus = other
	return action
}
