// Package observe finds what the kubelet has done of what the progress record says was asked of it.
// It does not know the target.
package observe

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podcgroup"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// Options say when to believe a doubtful status.
type Options struct {
	// SettlePeriod is used if the record has none.
	SettlePeriod time.Duration
	// Gate is the readiness gate, and GracePeriod how long clients get once it is closed.
	Gate        corev1.PodConditionType
	GracePeriod time.Duration
	// CanAsk says that the caller will put [Facts.Question] to the kubelet.
	CanAsk bool
	// Generation is for Go types that lack it.
	Generation ack.Reading
	// Frozen says that the kubelet has stopped publishing the status, so that no time is long enough.
	Frozen bool
	// TrustStarted says that the kubelet shows no container as started ahead of its startup probe.
	TrustStarted bool
	// Witness is the caller's evidence that a container was started from the present spec.
	Witness func(pod *corev1.Pod, container string) bool
}

// Facts is what a pod's status says about its record.
type Facts struct {
	// Record has what the kubelet has finished struck off.
	Record record.Record
	// Status is empty if nothing is left for the kubelet to do.
	Status api.Status
	// Resizing says that a resize is unfinished, and ResizeStuck that the kubelet is not getting on
	// with it.
	Resizing, ResizeStuck bool
	// Unanswered says that the kubelet has neither made nor refused a resize that restarts nothing.
	Unanswered bool
	Stuck      []StuckResize
	// Restarts is by container name.
	Restarts map[string]RestartFacts
	// LimitDoubt is the stall for a raised limit that may not be in force.
	LimitDoubt api.Status
	// Dropped has the containers whose image the server did not change.
	Dropped []podview.Container
	// Draining is the wait for the kubelet to acknowledge the last change of the closed gate.
	Draining api.Status
	// InDoubt says that the kubelet's generation would tell more, and Asks that an answer to Question would.
	InDoubt, Asks bool
	// Question is the one that can be put now, if any.
	Question ack.Question

	// observer is nil if the record is empty.
	observer *observer
}

// GenerationIsUnread reports whether the Go types may hide a generation that nobody has looked up.
func (f *Facts) GenerationIsUnread() bool { return f.observer != nil && f.observer.kubelet.IsUnread() }

type observer struct {
	pod     *corev1.Pod
	draft   record.Draft
	now     time.Time
	options Options
	facts   Facts

	kubelet ack.Kubelet
	// answered says that the record's question has its answer, and counted that the container at hand has got it.
	answered, counted, expectsAnswer bool
}

// Pod holds a pod's status against a record of it.
func Pod(pod *corev1.Pod, stored *record.Record, now time.Time, options Options) Facts {
	if stored.IsEmpty() {
		return Facts{Record: *stored}
	}
	o := observer{pod: pod, draft: stored.Edit(), now: now, options: options, facts: Facts{Restarts: map[string]RestartFacts{}}}
	o.draft.PullBackClock(now)
	o.draft.ShortenGrace(options.GracePeriod, now)
	o.draft.ForgetAbsent(pod)
	o.listen()
	o.observeDrain()
	// This goes first: the containers that inherit a limit wait for it.
	if o.draft.Container(podview.PodLevelName).Resize != nil {
		o.observeContainer(podview.PodLevel(pod), podview.StatusOf(pod, podview.PodLevelName))
	}
	for c := range podview.Containers(&pod.Spec) {
		if o.entry(c) != (record.Entry{}) {
			o.observeContainer(c, podview.StatusOf(pod, c.Name))
		}
	}
	o.facts.Record, o.facts.observer = o.draft.Record, &o
	return o.facts
}

// listen takes the answer to the last question, and finds out how the next could be put.
func (o *observer) listen() {
	o.kubelet = ack.Of(o.pod, o.options.Gate, o.options.Generation, o.draft.IsOverdue(o.now))
	if o.answered = o.kubelet.Answers(o.draft.Question()); o.answered {
		o.draft.Ask("")
	}
	mayMoveGate := o.draft.Drain() != nil
	for _, entry := range o.draft.Containers() {
		// An agent restarts containers only while the gate is False.
		mayMoveGate = mayMoveGate && !entry.Restart.IsBy(record.Agent)
	}
	o.facts.Question, o.expectsAnswer = o.kubelet.Next(o.draft.Question(), mayMoveGate)
	if o.facts.Question != "" && (!o.options.CanAsk || o.isFull()) {
		o.facts.Question, o.expectsAnswer = "", false
	}
}

func (o *observer) entry(c podview.Container) record.Entry { return o.draft.Container(c.Name) }

// report lets any other stall go before a doubt that is overdue, which names no cause.
func (o *observer) report(status api.Status) {
	first, second := o.facts.Status, status
	if first.Phase == outcome.Stalled && first.Reason == reason.Settling {
		first, second = second, first
	}
	o.facts.Status = outcome.Worst(first, second)
}

func (o *observer) observeContainer(c podview.Container, status *corev1.ContainerStatus) {
	o.takeBackWhatDidNotLand(c, status)
	if o.counted = false; o.answered || o.entry(c).Seen != nil {
		o.see(c, status)
	}
	podcgroup.Follow(o.pod, &o.draft, c, o.now)
	unanswered := o.entry(c).Resize != nil && o.observeResize(c, status)
	switch entry := o.entry(c); {
	case entry.Restart == nil:
		if entry.Updated && !podview.IsRunning(status) && !o.draft.Open() {
			// A new image can run just long enough to pass for good.
			o.report(Down(o.pod, c, &o.draft.Record, o.now))
		}
	case entry.Resize != nil && !entry.Restart.ChangesImage() && !o.hasSize(c, status) && !o.isStuckOnLivePart(c, status):
		// The restart comes with the resize.
		o.seeUnlessPlain(c, status)
	default:
		o.observeRestart(c, status)
	}
	// This follows the restart, which may have ended in this very status.
	o.facts.Unanswered = o.facts.Unanswered || unanswered && !o.awaitsRestart(c)
	if entry := o.entry(c); entry.Resize == nil && entry.Restart == nil && entry.Env == nil {
		o.draft.ForgetSeen(c.Name)
	}
	o.facts.LimitDoubt = outcome.Worst(o.facts.LimitDoubt, podcgroup.Doubt(&o.draft.Record, c.Name))
}

// seeUnlessPlain notes the container that a restart is yet to replace, if the fast path will not do for the next.
func (o *observer) seeUnlessPlain(c podview.Container, status *corev1.ContainerStatus) {
	if r := o.entry(c).Restart; !r.IsSingle() || r.ImageID == "" || r.HasCrashed(status) || podview.CannotPull(status) {
		o.facts.InDoubt = o.see(c, status).Acks == 0 || o.facts.InDoubt
	}
}

// takeBackWhatDidNotLand is for a spec that still has the values from before a recorded write.
func (o *observer) takeBackWhatDidNotLand(c podview.Container, status *corev1.ContainerStatus) {
	if resize := o.entry(c).Resize; resize != nil && resize.From == podview.SizeOf(o.pod, c).Digest() {
		o.draft.ResizeUnsent(c.Name)
	}
	if restart := o.entry(c).Restart; restart != nil && restart.Before != "" && restart.Before == c.Image {
		o.draft.ImageDropped(status)
		o.answered = false
		o.facts.Dropped = append(o.facts.Dropped, c)
	}
}

func (o *observer) waiting(why api.Reason, message string) api.Status {
	return Waiting(&o.draft.Record, o.now, why, message)
}

// Waiting returns a wait that becomes a stall at the record's deadline.
func Waiting(r *record.Record, now time.Time, why api.Reason, message string) api.Status {
	status := api.Status{Phase: outcome.Waiting, Reason: why, Message: message, Since: r.Since()}
	switch deadline := r.Deadline(); {
	case deadline.IsZero():
	case now.Before(deadline):
		status.RequeueAfter = deadline.Sub(now)
	default:
		status.Phase, status.Since = outcome.Stalled, deadline
	}
	return status
}
