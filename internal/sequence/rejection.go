package sequence

import (
	"errors"
	"strings"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

// A Rejection says that the server did not take a [Resize] or a [Commit].
type Rejection struct {
	Reason  api.Reason
	Message string
	// Resize says which of the two it was.
	Resize bool
	// Paths has the values that the server dropped from a write which it accepted.
	Paths []string
	// Err is for the caller, where a refusal is an error as well as a stall.
	Err error
}

// Dropped returns the rejection of a write that was accepted without the values at paths.
func Dropped(paths []string) Rejection {
	return Rejection{
		Reason: reason.ChangeDropped, Paths: paths,
		Message: "the server accepted the write, but did not take the new value of " + strings.Join(paths, ", "),
	}
}

func (s *State) refusal(r Rejection) record.Refusal {
	return record.Refusal{Target: s.Target.ID(s.Stamp), Resize: r.Resize, Failure: record.NewFailure(string(r.Reason), r.Message, s.Now)}
}

// AfterRejection records the rejection, reopens the gate and ends the pass. sent is the state that
// the write was made from, and s that of the pod as the write has left it.
func AfterRejection(sent, s *State, rejection Rejection) Action {
	c := s.chooser(&s.Record)
	for _, path := range rejection.Paths {
		if !podview.IsImagePath(path) {
			c.draft.Unconfirm(path, sent.Work.BeforeChange(path))
		} else if work := sent.Work.Container(podview.ContainerAt(path)); work != nil && work.RunsOnce() {
			// No restart is recorded for these, from which the next pass could tell.
			c.draft.OweImage(work.Name, work.Applied)
		}
	}
	for _, look := range s.Work.EnvLooks {
		if env := s.Stored.Container(look.Name).Env; sent.Record.Container(look.Name).Env == nil && env.Values == look.Present {
			// The change that was noted has not reached the pod.
			c.draft.ForgetEnv(look.Name)
		}
	}
	c.noteAllIfUnstamped()
	c.draft.Refuse(s.refusal(rejection))

	c.State = s.with(c.draft.Record)
	if outcome.NeedsNewPod(c.Plan) {
		return s.withinRoom(c.rest(c.impossible()).last(rejection.Err))
	}
	return s.withinRoom(c.rest(c.refused()).last(errors.Join(rejection.Err, c.PlanErr)))
}

// AfterRefusedQuestion records the question of an [Ask] whose toleration the server has refused. The pod's
// generation then falls short of it, as if admission had dropped the toleration, and other means are tried.
func AfterRefusedQuestion(asked Action) Action {
	asked.Kind = Save
	return asked
}

// AfterDryRun lifts a refusal whose write the server would now take. It waits a little first, so
// that a server which passes every dry run and fails every write cannot make us drain the pod in a
// tight loop.
func AfterDryRun(s *State) Action {
	if s.PlanErr != nil {
		return Action{Kind: Wait, Err: s.PlanErr}
	}
	c := s.chooser(&s.Record)
	status := c.pending("the server would now accept the change")
	if left := c.draft.Refusal().Since.Add(c.options.SettlePeriod).Sub(c.Now); left > 0 {
		status.RequeueAfter = left
		return c.action(Wait, status)
	}
	c.draft.LiftRefusal()
	return c.action(Save, status)
}

// dryRun offers all of the write that was refused.
func (c *chooser) dryRun(status api.Status) Action {
	action := c.sendResize(status, c.Work.Resizes())
	if !c.draft.Refusal().Resize {
		action = c.action(Commit, status)
		action.Values = c.values(c.Work.Containers)
	}
	action.DryRun = true
	return action
}
