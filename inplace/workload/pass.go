package workload

import (
	"context"
	"fmt"
	"time"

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

	// halted says that a pod is stalled, and busy counts those that are on their way to the target.
	halted bool
	busy   int
	// blocked says that a pod waits for its turn, so that those after it do too.
	blocked bool
}

// A stage sorts pods by how soon a pass sees to them.
type stage uint8

const (
	// arrived pods have no update ahead of them. They come first, since their health decides
	// whether any other may go on.
	arrived stage = iota
	// underWay pods are in the middle of an update, to whichever target.
	underWay
	// down pods are out of service anyway. So a rollback goes first to those that are broken.
	down
	// serving pods have yet to begin.
	serving
)

func (ro *rollout) run(ctx context.Context, s spec) (Result, error) {
	ro.passing.Lock()
	defer ro.passing.Unlock()
	p := &pass{rollout: ro, spec: s, now: ro.clock.Now()}
	if err := p.read(ctx); err != nil {
		return Result{}, fmt.Errorf("reading the pods: %w", err)
	}
	if p.Target == nil {
		return p.summary(), nil
	}
	for _, m := range p.members {
		if m.changed = m.changed || !m.wake.IsZero() && !p.now.Before(m.wake); m.changed {
			p.assess(ctx, m)
		}
	}
	// After an error the budget is still safe, and new pods need their gates opened all the same.
	err := p.refreshBudget(ctx)
	for stage := arrived; stage <= serving; stage++ {
		p.sweep(ctx, stage)
	}
	return p.summary(), err
}

// assess finds a member's goal and stage. It writes nothing.
func (p *pass) assess(ctx context.Context, m *member) {
	m.stage, m.failing, m.goal, m.err = arrived, false, goal{}, nil
	if m.pod == nil {
		return
	}
	if m.goal, m.err = p.goal(ctx, m.pod); m.goal.role != updating || m.pod.DeletionTimestamp != nil {
		return
	}
	if m.err == nil && !m.goal.rulesOutUpdate() {
		if podview.HasEnded(m.pod) {
			return
		}
		if plan, err := p.updater.Plan(ctx, m.pod, m.goal.target); err == nil && plan.Verdict == inplace.UpToDate {
			return
		}
	}
	m.failing = !m.up && p.whyDown(m, m.pod).Phase == inplace.Stalled
	switch {
	case m.started || p.hasBegun(m):
		m.stage = underWay
	case !m.up:
		m.stage = down
	default:
		m.stage = serving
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
	if guards := !p.IgnoreDisruptionBudgets; p.budget == nil || guards != p.guards || p.books != p.booking {
		options := inplace.BudgetOptions{Selection: p.selection(), DisruptionBudgets: guards, Clock: p.clock}
		if p.books {
			options.BookRestarts = p.cache
		}
		p.budget, p.guards, p.booking = inplace.NewBudget(p.live, options), guards, p.books
	}
	young := 0
	clear(p.pods)
	p.pods = p.pods[:0]
	for _, m := range p.members {
		if m.pod != nil && m.goal.role != leaving {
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

// sweep visits the pods of one stage that have changed, and those that are held if their turn has come.
func (p *pass) sweep(ctx context.Context, stage stage) {
	for _, m := range p.members {
		if m.stage != stage {
			continue
		}
		if turn := p.hasTurn(m); m.changed || turn && m.held() && (!p.blocked || stage != serving) {
			p.visit(ctx, m, turn)
		}
		if m.goal.role != updating {
			continue
		}
		waits := m.held() || m.replace || m.status.Phase == inplace.BlockedByPolicy && !p.Eager
		p.halted = p.halted || m.status.Phase == inplace.Stalled
		p.blocked = p.blocked || waits
		if !waits && m.status.Phase != inplace.Done {
			p.busy++
		}
		if m.started {
			// A later pass has to count it before it starts another, whether or not the cache has caught up.
			m.stage = min(m.stage, underWay)
		}
	}
}

// hasTurn reports whether the pod's update may start or go on, if the budget has room.
func (p *pass) hasTurn(m *member) bool {
	switch {
	case p.Eager, m.stage == arrived:
		return true
	case m.stage == underWay:
		// The pod that halts the rollout has to be able to try again.
		return !p.halted || m.failing || m.status.Phase == inplace.Stalled
	case p.behind != "":
		return false
	case m.failing:
		// It has nothing to lose, and the target may be what mends it.
		return true
	}
	return !p.halted && p.busy < p.MaxUnavailable && (m.stage == down || !p.blocked)
}
