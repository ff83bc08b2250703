package workload

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
)

// This file chooses whose turn it is. visit.go does a pod's work.

// A pass is one call's work on a workload.
type pass struct {
	*rollout
	spec
	now    time.Time
	result Result
	// err is the first request that has failed.
	err error

	// halted says that the target has stalled a pod.
	halted bool
	// busy counts the pods that are on their way to the target, and missing those that the set's
	// controller has yet to make.
	busy, missing int
	// obstacle returns the pod at which that controller stops, as of this pass.
	obstacle func() obstacle
	// blocked says that a pod waits for its turn, so that those after it do too.
	blocked bool
}

// An urgency sorts pods by how soon a pass sees to them.
type urgency uint8

const (
	// arrived pods have no update ahead of them. They come first, since their health decides
	// whether any other may go on.
	arrived urgency = iota
	// underWay pods are in the middle of an update, to whichever target.
	underWay
	// down pods are out of service anyway. So a rollback goes first to those that are broken.
	down
	// serving pods have yet to begin.
	serving
)

// brokenAfter is how long a pod has to be down before it gets a target that has broken another. One
// that has merely crashed once is better off as it is.
const brokenAfter = time.Minute

func (p *pass) isLongDown(m *member) bool { return p.now.Sub(downSince(m.pod)) >= brokenAfter }

func (ro *rollout) run(ctx context.Context, s spec) (Result, error) {
	ro.passing.Lock()
	defer ro.passing.Unlock()
	p := &pass{rollout: ro, spec: s, now: ro.clock.Now()}
	if err := p.read(ctx); err != nil {
		return p.asItWas(), fmt.Errorf("reading the pods: %w", err)
	}
	if p.goal != nil {
		p.advance(ctx)
	}
	result := p.summary()
	if result.Phase == inplace.Done {
		p.doubt(ctx, &result)
	}
	p.timeWait(&result)
	p.remember(result)
	return result, p.err
}

// blind is run for a set whose revisions cannot be read. It calls drains off, and leaves the phase as it was.
func (ro *rollout) blind(ctx context.Context, s spec, cause error) (Result, error) {
	ro.passing.Lock()
	defer ro.passing.Unlock()
	p := &pass{rollout: ro, spec: s, now: ro.clock.Now()}
	if ctx.Err() == nil && p.read(ctx) == nil {
		p.advance(ctx)
	}
	return p.asItWas(), cause
}

func (p *pass) advance(ctx context.Context) {
	p.missing, p.obstacle = p.Replicas, sync.OnceValue(p.findObstacle)
	for _, m := range p.members {
		if m.changed = m.changed || !m.wake.IsZero() && !p.now.Before(m.wake); m.changed {
			p.assess(ctx, m)
		}
		if m.goal.role.isReplica() {
			p.missing = max(0, p.missing-1)
		}
	}
	p.sort()
	// After an error the budget is still safe, and new pods need their gates opened all the same.
	p.err = p.refreshBudget(ctx)
	for of := arrived; of <= serving; of++ {
		p.sweep(ctx, of)
	}
}

// assess finds a member's goal and urgency. It writes nothing.
func (p *pass) assess(ctx context.Context, m *member) {
	m.urgency, m.goal, m.err = arrived, goal{}, nil
	if m.pod == nil {
		return
	}
	if metav1.GetControllerOfNoCopy(m.pod) == nil {
		m.goal.role = stray
		return
	}
	if m.goal, m.err = p.goal(ctx, m.pod); m.goal.role != updating || m.pod.DeletionTimestamp != nil || m.pod.UID == m.deleted {
		return
	}
	if m.err == nil && !m.goal.rulesOutUpdate() {
		if podview.HasEnded(m.pod) || m.goal.target == nil {
			return
		}
		// This asks no node, so that no read of one comes ahead of the gates that are to be opened.
		if plan, err := inplace.PlanPod(m.pod, m.goal.target, p.cluster, p.now); err == nil && plan.Verdict == inplace.UpToDate {
			return
		}
	}
	if m.err == nil && !m.up {
		// A record that cannot be read makes a pod count as down, although it may well serve.
		_, m.err = inplace.Progress(m.pod, p.now)
	}
	switch {
	case m.started || p.hasBegun(m):
		m.urgency = underWay
	case !m.up:
		m.urgency, m.downBefore = down, true
	default:
		m.urgency = serving
	}
}

// hasBegun goes by the target's own record: another owner's update earns the pod no turn.
func (p *pass) hasBegun(m *member) bool {
	if m.goal.target == nil {
		return false
	}
	stage, err := inplace.StageOf(m.pod, m.goal.target, p.now)
	return err == nil && stage == inplace.UnderWay
}

// refreshBudget asks for one more available pod for each that has not been ready for MinReady.
func (p *pass) refreshBudget(ctx context.Context) error {
	if guards := !p.IgnoreDisruptionBudgets; p.budget == nil || guards != p.guards {
		server := struct {
			client.Reader
			client.StatusClient
		}{p.live, p.cache}
		p.budget, p.guards = inplace.NewBudget(server, inplace.BudgetOptions{Selection: p.selection(), DisruptionBudgets: guards, Clock: p.clock}), guards
	}
	young := 0
	clear(p.pods)
	p.pods = p.pods[:0]
	for _, m := range p.members {
		if m.pod != nil && m.goal.role.isReplica() {
			p.pods = append(p.pods, m.pod)
			if m.up && !p.available(m) {
				young++
			}
		}
	}
	return p.budget.Refresh(ctx, p.pods, p.Replicas+young, p.MaxUnavailable)
}

func (p *pass) available(m *member) bool {
	return m.up && (p.minReady <= 0 || !p.now.Before(m.readyAt.Add(p.minReady)))
}

// sweep visits the pods of one urgency that have changed, and those that are held if their turn has come.
func (p *pass) sweep(ctx context.Context, of urgency) {
	for _, m := range p.members {
		if m.urgency != of {
			continue
		}
		if turn := p.hasTurn(m); m.changed || turn && m.held() && (!p.blocked || of != serving) {
			p.visit(ctx, m, turn)
		} else if m.held() {
			// Whatever held it at its last visit, it now waits for another pod.
			m.queue = afterTurn
		}
		if m.goal.role != updating {
			continue
		}
		waits := m.held() || m.replace || m.status.Phase == inplace.BlockedByPolicy && !p.Eager
		p.halted = p.halted || p.blamesTarget(m)
		// Pods that jam the set's controller keep their own order, and one that is down must not hold up a lower one.
		p.blocked = p.blocked || waits && (!m.goal.jams || of == serving)
		if !waits && m.status.Phase != inplace.Done {
			p.busy++
		}
		if m.started || m.pod != nil && m.pod.UID == m.deleted {
			// A later pass has to count it before it starts another, whether or not the cache has caught up.
			m.urgency = min(m.urgency, underWay)
		}
	}
}

// hasTurn reports whether the pod's update may start or go on, if the budget has room.
func (p *pass) hasTurn(m *member) bool {
	switch {
	case m.goal.role == leaving:
		return false
	case m.goal.role == stuck:
		return p.behind == ""
	case p.Eager, m.urgency == arrived:
		return true
	case m.urgency == underWay:
		// The pod that halts the rollout has to be able to try again, and one that was long down to finish its drain.
		return !p.halted || p.isFailing(m) || m.status.Phase == inplace.Stalled || m.downBefore && p.isLongDown(m)
	case p.behind != "":
		return false
	case p.isFailing(m):
		// It has nothing to lose, and the target may be what fixes it.
		return !p.halted || p.isLongDown(m)
	case m.urgency == down:
		// The missing pods may be waiting for this one.
		return !p.halted && p.busy < p.MaxUnavailable
	}
	return !p.halted && !p.blocked && p.busy+p.missing < p.MaxUnavailable
}
