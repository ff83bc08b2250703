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
}

func (r reaction) equal(other reaction) bool {
	return r.phase == other.phase && r.reason == other.reason && r.requeue == other.requeue && slices.Equal(r.writes, other.writes)
}

// A variant overrules the engine, whose reaction it is given.
type variant func(*server, view, reaction) reaction

// A controller runs the engine, and remembers what that said.
type controller struct {
	*server
	cluster   inplace.Cluster
	codes     []int32
	variant   variant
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

func (c *controller) nextStep(v view, code int32) (inplace.Step, error) {
	target, targetErr := c.target(v.target)
	read, readErr := c.render(v.pod, code)
	if err := errors.Join(targetErr, readErr); err != nil {
		return inplace.Step{}, err
	}
	step, err := inplace.NextStep(read, target, c.cluster, now())
	return informed(step, err, v.pod)
}

func informed(step inplace.Step, err error, p pod) (inplace.Step, error) {
	if w, ok := any(step).(interface {
		WantsGeneration() bool
		WithGeneration(int64) (inplace.Step, error)
	}); ok && err == nil && w.WantsGeneration() {
		return w.WithGeneration(int64(p.status.observed))
	}
	return step, err
}

// reconcile sends the engine's write. It follows Step.After for as long as admission interferes. Once a
// write has landed whole, the next step is the reaction to another view.
func (c *controller) reconcile(v view, code int32) (reaction, error) {
	step, err := c.nextStep(v, code)
	r := reaction{phase: step.Phase, reason: step.Reason}
	if step.RequeueAfter < never/2 {
		r.requeue = step.RequeueAfter
	}
	for tries := 0; err == nil && step.Write != nil; tries++ {
		if tries == 5 {
			return r, errors.New("the engine keeps sending what admission does not take")
		}
		answer, sendErr := c.apply(v.pod, step.Write)
		if sendErr != nil && !apierrors.IsForbidden(sendErr) {
			return r, sendErr
		}
		if answer != v.pod && !step.Write.DryRun {
			v.pod, r.writes = answer, append(r.writes, answer)
		}
		interfered := c.admission != admits && bytes.Contains(step.Write.Patch, []byte(`"tolerations":[`))
		if !interfered && !step.Write.DryRun {
			break
		}
		read, readErr := c.render(answer, code)
		if readErr != nil {
			return r, readErr
		}
		if sendErr != nil {
			read = nil
		}
		step, err = step.After(read, sendErr)
		step, err = informed(step, err, v.pod)
		if len(r.writes) == 0 && step.Write == nil {
			// Nothing has changed, so this step is the whole reaction.
			r.phase, r.reason = step.Phase, step.Reason
			if step.RequeueAfter < never/2 {
				r.requeue = step.RequeueAfter
			}
		}
	}
	return r, err
}
