// Package sequence chooses the next action for a pod, as a value. next.go has every choice, in
// order; the other files hold what it asks and what it makes.
package sequence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// Input is all that a choice depends on.
type Input struct {
	Pod     *corev1.Pod
	Target  *target.Target
	Cluster kuberules.Cluster
	Now     time.Time
	// Generation is for Go types that lack status.observedGeneration.
	Generation ack.Reading
	// Hold says to start nothing.
	Hold bool
	// KeepPull says that the Puller cannot clean up now, so the record of its work has to stay.
	KeepPull bool
}

// statusIsFrozen reports whether the kubelet has stopped publishing the pod's status. Up to 1.31 it does
// that behind an infeasible resize.
func (in *Input) statusIsFrozen() bool {
	return in.Cluster.Resize == kuberules.ResizeThroughPod && podview.ResizeReportOf(in.Pod).State == podview.Infeasible
}

// State is all that is known of one version of a pod. Nothing changes it once it is made.
type State struct {
	Input
	// Stamp is the target's.
	Stamp *record.Encoded
	// Stored is the record as the pod has it, and Record the same brought up to date.
	Stored, Record record.Record
	Facts          observe.Facts
	Work           *plan.Work
	// Plan is zero if PlanErr says why there is none.
	Plan    api.Plan
	PlanErr error

	// envWait is for the containers whose values have come back.
	envWait api.Status
}

// IsSettled is the quick test that nearly every reconcile ends with. Where it says no, [Assess] has
// the last word. stamp is the target's.
func IsSettled(pod *corev1.Pod, t *target.Target, stamp *record.Encoded) bool {
	if !t.IsWrittenTo(pod, stamp) || len(podview.GatesToOpen(pod, t.Options.Gate)) > 0 {
		return false
	}
	for key := range t.Options.Labels {
		if !podview.SameEntry(pod.Labels, t.Options.Labels, key) {
			return false
		}
	}
	text, updated := pod.Annotations[t.Keys.Progress]
	return !updated || podview.AllRunning(pod) && record.IsDone(text)
}

// Assess takes a pod through the stages before the choice: it observes, and then plans.
func Assess(in Input) (*State, error) {
	stored, err := record.Read(in.Pod.Annotations, in.Target.Keys.Progress)
	if err != nil {
		return nil, err
	}
	return assess(in, stored)
}

// AssessPlan is [Assess] for a caller that wants only the plan. History has no bearing on that, and
// decoding it would be a quarter of the work.
func AssessPlan(in Input) (*State, error) {
	if record.IsDone(in.Pod.Annotations[in.Target.Keys.Progress]) {
		return assess(in, record.Record{})
	}
	return Assess(in)
}

func assess(in Input, stored record.Record) (*State, error) {
	in.Now = in.Now.UTC().Truncate(time.Millisecond)
	stamp, err := in.Target.StampToPlan(in.Pod)
	if err != nil {
		return nil, err
	}
	baseline, err := plan.BaselineOf(in.Pod, in.Target, stamp)
	if err != nil {
		return nil, err
	}
	s, options := State{Input: in, Stamp: stamp, Stored: stored}, &in.Target.Options
	generation := in.Generation
	generation.Made = generation.Made || in.Cluster.Version != nil && !kuberules.ObservesGeneration.In(in.Cluster.Version)
	s.Facts = observe.Pod(in.Pod, &s.Stored, in.Now, observe.Options{
		SettlePeriod: options.SettlePeriod, Gate: options.Gate, Frozen: in.statusIsFrozen(), Witness: options.Witness,
		GracePeriod: options.GracePeriod, CanAsk: true, Generation: generation,
		TrustStarted: in.Cluster.Version != nil && !kuberules.InheritsStarted.In(in.Cluster.Version),
	})
	observed := s.withDroppedImages()
	s.Work = plan.ForPod(in.Pod, in.Target, baseline, observed, &s.Facts, in.Cluster, in.Now)

	draft := observed.Edit()
	for _, look := range s.Work.EnvLooks {
		if c, _ := podview.Find(&in.Pod.Spec, look.Name); draft.ReviewEnv(look) {
			waiting := s.Facts.AwaitEnv(c, draft.Container(c.Name))
			s.envWait, s.Facts.InDoubt, s.Facts.Asks = outcome.Worst(s.envWait, waiting), true, s.Facts.Asks || waiting.Phase != ""
			if waiting.Phase == "" {
				draft.ForgetEnv(c.Name)
			}
		}
	}
	if draft.Refusal() != nil && !in.Target.IsNone && s.Work.Outdates(&s.Facts, &draft.Record, in.Target.ID(stamp)) {
		draft.LiftRefusal()
	}
	s.reviewPauses(&draft)
	state := s.with(draft.Record)
	if state.PlanErr == nil && state.Plan.Verdict != outcome.UpToDate {
		// Without every owner's record, a gate that we closed could never be opened again.
		if _, err := observe.OthersDrain(in.Pod, in.Target.Keys.Progress, in.Now); err != nil {
			state.Plan, state.PlanErr = api.Plan{}, err
		}
	}
	return state, nil
}

// withDroppedImages stalls on an image that the server did not change, even if its answer was
// lost. Admission may also have rewritten the new name into the old one, which is no loss.
func (s *State) withDroppedImages() record.Record {
	if len(s.Facts.Dropped) == 0 {
		return s.Facts.Record
	}
	draft, options := s.Facts.Record.Edit(), &s.Target.Options
	for _, c := range s.Facts.Dropped {
		draft.OweRestart(c.Name, slices.Contains(options.Restart.Containers, c.Name))
		if want := s.Target.Contents.Images[c.Name]; draft.Container(c.Name).Image != want && options.IsSameImage(c.Image, want) {
			draft.OweImage(c.Name, "")
		} else if draft.Refusal() == nil {
			draft.Refuse(s.refusal(Dropped([]string{c.ImagePath()})))
		}
	}
	return draft.Record
}

// with returns the state that has this record, and the plan that follows from it.
func (s State) with(r record.Record) *State {
	s.Record = r
	s.Plan, s.PlanErr = s.Work.Conclude(s.Work.Obstacles(&s.Facts, &s.Record))
	return &s
}
