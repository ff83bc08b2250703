package inplace

import (
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// The public types are real, so that godoc shows their fields. This file carries values between
// them and the engine's own.

var errNilPod = target.ErrNilPod

func exported(prepared *target.Target, err error) (*Target, error) {
	if err != nil {
		return nil, err
	}
	return &Target{prepared}, nil
}

// internal is nil for a nil target. For the zero one, it is a target that is not prepared.
func (t *Target) internal() *target.Target {
	switch {
	case t == nil:
		return nil
	case t.prepared == nil:
		return &target.Target{}
	}
	return t.prepared
}

func (o TargetOptions) internal() target.Options {
	return target.Options{
		Policy: target.Policy(o.Policy), IgnoreResources: o.IgnoreResources, Accept: target.Accept(o.Accept),
		Keys: target.Keys{
			KeyClasses: kuberules.KeyClasses{Live: o.Keys.Live, Restart: o.Keys.Restart, Recreate: o.Keys.Recreate}, Unlisted: kuberules.KeyClass(o.Keys.Unlisted),
		},
		StuckResize: target.StuckResize{
			Infeasible: target.Remedy(o.StuckResize.Infeasible), Deferred: target.Remedy(o.StuckResize.Deferred), Failing: target.Remedy(o.StuckResize.Failing),
		},
		IgnoreInitResources: o.IgnoreInitResources, StaleEnv: target.StaleEnv(o.StaleEnv),
		Labels: o.Labels, Restart: target.Restart(o.Restart), Priorities: o.Priorities, PrePull: o.PrePull,
		Gate: o.Gate, GracePeriod: o.GracePeriod, Deadline: o.Deadline, ResizeDeadline: o.ResizeDeadline, SettlePeriod: o.SettlePeriod,
		Pauses: internalPoints(o.Pauses), PauseDeadline: o.PauseDeadline,
		StaleEnvRules: internalRules(o.StaleEnvRules), NoDrain: o.NoDrain, RecreateOnExtraResources: o.RecreateOnExtraResources,
		Owner: o.Owner, SameImage: o.SameImage, Witness: o.Witness,
	}
}

func (c Cluster) internal() kuberules.Cluster {
	return kuberules.Cluster{Version: c.Version, Resize: kuberules.ResizeRoute(c.Resize), Kubelet: c.Kubelet, Features: kuberules.Features(c.NodeFeatures)}
}

func (s Status) internal() outcome.Status {
	return outcome.Status{
		Phase: outcome.Phase(s.Phase), Reason: reason.Code(s.Reason), Message: s.Message, Since: s.Since, RequeueAfter: s.RequeueAfter,
	}
}

func exportStatus(s outcome.Status) Status {
	return Status{Phase: Phase(s.Phase), Reason: Reason(s.Reason), Message: s.Message, Since: s.Since, RequeueAfter: s.RequeueAfter}
}

// exportPlan gives a plan empty lists rather than nil ones, for the sake of JSON.
func exportPlan(p plan.Plan) Plan {
	if p.Verdict == "" {
		return Plan{}
	}
	public := Plan{Verdict: Verdict(p.Verdict), Restarts: p.Restarts, Changes: make([]Change, len(p.Changes))}
	if p.Restarts == nil {
		public.Restarts = []string{}
	}
	for i, c := range p.Changes {
		public.Changes[i] = Change{Path: c.Path, Effect: Effect(c.Effect), Reason: Reason(c.Reason), Message: c.Message}
	}
	for _, n := range p.Notes {
		public.Notes = append(public.Notes, Note{Path: n.Path, Code: NoteCode(n.Code), Message: n.Message})
	}
	return public
}
