package inplace

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/sequence"
)

// A Verdict says how a pod gets to its target.
type Verdict = api.Verdict

const (
	// UpToDate means that no field of the template is left to write. The pod still has to be
	// reconciled: its gate may need opening, and only the phase [Done] says that it has finished.
	UpToDate Verdict = outcome.UpToDate
	// InPlace means that every change can be made on the running pod.
	InPlace Verdict = outcome.InPlace
	// Recreate means that at least one change needs a new pod.
	Recreate Verdict = outcome.Recreate
	// Blocked takes the place of Recreate under the policy [InPlaceOnly].
	Blocked Verdict = outcome.Blocked
)

// An Effect is what one change does to a pod.
type Effect = api.Effect

const (
	// EffectLive means that it applies while everything keeps running.
	EffectLive Effect = outcome.EffectLive
	// EffectRestart means that a container restarts.
	EffectRestart Effect = outcome.EffectRestart
	// EffectNextRun means that it takes effect only when a container next starts.
	EffectNextRun Effect = outcome.EffectNextRun
	// EffectIgnored means that an option leaves it unmade.
	EffectIgnored Effect = outcome.EffectIgnored
	// EffectRecreate means that it needs a new pod.
	EffectRecreate Effect = outcome.EffectRecreate
)

// A Change is one field that differs.
type Change = api.Change

// A Plan says what it takes to bring a pod to a target.
type Plan = api.Plan

// ErrNoBaseline means that nothing says which template a pod was made from. It is never a reason
// to recreate the pod.
var ErrNoBaseline = plan.ErrNoBaseline

// Compare plans, with no pod at hand, for one that runs exactly as from says, under the options
// of to. A live pod can get another verdict: for its age, its node or what admission added.
func Compare(from, to *Target, cluster Cluster) (Plan, error) {
	return plan.ForTemplates(from.internal(), to.internal(), kuberules.Cluster{Cluster: cluster})
}

// PlanPod plans for a live pod. It compares the template last applied with the target, so what
// admission or another controller did to the pod is not a change. During an update, the plan
// holds what is left to write.
func PlanPod(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (Plan, error) {
	p, _, err := planPod(sequence.Input{Pod: pod, Target: target.internal(), Cluster: kuberules.Cluster{Cluster: cluster}, Now: now})
	return p, err
}

// planPod returns no state for a pod that is settled.
func planPod(in sequence.Input) (Plan, *sequence.State, error) {
	stamp, err := in.Target.StampToPlan(in.Pod)
	if err != nil {
		return Plan{}, nil, err
	}
	if sequence.IsSettled(in.Pod, in.Target, stamp) {
		return plan.UpToDate(), nil, nil
	}
	state, err := sequence.AssessPlan(in)
	if err != nil {
		return Plan{}, nil, err
	}
	return state.Plan, state, state.PlanErr
}
