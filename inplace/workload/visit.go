package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/target"
	"github.com/podupdate/podupdate/podadapter"
)

// createPeriod is how long the cache may take to show a pod that was created.
const createPeriod = 10 * time.Second

// visit does what can be done for one pod, and notes the outcome. An error holds up no other pod.
func (p *pass) visit(ctx context.Context, m *member, turn bool) {
	m.replace, m.queue, m.pause, m.pausedAt, m.pausesEviction = false, first, nil, nil, false
	if !turn {
		m.queue = afterTurn
	}
	result, err := p.work(ctx, m, turn)
	// What the caller has prepared for an eviction may be undone by the next visit.
	m.resumed = ""
	if !m.pausesEviction {
		m.askedAt = time.Time{}
		// Only a target can be resumed.
		if result.Pause != nil && m.goal.target != nil {
			m.pause, m.pausedAt = result.Pause, result.Pod
		}
	}
	if wrote := result.Pod != nil && result.Pod.ResourceVersion != m.pod.ResourceVersion; wrote {
		m.touched, m.unconfirmed, m.answered = p.now, true, result.Pod.ResourceVersion
	} else if m.started {
		m.touched = p.now
	}
	if err != nil {
		// A write that got no answer may have landed.
		m.unconfirmed, m.answered = m.pod != nil, ""
		result.Status = p.failure(ctx, m, result.Status, err)
	} else {
		m.backoff = 0
	}
	if m.replace || result.Phase == inplace.Done || result.Phase == inplace.Ended || result.Reason == inplace.ReasonHeld {
		m.started = false
	}
	m.updated = result.Phase == inplace.Done && m.goal.role == updating && m.goal.target != nil
	switch {
	case result.Phase == inplace.Done && !p.Eager && m.goal.role.isReplica():
		result.Status = p.health(m, result.Pod)
	case result.Phase == inplace.Ended && m.pod.DeletionTimestamp != nil:
		result.Status = p.terminating(m.pod)
	}
	p.note(m, result)
}

func (p *pass) work(ctx context.Context, m *member, turn bool) (inplace.Result, error) {
	switch {
	case m.pod == nil:
		return p.create(ctx, m)
	case m.goal.role == stray:
		return p.updater.Finish(ctx, m.pod, finishing(p.options))
	case m.goal.target == nil:
		result, err := p.updater.Finish(ctx, m.pod, p.options)
		if m.goal.forbids && result.Phase != inplace.Ended {
			result.Status = withRequeue(m.goal.verdict, result.RequeueAfter)
		}
		return result, cmp.Or(m.err, err)
	case m.pod.DeletionTimestamp != nil:
		// Hold writes nothing to a terminating pod, but ends its pre-pull.
		return p.updater.Hold(ctx, m.pod, m.goal.target)
	case m.pod.UID == m.deleted:
		return inplace.Result{Status: m.status}, nil
	case m.err != nil:
		result, _ := p.updater.Hold(ctx, m.pod, m.goal.target) // The first error is the one to tell.
		return result, m.err
	case m.goal.forbids:
		return p.hold(ctx, m, m.pod, m.goal.verdict)
	case m.goal.rulesOutUpdate():
		return p.remove(ctx, m, m.pod, m.goal.verdict, turn)
	}
	result, err := p.update(ctx, m, turn)
	if err == nil {
		result, err = p.unmark(ctx, m, result)
	}
	var rewrite *rewriteError
	switch {
	case errors.As(err, &rewrite) && p.replaces && m.goal.role == updating:
		return p.remove(ctx, m, result.Pod, rewrite.status(inplace.NeedsRecreate), turn)
	case err != nil, result.Pause != nil:
	case result.Phase == inplace.NeedsRecreate && m.goal.role.getsTarget():
		return p.remove(ctx, m, result.Pod, result.Status, turn)
	case m.goal.verdict.Phase != "" && (result.Phase == inplace.Done || result.Phase == inplace.Ended):
		result.Status = m.goal.verdict
	}
	return result, err
}

func (p *pass) update(ctx context.Context, m *member, turn bool) (inplace.Result, error) {
	if !turn {
		return p.updater.Hold(ctx, m.pod, m.goal.target)
	}
	pod, err := p.markIfInPlace(ctx, m)
	if err != nil {
		result, _ := p.updater.Hold(ctx, m.pod, m.goal.target) // The first error is the one to tell.
		return result, err
	}
	m.started = m.started || m.urgency != arrived
	return p.budget.Reconcile(ctx, p.updater, pod, m.goal.target)
}

// create relies on fixed names to keep a stale cache from making two.
func (p *pass) create(ctx context.Context, m *member) (inplace.Result, error) {
	creating := inplace.Status{Phase: inplace.Waiting, Reason: ReasonCreating, Message: "the pod is being created", RequeueAfter: m.wake.Sub(p.now)}
	if m.status.Reason == ReasonCreating && creating.RequeueAfter > 0 {
		return inplace.Result{Status: creating}, nil
	}
	creating.RequeueAfter = createPeriod
	return inplace.Result{Status: creating}, p.Create(ctx, m.name)
}

// remove deletes a pod if the caller allows that, it is the pod's turn, and the budget has room.
func (p *pass) remove(ctx context.Context, m *member, pod *corev1.Pod, why inplace.Status, turn bool) (inplace.Result, error) {
	m.replace, m.goal.verdict = true, why
	if p.Delete == nil {
		return p.hold(ctx, m, pod, why)
	}
	waiting := inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonHeld, Message: "it waits to be deleted: " + why.Message}
	if !turn {
		return p.hold(ctx, m, pod, waiting)
	}
	if obstacle := p.obstacle(); m.goal.role.isReplica() && obstacle.ordinal < m.ordinal {
		m.queue, waiting.Message = afterObstacle, waiting.Message+"; the set's controller would make no new one while "+obstacle.why
		return p.hold(ctx, m, pod, waiting)
	}
	// A pod that lacks a claim gains it with any revision, and cannot wait for the higher ordinals.
	if m.goal.role.isReplica() && !m.goal.jams && p.sequence.makesOldPods() && m.ordinal-p.sequence.start < p.sequence.old {
		m.queue = afterObstacle
		waiting.Message += "; it would come back with the old revision, unless the set gets rollingUpdate.partition"
		// The mark takes it out of the controller's count, which is enough for the highest ordinal.
		marked, err := p.mark(ctx, m, pod)
		result, holdErr := p.hold(ctx, m, cmp.Or(marked, pod), waiting)
		return result, cmp.Or(err, holdErr)
	}
	// The pause takes the pod's place in the budget too: a switchover needs the other pods.
	pauses := slices.Contains(p.options.Pauses, inplace.PauseBeforeDrain) && m.resumed != pod.UID
	spent, err := p.budget.Spend(pod, func() error {
		if pauses {
			return nil
		}
		return p.Delete(ctx, pod)
	})
	if spent && pauses {
		return p.hold(ctx, m, pod, p.pauseEviction(m, pod, waiting))
	}
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		waiting.Message, spent, err = waiting.Message+"; "+cause.Message, false, nil
	} else if refusal := p.budget.WhyHeld(pod); refusal != "" {
		waiting.Message += "; " + refusal
	}
	if !spent || err != nil {
		result, holdErr := p.hold(ctx, m, pod, waiting)
		return result, cmp.Or(err, holdErr)
	}
	m.deleted, m.replace = pod.UID, false
	p.result.Deleted = append(p.result.Deleted, PodStatus{Pod: pod, Status: why})
	return inplace.Result{Status: inplace.Status{Phase: inplace.Ended, Reason: inplace.ReasonPodTerminating, Message: why.Message}}, nil
}

// pauseEviction asks the caller to prepare for the loss of every container.
func (p *pass) pauseEviction(m *member, pod *corev1.Pod, waiting inplace.Status) inplace.Status {
	if m.askedAt.IsZero() {
		m.askedAt = p.now
	}
	m.pause, m.pausedAt, m.pausesEviction = &inplace.Pause{Point: inplace.PauseBeforeDrain, Since: m.askedAt}, pod, true
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		m.pause.Containers = append(m.pause.Containers, c.Name)
	}
	if p.now.Sub(m.askedAt) >= cmp.Or(p.options.PauseDeadline, target.DefaultDeadline) {
		waiting.Phase = inplace.Stalled
	}
	// The resume changes no pod, so no event follows it.
	waiting.Reason, waiting.Since, waiting.RequeueAfter = inplace.ReasonPaused, m.askedAt, time.Second
	return waiting
}

// hold looks after the gate of a pod that cannot go on, so that it serves meanwhile.
func (p *pass) hold(ctx context.Context, m *member, pod *corev1.Pod, why inplace.Status) (inplace.Result, error) {
	result, err := p.updater.Hold(ctx, pod, m.goal.target)
	result.Status = withRequeue(why, result.RequeueAfter)
	return result, err
}

func withRequeue(status inplace.Status, after time.Duration) inplace.Status {
	status.RequeueAfter = outcome.Sooner(status.RequeueAfter, after)
	return status
}

// failure is the status of a visit that ended in an error. known is the status that it had found by then.
func (p *pass) failure(ctx context.Context, m *member, known inplace.Status, err error) inplace.Status {
	if apierrors.IsConflict(err) || podadapter.IsPodMissing(err) || podadapter.IsPodReplaced(err) {
		return cacheIsBehind()
	}
	longest := time.Minute
	if m.started {
		// The pod may be drained, and gets to serve again only through a try that comes after its deadline.
		longest = heldPeriod
	}
	m.backoff = min(2*m.backoff+time.Second, longest)
	var rewrite *rewriteError
	if errors.As(err, &rewrite) {
		return withRequeue(rewrite.status(inplace.Stalled), m.backoff)
	}
	// A refused update is a verdict, and is in the result alone.
	if p.err == nil && known.Reason != inplace.ReasonWriteDenied {
		p.err = err
	} else {
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot sync pod", "pod", m.name)
	}
	switch {
	case known.Phase == inplace.Stalled:
	case isRefusal(err):
		known = inplace.Status{Phase: inplace.Stalled, Reason: ReasonError}
	case known.Phase != inplace.NeedsRecreate && known.Phase != inplace.BlockedByPolicy:
		known = inplace.Status{Phase: inplace.Waiting, Reason: ReasonError}
	}
	known.Message, known.RequeueAfter = err.Error(), m.backoff
	return known
}

// isRefusal reports whether the server has turned a request down, and will do so again.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func cacheIsBehind() inplace.Status {
	return inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPending, Message: "the cache is behind", RequeueAfter: time.Second}
}

// note stores a visit's status, and tells the caller if it is a new one.
func (p *pass) note(m *member, result inplace.Result) {
	from, to := m.status, result.Status
	if m.status, m.changed, m.wake = to, false, (time.Time{}); to.RequeueAfter > 0 {
		m.wake = p.now.Add(to.RequeueAfter)
	}
	moved := to.Phase != from.Phase || to.Reason != from.Reason
	if to.Phase == inplace.Done {
		// An update that needs no wait goes from Done to Done, and a pod that is found Done has not moved.
		moved = result.Plan.Verdict == inplace.InPlace || moved && from.Phase != ""
	}
	if !moved {
		return
	}
	move := Move{Pod: m.name, From: from, To: to}
	if !m.since.IsZero() {
		move.After = p.now.Sub(m.since)
	}
	m.since, p.result.Moves = p.now, append(p.result.Moves, move)
}
