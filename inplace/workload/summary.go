package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
)

// This file turns the pods' statuses into the rollout's.

// heldPeriod is how often a held pod is tried again: a budget can gain room with no event.
const heldPeriod = 5 * time.Second

func (p *pass) summary() Result {
	result, requeue := p.result, time.Duration(0)
	result.Phases = map[inplace.Phase]map[inplace.Reason]int{}
	var worst *member
	var most trouble
	for _, m := range p.members {
		if !m.wake.IsZero() {
			requeue = outcome.Sooner(requeue, max(m.wake.Sub(p.now), time.Millisecond))
		}
		result.count(p, m)
		if m.held() && m.goal.role.getsTarget() && p.Target != nil {
			requeue = outcome.Sooner(requeue, heldPeriod)
		}
		if t := m.trouble(); t > most || t == most && t > none && m.queue < worst.queue {
			worst, most = m, t
		}
	}
	switch {
	case p.Target == nil || p.behind != "" && most <= held:
		result.Status = inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPending, Message: cmp.Or(p.behind, "there is no target")}
	case result.Pods < p.Replicas && most <= held:
		result.Status = inplace.Status{Phase: inplace.Waiting, Reason: ReasonCreating, Message: fmt.Sprintf("%d of %d pods exist", result.Pods, p.Replicas)}
		if why := p.obstacle().why; why != "" {
			result.Message += ": " + why
		}
	case most == none:
		result.Status = inplace.Status{Phase: inplace.Done}
	default:
		result.Pod, result.Status = worst.name, p.explain(worst, most)
	}
	if result.RequeueAfter = outcome.Sooner(requeue, result.RequeueAfter); p.behind != "" {
		result.RequeueAfter = outcome.Sooner(requeue, time.Second)
	}
	return result
}

// explain returns what the rollout has to say about the pod that most holds it up.
func (p *pass) explain(m *member, t trouble) inplace.Status {
	status := m.status
	switch {
	case t == surplus && m.pod.DeletionTimestamp == nil:
		status = inplace.Status{Phase: inplace.Waiting, Reason: ReasonScalingDown, Message: "the set's controller has yet to delete the pod"}
	case status.Phase == inplace.Done:
		status = inplace.Status{Phase: inplace.Waiting, Reason: ReasonPodUnavailable, Message: "the pod is not available"}
	case t == unavailable:
		// It has yet to be updated, and that it is down is what takes the budget's room.
		if status = p.whyDown(m, m.pod); m.replace {
			status.Message += "; " + m.status.Message
		}
	case status.Phase == inplace.Ended:
		// It is the pod that has ended. The rollout waits for the next one.
		status.Phase = inplace.Waiting
	}
	return status
}

// doubt takes back a Done that rests on an old version of a pod.
func (p *pass) doubt(ctx context.Context, result *Result) {
	switch behind, err := p.confirm(ctx); {
	case err != nil:
		p.err = cmp.Or(p.err, fmt.Errorf("checking the cache against the server: %w", err))
		result.Status = inplace.Status{Phase: inplace.Waiting, Reason: ReasonError, Message: p.err.Error(), RequeueAfter: time.Second}
	case behind != nil:
		result.Pod, result.Status = behind.name, cacheIsBehind()
	}
}

// timeWait gives a deadline to each wait that has none of its own, such as one for a budget or for a
// missing pod. The clock starts again whenever a pod comes, goes or is updated.
func (p *pass) timeWait(result *Result) {
	if result.Phase != inplace.Waiting || !result.Since.IsZero() || p.goal == nil {
		p.waitingSince = time.Time{}
		return
	}
	if p.waitingSince.IsZero() || result.Pods != p.last.Pods || result.Updated != p.last.Updated {
		p.waitingSince = p.now
	}
	result.Since = p.waitingSince
	if left := result.Since.Add(p.deadline()).Sub(p.now); left > 0 {
		result.RequeueAfter = outcome.Sooner(result.RequeueAfter, left)
	} else {
		result.Phase = inplace.Stalled
	}
}

func (p *pass) remember(result Result) {
	p.last = Result{Status: result.Status, Pod: result.Pod, Pods: result.Pods, Updated: result.Updated, Available: result.Available}
	p.generation = p.Owner.GetGeneration()
}

// asItWas is the result of a pass that could not look. The last one holds while the workload is the same.
func (p *pass) asItWas() Result {
	result := p.last
	if result.Phase == "" || p.generation != p.Owner.GetGeneration() || p.Target != nil && p.revision != "@"+p.Revision {
		result.Pod, result.Status = "", inplace.Status{Phase: inplace.Waiting, Reason: ReasonError, Message: "the workload cannot be read"}
	}
	result.RequeueAfter = time.Second
	return result
}

func (r *Result) count(p *pass, m *member) {
	if m.pod == nil {
		return
	}
	if m.replace {
		r.NeedRecreate = append(r.NeedRecreate, PodStatus{Pod: m.pod, Status: m.goal.verdict})
	}
	if m.pausedAt != nil {
		r.Paused = append(r.Paused, PodStatus{Pod: m.pausedAt, Status: m.status, Pause: m.pause, rollout: p.rollout})
	}
	if !m.goal.role.isReplica() {
		return
	}
	r.Pods++
	if m.updated {
		r.Updated++
	}
	if p.available(m) {
		r.Available++
	}
	if m.updated && p.available(m) {
		r.Serving = append(r.Serving, m.pod)
	}
	if r.Phases[m.status.Phase] == nil {
		r.Phases[m.status.Phase] = map[inplace.Reason]int{}
	}
	r.Phases[m.status.Phase][m.status.Reason]++
}

// A trouble ranks pods by how well they explain an unfinished rollout.
type trouble int

const (
	none trouble = iota
	surplus
	held
	unavailable
	needsRecreate
	moving
	stalled
)

func (m *member) trouble() trouble {
	switch {
	case m.goal.role == stray:
		return none
	case !m.goal.role.isReplica():
		return surplus
	case m.status.Phase == inplace.Stalled || m.status.Phase == inplace.BlockedByPolicy:
		return stalled
	case m.status.Phase == inplace.NeedsRecreate:
		return needsRecreate
	case m.status.Phase != inplace.Done && !m.held():
		return moving
	case !m.up:
		return unavailable
	case m.held():
		return held
	}
	return none
}
