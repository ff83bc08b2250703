package sequence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

func (c *chooser) hasGate() bool { return podview.HasGate(c.Pod, c.options.Gate) }

func (c *chooser) gateIsClosed() bool { return podview.IsClosed(c.Pod, c.options.Gate) }

// mustClose reports whether the gate is open or, for an agent, which restarts containers only under False, Unknown.
func (c *chooser) mustClose(batch []*plan.ContainerWork) bool {
	forAgent := slices.ContainsFunc(batch, func(work *plan.ContainerWork) bool { return work.ByAgent })
	for _, entry := range c.draft.Containers() {
		forAgent = forAgent || entry.Restart.IsBy(record.Agent)
	}
	unknown := podview.GateStatus(c.Pod, c.options.Gate) == corev1.ConditionUnknown
	return c.hasGate() && (!c.gateIsClosed() || forAgent && unknown && c.Facts.Draining.Phase == "")
}

func (c *chooser) closeGate(status api.Status) Action {
	closed, question := ack.Close(c.Pod, c.options.Gate)
	c.draft.BeginDrain()
	c.draft.Ask(question)
	action := c.action(CloseGate, status)
	action.GateStatus = closed
	return action
}

// askOrWait puts a question to the kubelet if its answer would end a wait, and one can be put.
func (c *chooser) askOrWait(status api.Status) Action {
	question := c.Facts.Question
	if question == "" || !c.asks {
		return c.saveOrWait(status)
	}
	if c.draft.Ask(question); question.Generation() > 0 {
		return c.action(Ask, status)
	}
	// Neither False nor Unknown lets the pod be Ready.
	action := c.action(CloseGate, status)
	action.GateStatus = corev1.ConditionStatus(question)
	return action
}

// awaitTurn returns the wait for the last restarting write to a container of batch to be acknowledged.
func (c *chooser) awaitTurn(batch []*plan.ContainerWork) (waiting api.Status) {
	for _, work := range batch {
		if work.Restarts() && !c.hasResizeToSend() {
			reads := c.Record.Container(work.Name).Env != nil || slices.ContainsFunc(c.Work.Readers, func(r plan.Reader) bool { return r.Name == work.Name })
			waiting = outcome.Worst(waiting, c.Facts.AwaitTurn(work.Container, work.Status, reads))
			c.inDoubt = c.inDoubt || !c.Facts.IsAcked(work.Container, work.Status)
		}
	}
	c.asks = c.asks || waiting.Phase != ""
	return waiting
}

// graceLeft returns how much longer a drained pod has to wait before batch restarts, and the whole of that wait.
func (c *chooser) graceLeft(batch []*plan.ContainerWork) (left, length time.Duration) {
	until, length := *c.draft.Drain().Until, c.options.GracePeriod
	// A container that is down has no clients to wait for.
	if !slices.ContainsFunc(batch, func(work *plan.ContainerWork) bool { return podview.IsRunning(work.Status) }) {
		until, length = until.Add(-length), 0
	}
	if c.waitsForMounts() && length < mountRefresh {
		until, length = until.Add(mountRefresh-length), mountRefresh
	}
	return until.Sub(c.Now), length
}

// awaitMounts is for a pod with no gate, and so no drain to show that the kubelet has begun to refresh its files.
// The write of the record sets that off. Once it has had the time, there is no action.
func (c *chooser) awaitMounts() (action Action, waiting bool) {
	if !c.waitsForMounts() {
		return Action{}, false
	}
	length := max(c.options.SettlePeriod, mountRefresh)
	if c.draft.Drain().Until == nil {
		c.draft.BeginGrace(c.Now)
	}
	if left := c.draft.Drain().Until.Add(length).Sub(c.Now); left > 0 {
		return c.askOrWait(api.Status{
			Phase: outcome.Waiting, Reason: reason.Settling, Message: "the kubelet has time to refresh the pod's files",
			Since: c.Now.Add(left - length), RequeueAfter: left,
		}), true
	}
	return Action{}, false
}

func (c *chooser) waitsForMounts() bool { return c.Work.StaleMounts && !c.Work.WakesAgent }

// mountRefresh is the time that a kubelet gets to rewrite the files of a volume, once it has
// shown a sync. It does that in two loops of 100 ms each, and no status tells of it.
const mountRefresh = time.Second

// refreshesMountsFirst is false with an agent, which would restart a container as soon as its values change.
func (c *chooser) refreshesMountsFirst() bool {
	return !c.Work.WakesAgent && slices.ContainsFunc(c.Work.Readers, plan.Reader.MountsChangedMetadata)
}

// restarts returns those that we asked for and that are under way.
func (c *chooser) restarts() (restarts []observe.RestartFacts) {
	for name, entry := range c.draft.Containers() {
		if entry.Restart != nil && entry.Restart.By != record.Stranger && !c.isRestartStuck(name, entry) {
			restarts = append(restarts, c.Facts.Restarts[name])
		}
	}
	return restarts
}

func (c *chooser) isRestarting() bool { return len(c.restarts()) > 0 }

// isRestartStuck reports whether a container's restart waits behind an infeasible resize, or for an agent that has
// not come by the deadline. The pod may serve meanwhile. Any other resize can go through at any moment.
func (c *chooser) isRestartStuck(name string, entry record.Entry) bool {
	infeasible := c.Facts.ResizeStuck && podview.ResizeReportOf(c.Pod).State == podview.Infeasible
	behindResize := infeasible && entry.Resize != nil && !entry.Restart.ChangesImage()
	noAgent := entry.Restart.By == record.Agent && c.Facts.Restarts[name].Progress == observe.Pending && c.draft.IsOverdue(c.Now)
	return (behindResize || noAgent) && podview.IsRunning(podview.StatusOf(c.Pod, name))
}

// mayOpen reports whether the gate can be open although these restarts are unfinished: each container
// is the right one, and has only to turn ready.
func (c *chooser) mayOpen(restarts []observe.RestartFacts) bool {
	if moreToRestart := len(c.Plan.Restarts) > 0; len(restarts) > 0 && (!c.hasGate() || moreToRestart && c.gateIsClosed()) {
		return false
	}
	// Were it opened before the kubelet has seen it close, that late answer could pass for the next drain's.
	unanswered := c.Facts.Draining.Phase == outcome.Waiting && !c.statusIsFrozen()
	return !unanswered && !slices.ContainsFunc(restarts, func(r observe.RestartFacts) bool { return r.Starting || r.Progress != observe.Arrived })
}
