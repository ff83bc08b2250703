package sequence

import (
	"time"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/reason"
)

// retryPeriod is how often a refused write or a failed pull is tried again. No change of the pod
// announces that the cause is gone.
const retryPeriod = 30 * time.Second

func (c *chooser) pending(message string) api.Status {
	return api.Status{Phase: outcome.Waiting, Reason: reason.Pending, Message: message, Since: c.Now}
}

// waiting returns a wait that becomes a stall at the record's deadline.
func (c *chooser) waiting(why api.Reason, message string) api.Status {
	return observe.Waiting(&c.draft.Record, c.Now, why, message)
}

// done leaves doubt about a limit unsaid until the kubelet has nothing else to do. Doubt about an env
// var gives way to the kubelet's own stall.
func (c *chooser) done() api.Status {
	status := outcome.Worst(api.Status{Phase: outcome.Done}, c.envWait)
	switch c.Facts.Status.Phase {
	case "":
		return outcome.Worst(status, c.Work.EnvDoubt, c.Facts.LimitDoubt)
	case outcome.Stalled:
		return outcome.Worst(c.kubelet(), c.Work.EnvDoubt)
	}
	return outcome.Worst(status, c.Work.EnvDoubt)
}

// kubelet is what the kubelet has yet to do. It is empty if there is nothing.
func (c *chooser) kubelet() api.Status {
	status := c.Facts.Status
	if status.Phase == outcome.NeedsRecreate {
		// Only the plan may ask for a new pod. It does not while the target has another size to try.
		status.Phase = outcome.Waiting
		if !c.options.RecreatesFor(status.Reason) && !c.Work.SupersedesResize(&c.Record) {
			status.Phase = outcome.Stalled
		}
	}
	return status
}

// held tells of the hold only once the kubelet has nothing left to do.
func (c *chooser) held() api.Status {
	return outcome.Worst(c.kubelet(), api.Status{Phase: outcome.Waiting, Reason: reason.Held, Message: "the update is held back"})
}

func (c *chooser) refused() api.Status {
	status := observe.Failed(c.draft.Refusal().Failure)
	status.Phase, status.RequeueAfter = outcome.Stalled, retryPeriod
	return status
}

func (c *chooser) inGracePeriod(left, length time.Duration) api.Status {
	return api.Status{
		Phase: outcome.Waiting, Reason: reason.GracePeriod, Message: "the pod is unready, and its clients have time to leave",
		Since: c.Now.Add(left - length), RequeueAfter: left,
	}
}

// impossible is the status of a plan that cannot be carried out in place.
func (c *chooser) impossible() api.Status {
	status := api.Status{Phase: outcome.NeedsRecreate}
	if c.Plan.Verdict == outcome.Blocked {
		status.Phase = outcome.BlockedByPolicy
	}
	for _, change := range c.Plan.Changes {
		switch {
		case change.Effect != outcome.EffectRecreate:
		case status.Reason == "":
			status.Reason, status.Message = change.Reason, change.Path+": "+change.Message
		default:
			status.Message += "; also " + change.Path
		}
	}
	if refusal := c.draft.Refusal(); refusal != nil {
		status.Since = refusal.Since
	} else if len(c.Facts.Stuck) > 0 {
		status.Since = c.Facts.Stuck[0].Status.Since
	}
	return status
}
