package inplace

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/sequence"
)

// A Verdict says how a pod gets to its target.
type Verdict string

const (
	// UpToDate means that no field of the template is left to write. The pod still has to be
	// reconciled: its gate may need opening, and only the phase [Done] says that it has finished.
	UpToDate Verdict = "UpToDate"
	// InPlace means that every change can be made on the running pod.
	InPlace Verdict = "InPlace"
	// Recreate means that at least one change needs a new pod.
	Recreate Verdict = "Recreate"
	// Blocked takes the place of Recreate under the policy [InPlaceOnly].
	Blocked Verdict = "Blocked"
)

// An Effect is what one change does to a pod.
type Effect string

const (
	// EffectLive means that it applies while everything keeps running.
	EffectLive Effect = "Live"
	// EffectRestart means that a container restarts.
	EffectRestart Effect = "Restart"
	// EffectNextRun means that it takes effect only when a container next starts.
	EffectNextRun Effect = "NextRun"
	// EffectIgnored means that an option leaves it unmade.
	EffectIgnored Effect = "Ignored"
	// EffectRecreate means that it needs a new pod.
	EffectRecreate Effect = "Recreate"
)

// A Change is one field that differs.
type Change struct {
	// Path names the field, such as "spec.containers[db].image".
	Path   string `json:"path"`
	Effect Effect `json:"effect"`
	Reason Reason `json:"reason"`
	// Message is for people, and may be reworded in any release.
	Message string `json:"message"`
}

// Container names the container or init container that the field belongs to. It is empty for a
// field of the pod.
func (c Change) Container() string {
	if name := podview.ContainerAt(c.Path); name != podview.WholeName {
		return name
	}
	return ""
}

func (c Change) String() string {
	return fmt.Sprintf("%s: %s (%s, %s)", c.Path, c.Message, c.Effect, c.Reason)
}

// A Plan says what it takes to bring a pod to a target.
type Plan struct {
	Verdict Verdict `json:"verdict"`
	// Restarts names the containers that will restart, in the pod's order. It is empty unless
	// the verdict is InPlace.
	Restarts []string `json:"restarts"`
	// Changes is sorted by path.
	Changes []Change `json:"changes"`
	// Notes is sorted by path. It is empty unless the verdict is InPlace.
	Notes []Note `json:"notes,omitempty"`
}

// Disrupts reports whether carrying the plan out takes the pod out of service.
func (p Plan) Disrupts() bool { return p.Verdict == Recreate || len(p.Restarts) > 0 }

// String gives the verdict, and then each change and each note on a line of its own.
func (p Plan) String() string {
	var b strings.Builder
	b.WriteString(string(p.Verdict))
	switch {
	case len(p.Restarts) > 0:
		b.WriteString(", restarting " + strings.Join(p.Restarts, ", "))
	case p.Verdict == InPlace:
		b.WriteString(", with no restart")
	}
	for _, change := range p.Changes {
		b.WriteString("\n  " + change.String())
	}
	for _, note := range p.Notes {
		b.WriteString("\n  note: " + note.String())
	}
	return b.String()
}

// ErrNoBaseline means that nothing says which template a pod was made from. It is never a reason
// to recreate the pod.
var ErrNoBaseline = plan.ErrNoBaseline

// Compare plans, with no pod at hand, for one that runs exactly as from says, under the options
// of to. A live pod can get another verdict: for its age, its node or what admission added.
func Compare(from, to *Target, cluster Cluster) (Plan, error) {
	p, err := plan.ForTemplates(from.internal(), to.internal(), cluster.internal())
	return exportPlan(p), err
}

// PlanPod plans for a live pod. It compares the template last applied with the target, so what
// admission or another controller did to the pod is not a change. During an update, the plan
// holds what is left to write.
func PlanPod(pod *corev1.Pod, target *Target, cluster Cluster, now time.Time) (Plan, error) {
	p, _, err := planPod(sequence.Input{Pod: pod, Target: target.internal(), Cluster: cluster.internal(), Now: now})
	return p, err
}

// planPod returns no state for a pod that is settled.
func planPod(in sequence.Input) (Plan, *sequence.State, error) {
	stamp, err := in.Target.StampFor(in.Pod)
	if err != nil {
		return Plan{}, nil, err
	}
	if sequence.IsSettled(in.Pod, in.Target, stamp) {
		return exportPlan(plan.Plan{Verdict: plan.UpToDate}), nil, nil
	}
	state, err := sequence.AssessPlan(in)
	if err != nil {
		return Plan{}, nil, err
	}
	return exportPlan(state.Plan), state, state.PlanErr
}
