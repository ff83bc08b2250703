package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// A container looks healthy all through its shutdown, and through the pull that follows. So where
// status cannot tell the right container from one that is about to be replaced, it is believed only
// once the kubelet has acknowledged questions and left it running. One timer is the fallback.

// pullAllowance is what that timer adds for a pull or a pause of the kubelet, which have no bound.
const pullAllowance = time.Minute

// leastRoom is the room in the annotations below which a proof cannot be recorded.
const leastRoom = 512

// longestSync is the timer: how long the kubelet may take to stop the containers that restart, one after
// another, and to start the next and show it.
func (o *observer) longestSync() time.Duration {
	stops := 0
	for _, entry := range o.draft.Containers() {
		if entry.Restart != nil {
			stops++
		}
	}
	return o.settlePeriod() + time.Duration(max(stops, 1))*podview.TerminationGrace(o.pod) + pullAllowance
}

// see notes the container that status shows. With no room for that, it counts as shown since the last write.
func (o *observer) see(c podview.Container, status *corev1.ContainerStatus) record.Seen {
	if o.isFull() {
		return record.Seen{Since: o.draft.Since()}
	}
	entry := o.entry(c)
	// A write of the spec is a question by itself. One sync must not count for it and for the next question too.
	movedSpec := entry.Resize != nil || entry.Restart != nil && entry.Restart.By != record.Agent
	seen := o.draft.See(status, o.answered || movedSpec && o.draft.Question() == "" && o.kubelet.HasSeenSpec(), o.now)
	o.counted = o.counted || entry.Seen == nil || seen != *entry.Seen
	return seen
}

// outlast waits until the container has been shown at so many acknowledgements. After the first, none counts
// until hold has passed. Where the kubelet cannot be asked, the container has to last for timer instead.
func (o *observer) outlast(c podview.Container, status *corev1.ContainerStatus, acks int, hold, timer time.Duration) (RestartProgress, api.Status) {
	if o.options.Frozen {
		return InDoubt, o.waiting(reason.Settling, "the kubelet shows nothing new until the infeasible resize is undone")
	}
	seen := o.see(c, status)
	holding := o.timer(c, seen.Since, hold)
	if o.answered && !o.counted && holding.Phase == "" && seen.Acks < acks {
		seen.Acks, o.counted = seen.Acks+1, true
		o.draft.Credit(c.Name, seen.Acks)
	}
	if seen.Acks >= acks {
		return Arrived, api.Status{}
	}
	o.facts.InDoubt = true
	switch waiting := o.timer(c, seen.Since, timer); {
	case !o.expectsAnswer && waiting.Phase == "":
		return Believed, waiting
	case !o.expectsAnswer:
		return InDoubt, waiting
	case seen.Acks > 0 && holding.Phase != "":
		return InDoubt, holding
	}
	o.facts.Asks = true
	return InDoubt, o.waiting(reason.Settling, "the kubelet has yet to show that it is done with container "+c.Name)
}

// lasted returns no wait once status has shown the same container for the settle period and extra.
func (o *observer) lasted(c podview.Container, status *corev1.ContainerStatus, extra time.Duration) api.Status {
	return o.timer(c, o.see(c, status).Since, o.settlePeriod()+extra)
}

// timer returns no wait once length has passed.
func (o *observer) timer(c podview.Container, since time.Time, length time.Duration) api.Status {
	left := since.Add(length).Sub(o.now)
	if left <= 0 {
		return api.Status{}
	}
	return api.Status{
		Phase: outcome.Waiting, Reason: reason.Settling, Since: since, RequeueAfter: left,
		Message: "the status of " + c.Noun() + " could be left over from before",
	}
}

func (o *observer) isFull() bool { return record.Room(o.pod.Annotations) < leastRoom }

func (o *observer) settlePeriod() time.Duration {
	return cmp.Or(o.draft.SettlePeriod(), o.options.SettlePeriod)
}
