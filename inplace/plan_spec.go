package inplace

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/record"
)

const (
	tolerationsPath = "spec.tolerations"
	deadlinePath    = "spec.activeDeadlineSeconds"
)

func (p *planner) compareDeadline() {
	want, live := p.target.values.ActiveDeadlineSeconds, ptr.Deref(p.pod.Spec.ActiveDeadlineSeconds, 0)
	applied := p.applied.ActiveDeadlineSeconds
	if p.unconfirmed(deadlinePath) {
		applied = live
	}
	if applied == want || p.reverted(deadlinePath) {
		return
	}
	message := arrow(seconds(live), seconds(want))
	lowered := want != 0 && (applied == 0 || want < applied)
	started := p.pod.Status.StartTime
	switch {
	case live == want, lowered && live != 0 && live < want:
		p.addAlreadySet(deadlinePath)
	case want == 0, live != 0 && want > live:
		p.add(deadlinePath, EffectRecreate, ReasonDeadlineRaised, message+"; it can only be set or lowered")
	case started != nil && p.now.Sub(started.Time).Seconds() >= float64(want):
		// The pod's age is known only by the node's clock, so skew can blur this one test.
		p.add(deadlinePath, EffectRecreate, ReasonDeadlinePassed, message+"; the pod is older, and would fail at once")
	default:
		p.add(deadlinePath, EffectLive, ReasonDeadlineLowered, message)
		p.deadline = want
	}
}

func (p *planner) compareTolerations() {
	if p.reverted(tolerationsPath) {
		return
	}
	applied, want, unconfirmed := p.applied.Tolerations, p.target.values.Tolerations, p.unconfirmed(tolerationsPath)
	for _, t := range applied {
		switch {
		case findToleration(want, t) >= 0:
		case findLiveToleration(p.pod.Spec.Tolerations, t) < 0:
			p.addAlreadySet(tolerationPath(t))
		default:
			p.add(tolerationPath(t), EffectRecreate, ReasonTolerationRemoved, "removed; a pod cannot lose a toleration")
		}
	}
	for _, t := range want {
		if i := findToleration(applied, t); i < 0 || unconfirmed || !ptr.Equal(applied[i].Seconds, t.Seconds) {
			p.planToleration(t)
		}
	}
}

// planToleration edits a copy of the live list, because a patch replaces the whole of it.
func (p *planner) planToleration(t record.Toleration) {
	i := findLiveToleration(p.pod.Spec.Tolerations, t)
	if i >= 0 && ptr.Equal(p.pod.Spec.Tolerations[i].TolerationSeconds, t.Seconds) {
		p.addAlreadySet(tolerationPath(t))
		return
	}
	if p.tolerations == nil {
		p.tolerations = slices.Clone(p.pod.Spec.Tolerations)
	}
	if i = findLiveToleration(p.tolerations, t); i >= 0 {
		p.add(tolerationPath(t), EffectLive, ReasonTolerationChanged, arrow(lasting(p.tolerations[i].TolerationSeconds), lasting(t.Seconds)))
		p.tolerations[i].TolerationSeconds = t.Seconds
		return
	}
	p.add(tolerationPath(t), EffectLive, ReasonTolerationChanged, "added")
	// Of the tolerations that match a taint, the first one decides when the pod is evicted. So ours
	// goes ahead of such as admission's 300 seconds, which a new pod would have after it or not at all.
	i = slices.IndexFunc(p.tolerations, func(live corev1.Toleration) bool {
		return live.Effect == corev1.TaintEffectNoExecute && cmp.Or(t.Effect, live.Effect) == live.Effect &&
			cmp.Or(t.Key, live.Key) == live.Key && findToleration(p.target.values.Tolerations, tolerationOf(live)) < 0
	})
	if i < 0 {
		i = len(p.tolerations)
	}
	p.tolerations = slices.Insert(p.tolerations, i, corev1.Toleration{
		Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect, TolerationSeconds: t.Seconds,
	})
}

func findLiveToleration(list []corev1.Toleration, t record.Toleration) int {
	return slices.IndexFunc(list, func(live corev1.Toleration) bool {
		return compareTolerations(tolerationOf(live), t) == 0
	})
}

// tolerationSet sorts a list and drops its repeats. Of two that differ only in their seconds,
// the first is the one that Kubernetes obeys.
func tolerationSet(list []corev1.Toleration) []record.Toleration {
	var set []record.Toleration
	for _, t := range list {
		set = append(set, tolerationOf(t))
	}
	slices.SortStableFunc(set, compareTolerations)
	return slices.CompactFunc(set, func(a, b record.Toleration) bool { return compareTolerations(a, b) == 0 })
}

func tolerationOf(t corev1.Toleration) record.Toleration {
	return record.Toleration{
		Key: t.Key, Operator: cmp.Or(t.Operator, corev1.TolerationOpEqual), Value: t.Value, Effect: t.Effect,
		Seconds: t.TolerationSeconds,
	}
}

// compareTolerations leaves out the seconds, which are all that can change.
func compareTolerations(a, b record.Toleration) int {
	return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Operator, b.Operator),
		cmp.Compare(a.Value, b.Value), cmp.Compare(a.Effect, b.Effect))
}

func findToleration(set []record.Toleration, t record.Toleration) int {
	return slices.IndexFunc(set, func(other record.Toleration) bool { return compareTolerations(other, t) == 0 })
}

// tolerationPath spells a toleration as kubectl spells a taint.
func tolerationPath(t record.Toleration) string {
	name := cmp.Or(t.Key, "*")
	if t.Value != "" {
		name += "=" + t.Value
	}
	if t.Effect != "" {
		name += ":" + string(t.Effect)
	}
	return tolerationsPath + "[" + name + "]"
}

func lasting(seconds *int64) string {
	if seconds == nil {
		return "for ever"
	}
	return fmt.Sprintf("for %ds", *seconds)
}
