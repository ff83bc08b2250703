package observe

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// This file has the two waits that only a target brings about. Each is empty if it is over, and otherwise
// ends sooner if the kubelet is asked.

// IsAcked reports whether the container has no restarting write that the kubelet may not have seen.
func (f *Facts) IsAcked(c podview.Container, status *corev1.ContainerStatus) bool {
	switch entry := f.Record.Container(c.Name); {
	case entry.Restart == nil, entry.Restart.By == record.Agent, f.Restarts[c.Name].HasLanded():
		return true
	case podview.CannotPull(status) && !podview.FailsToPull(status, c.Image) && podview.FailsToPull(status, entry.Restart.Before):
		// If that image came back now, this old failure would pass for an answer.
		return false
	default:
		return entry.IsAcked() || f.observer.kubelet.HasSeenSpec() || f.ResizeStuck && !entry.Restart.ChangesImage()
	}
}

// AwaitTurn is the rule "stop and wait", ahead of another write that restarts c. It waits for the last one to be
// acknowledged and not carried out, and only for the settle period. If c reads values that change, it waits
// as long as a sync can take, because to go on would leave those in doubt.
func (f *Facts) AwaitTurn(c podview.Container, status *corev1.ContainerStatus, readsChanges bool) api.Status {
	o := f.observer
	if f.IsAcked(c, status) || o.options.Frozen {
		return api.Status{}
	}
	waiting, seen := o.timer(c, o.draft.Since(), o.settlePeriod()), o.entry(c).Seen
	if readsChanges {
		waiting = o.timer(c, o.draft.Since(), o.longestSync())
	}
	if readsChanges && seen != nil && podview.IsRunning(status) {
		waiting = outcome.Worst(o.timer(c, seen.Since, o.longestSync()), waiting)
	}
	waiting.Message = "the kubelet has yet to show that it has seen the last change of container " + c.Name
	return waiting
}

// AwaitEnv is for a container whose values have come back to those that it started with. It may have crashed
// in between, so it has to be shown at an acknowledgement of that.
func (f *Facts) AwaitEnv(c podview.Container, entry record.Entry) api.Status {
	o, message := f.observer, "what container "+c.Name+" reads has changed back, and it may have restarted in between"
	switch {
	case entry.IsAcked():
		return api.Status{}
	case o.expectsAnswer:
		return o.waiting(reason.Settling, message)
	}
	waiting := o.timer(c, o.draft.Since(), o.longestSync())
	waiting.Message = message
	return waiting
}
