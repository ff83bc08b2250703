package search

import (
	"bytes"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/inplace"
)

// A view is all that a controller knows.
type view struct {
	pod    pod
	target template
}

// A reaction is what a controller makes of a view.
type reaction struct {
	phase   inplace.Phase
	reason  inplace.Reason
	requeue time.Duration
	// writes has the pod after each write. Those after the first come only from Step.After, so a lost
	// reply, a conflict or a restart of the controller can cut the list short anywhere.
	writes []pod
	// endsDone says that Step.After gave Done after the last of them.
	endsDone bool
}

func (r reaction) equal(other reaction) bool {
	return r.phase == other.phase && r.reason == other.reason && r.requeue == other.requeue &&
		r.endsDone == other.endsDone && slices.Equal(r.writes, other.writes)
}

// A variant overrules the engine, whose reaction it is given.
type variant func(*server, view, reaction) reaction

// A controller runs the engine, and remembers what that said.
type controller struct {
	*server
	cluster   inplace.Cluster
	codes     []int32
	variant   variant
	follow    bool
	targets   map[template]*inplace.Target
	reactions map[view][]reaction
}

func (c *controller) target(t template) (target *inplace.Target, err error) {
	if c.targets[t] == nil {
		options := inplace.TargetOptions{SettlePeriod: settle, Deadline: never}
		if c.env == envRestart {
			options.StaleEnv = inplace.StaleEnvRestart
		}
		c.targets[t], err = inplace.NewTarget(c.template(t), options)
	}
	return c.targets[t], err
}

// react returns each reaction that some exit code leads to. So states need not hold a code.
func (c *controller) react(v view) ([]reaction, error) {
	reactions, known := c.reactions[v]
	if known {
		return reactions, nil
	}
	codes := c.codes
	if shown := v.pod.status; shown.id == 0 || shown.id == 1 && shown.running {
		codes = codes[:1]
	}
	for _, code := range codes {
		r, err := c.reconcile(v, code)
		if err != nil {
			return nil, err
		}
		if c.variant != nil {
			r = c.variant(c.server, v, r)
		}
		if !slices.ContainsFunc(reactions, r.equal) {
			reactions = append(reactions, r)
		}
	}
	c.reactions[v] = reactions
	return reactions, nil
}

// reconcile sends the engine's write, and those that Step.After offers if admission has interfered or the
// scenario says to follow it. Otherwise the next write is the reaction to another view.
func (c *controller) reconcile(v view, code int32) (r reaction, err error) {
	const mostWrites = 8
	target, err := c.target(v.target)
	if err != nil {
		return r, err
	}
	p := v.pod
	step, err := inplace.NextStep(c.render(p, code), target, c.cluster, now())
	for range mostWrites {
		if err == nil && step.WantsGeneration() {
			step, err = step.WithGeneration(int64(p.status.observed))
		}
		if len(r.writes) == 0 {
			r.phase, r.reason, r.requeue = step.Phase, step.Reason, step.RequeueAfter
		} else {
			r.endsDone = step.Phase == inplace.Done
		}
		if err != nil || step.Write == nil {
			return r, err
		}
		answer, sendErr := c.apply(p, step.Write)
		if sendErr != nil && !apierrors.IsForbidden(sendErr) {
			return r, sendErr
		}
		if answer != p && !step.Write.DryRun {
			p, r.writes = answer, append(r.writes, answer)
		}
		interfered := c.admission != admits && bytes.Contains(step.Write.Patch, []byte(questionKey))
		switch {
		case sendErr != nil:
			step, err = step.After(nil, sendErr)
		case interfered || c.follow || len(r.writes) == 0:
			step, err = step.After(c.render(answer, code), nil)
		default:
			return r, nil
		}
	}
	return r, errors.New("one write follows another without end")
}
