package kubeblocks

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/record"
)

// A decision is the next step of one pod's update in place.
type decision struct {
	inplace.Step
	target *inplace.Target
}

func (e engine) decide(ctx context.Context, pod *corev1.Pod, t *inplace.Target) (decision, error) {
	// A patch names the version of the pod that it is for. With this UID, it lands on none.
	named := *pod
	named.UID, named.ResourceVersion = cmp.Or(pod.UID, "uncreated"), cmp.Or(pod.ResourceVersion, "1")
	step, err := e.NextStep(ctx, &named, t)
	step.Pod = pod
	return decision{Step: step, target: t}, err
}

// changesPod reports whether anything of the target is left to write. The other writes only see an update to its end.
func (d decision) changesPod() bool { return slices.ContainsFunc(d.Plan.Changes, isOwed) }

func isOwed(c inplace.Change) bool {
	return c.Effect != inplace.EffectIgnored && c.Reason != inplace.ReasonAlreadySet
}

// needsPolicy reports whether the plan has a change that the workload's policies have a say in. A toleration
// is none: KubeBlocks never compared those, so under ReCreate one that it had left out would cost every pod.
func (d decision) needsPolicy() bool {
	return slices.ContainsFunc(d.Plan.Changes, func(c inplace.Change) bool { return isOwed(c) && c.Reason != inplace.ReasonTolerationChanged })
}

// writesMetadata reports whether this write has the desired labels and annotations, and so the configuration's hash.
func (d decision) writesMetadata() bool {
	return slices.ContainsFunc(d.Changes(), func(c inplace.Change) bool { return strings.HasPrefix(c.Path, "metadata.") })
}

// needsSwitchover reports whether this is the write that takes a serving pod down, for the restart of
// a container other than the agents. If the pod is down for an agent's image alone, it is the write that
// adds such a container. An update has one such write, even if it restarts twice.
func (d decision) needsSwitchover(agents []string) (bool, error) {
	if d.Write == nil || d.Write.DryRun || !slices.ContainsFunc(d.Plan.Restarts, func(name string) bool { return !slices.Contains(agents, name) }) {
		return false, nil
	}
	next, err := d.Write.Preview(d.Pod)
	if err != nil {
		return false, err
	}
	// A resize carries no record, so the write before it is the one that marks the pod.
	if !inplace.Unavailable(d.Pod) {
		return inplace.Unavailable(next), nil
	}
	agent, before := restartsOn(d.Pod, agents)
	_, after := restartsOn(next, agents)
	return agent && !before && after, nil
}

// restartsOn reports whether the pod's update has written an agent's image, and whether it has a restart
// of any other container, be it owed, under way or done. An agent's resize does not count: its record
// does not say whether an image is to follow, for which the switchover would be done already.
func restartsOn(pod *corev1.Pod, agents []string) (agent, other bool) {
	r, err := record.Read(pod.Annotations, record.KeysOf("").Progress)
	if err != nil || r.State() != record.Disrupting {
		return false, false
	}
	for name, c := range r.Containers() {
		if slices.Contains(agents, name) {
			agent = agent || c.Restart.ChangesImage()
		} else if c.Updated || c.Image != "" || c.RestartOwed || c.Restart != nil && c.Restart.By != record.Stranger || c.Resize != nil && c.Resize.Restarts {
			other = true
		}
	}
	return agent, other
}
