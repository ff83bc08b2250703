package plan

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/observe"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A planner fills in one [Work].
type planner struct {
	*Work
	// imagined says that the pod stands for a template, and is taken to run on a willing node.
	imagined bool
	cluster  kuberules.Cluster
	now      time.Time
	readable readable
	// restarts has how far each unfinished restart has got.
	restarts map[string]observe.RestartFacts
	// settingsKey is a label or an annotation that changes and asks for a restart.
	settingsKey string
}

// ForPod plans for a live pod. The record is as the kubelet's progress has left it.
func ForPod(pod *corev1.Pod, t *target.Target, from Baseline, r record.Record, facts *observe.Facts, cluster kuberules.Cluster, now time.Time) *Work {
	p := planner{Work: &Work{pod: pod, target: t, record: r, Baseline: from}, restarts: facts.Restarts, cluster: cluster, now: now}
	if !t.IsNone {
		p.compare()
	}
	return p.Work
}

// ForTemplates plans for a pod that runs exactly as from says.
func ForTemplates(from, to *target.Target, cluster kuberules.Cluster) (api.Plan, error) {
	if !from.IsPrepared() || !to.IsPrepared() {
		return api.Plan{}, errors.New("a target is nil or was not made by NewTarget")
	}
	baseline, err := baselineOfTemplate(from, to)
	if err != nil {
		return api.Plan{}, err
	}
	p := planner{
		Work:     &Work{pod: from.ImaginedPod(), target: to, Baseline: baseline},
		imagined: true, cluster: cluster,
	}
	p.compare()
	return p.Conclude(nil)
}

func (p *planner) compare() {
	for _, path := range p.Baseline.immutable {
		p.add(path, outcome.EffectRecreate, reason.ImmutableField, "cannot change on a running pod")
	}
	p.compareMetadata()
	p.compareTolerations()
	p.compareDeadline()
	for c := range podview.Containers(&p.target.Template.Spec) {
		p.compareContainer(c)
	}
	p.finish()
}

// finish plans what follows from the containers' changes together.
func (p *planner) finish() {
	p.comparePodLevel()
	p.checkQoS()
	p.checkIncreases()
	p.checkSettings()
	p.checkMemoryVolumes()
	p.compareEnv()
	if len(p.Containers) > 1 {
		// The server refuses a patch that lists containers in another order than the pod's.
		order := map[string]int{}
		for c := range podview.Containers(&p.pod.Spec) {
			order[c.Name] = len(order)
		}
		slices.SortFunc(p.Containers, func(a, b *ContainerWork) int { return cmp.Compare(order[a.Name], order[b.Name]) })
	}
	p.noteContainers()
}

func (p *planner) add(path string, effect api.Effect, why api.Reason, message string) {
	p.Changes = append(p.Changes, api.Change{Path: path, Effect: effect, Reason: why, Message: message})
	p.templateChanged = p.templateChanged || effect != outcome.EffectIgnored
}

func (p *planner) addAlreadySet(path string) {
	p.add(path, outcome.EffectLive, reason.AlreadySet, "the pod's spec has this already")
}

// workFor returns the entry for c, which it adds if need be.
func (p *planner) workFor(c podview.Container) *ContainerWork {
	if work := p.Container(c.Name); work != nil {
		return work
	}
	work := &ContainerWork{Container: c, Status: podview.StatusOf(p.pod, c.Name), Priority: p.target.Options.Priorities[c.Name]}
	p.Containers = append(p.Containers, work)
	return work
}

// scheduled reports whether a kubelet may have started something.
func (p *planner) scheduled() bool { return p.imagined || p.pod.Spec.NodeName != "" }

// kubeletHas says yes when it cannot tell, and notes the doubt: that must not read as a reason to
// recreate.
func (p *planner) kubeletHas(behaviour kuberules.Minor) bool {
	if !p.scheduled() {
		return true
	}
	has, err := p.askKubelet(behaviour)
	p.unknown = cmp.Or(p.unknown, err)
	return has || err != nil
}

// kubeletLacks is for a rule that holds only where the caller supplies the kubelet's version. A
// lookup that fails is still a doubt.
func (p *planner) kubeletLacks(behaviour kuberules.Minor) bool {
	if !p.scheduled() {
		return false
	}
	has, err := p.askKubelet(behaviour)
	if !errors.Is(err, kuberules.ErrKubeletUnknown) {
		p.unknown = cmp.Or(p.unknown, err)
	}
	return !has && err == nil
}

func (p *planner) askKubelet(behaviour kuberules.Minor) (bool, error) {
	p.Wants.Kubelet = p.Wants.Kubelet || p.cluster.WantsKubelet(behaviour)
	return p.cluster.KubeletHas(behaviour)
}

// nodeLacks says no where the node's features are unknown: the server then has the last word. A
// lookup that fails is still a doubt.
func (p *planner) nodeLacks(feature kuberules.Feature) bool {
	if !p.scheduled() {
		return false
	}
	p.Wants.Features = p.cluster.NodeFeatures == nil && p.cluster.FeaturesErr == nil
	p.unknown = cmp.Or(p.unknown, p.cluster.FeaturesErr)
	return p.cluster.NodeLacks(feature)
}

func arrow(from, to string) string { return cmp.Or(from, "none") + " → " + cmp.Or(to, "none") }
