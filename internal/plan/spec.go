package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

func (p *planner) compareDeadline() {
	want, live := p.target.Values.ActiveDeadlineSeconds, ptr.Deref(p.pod.Spec.ActiveDeadlineSeconds, 0)
	applied := p.Baseline.ActiveDeadlineSeconds
	if p.unconfirmed(podview.DeadlinePath) {
		applied = live
	}
	if applied == want || p.reverted(podview.DeadlinePath) {
		return
	}
	message := arrow(seconds(live), seconds(want))
	lowered := want != 0 && (applied == 0 || want < applied)
	started := p.pod.Status.StartTime
	switch {
	case live == want, lowered && live != 0 && live < want:
		p.addAlreadySet(podview.DeadlinePath)
	case want == 0, live != 0 && want > live:
		p.add(podview.DeadlinePath, outcome.EffectRecreate, reason.DeadlineRaised, message+"; it can only be set or lowered")
	case started != nil && p.now.Sub(started.Time).Seconds() >= float64(want):
		// The pod's age is known only by the node's clock, so clock skew can tip this one test.
		p.add(podview.DeadlinePath, outcome.EffectRecreate, reason.DeadlinePassed, message+"; the pod is older, and would fail at once")
	default:
		p.add(podview.DeadlinePath, outcome.EffectLive, reason.DeadlineLowered, message)
		p.Deadline = want
	}
}

func (p *planner) compareTolerations() {
	if p.reverted(podview.TolerationsPath) {
		return
	}
	applied, want, unconfirmed := p.Baseline.Tolerations, p.target.Values.Tolerations, p.unconfirmed(podview.TolerationsPath)
	for _, t := range applied {
		switch {
		case slices.ContainsFunc(want, t.Matches):
		case t.IndexIn(p.pod.Spec.Tolerations) < 0:
			p.addAlreadySet(tolerationPath(t))
		default:
			p.add(tolerationPath(t), outcome.EffectRecreate, reason.TolerationRemoved, "removed; a pod cannot lose a toleration")
		}
	}
	for _, t := range want {
		if i := slices.IndexFunc(applied, t.Matches); i < 0 || unconfirmed || !ptr.Equal(applied[i].Seconds, t.Seconds) {
			p.planToleration(t)
		}
	}
}

// planToleration edits a copy of the live list, because a patch replaces the whole of it.
func (p *planner) planToleration(t record.Toleration) {
	i := t.IndexIn(p.pod.Spec.Tolerations)
	if i >= 0 && ptr.Equal(p.pod.Spec.Tolerations[i].TolerationSeconds, t.Seconds) {
		p.addAlreadySet(tolerationPath(t))
		return
	}
	if p.Tolerations == nil {
		p.Tolerations = slices.Clone(p.pod.Spec.Tolerations)
	}
	if i = t.IndexIn(p.Tolerations); i >= 0 {
		p.add(tolerationPath(t), outcome.EffectLive, reason.TolerationChanged, arrow(lasting(p.Tolerations[i].TolerationSeconds), lasting(t.Seconds)))
		p.Tolerations[i].TolerationSeconds = t.Seconds
		return
	}
	p.add(tolerationPath(t), outcome.EffectLive, reason.TolerationChanged, "added")
	// Of the tolerations that match a taint, the first one decides when the pod is evicted. So ours
	// goes ahead of such as admission's 300 seconds, which a new pod would have after it or not at all.
	i = slices.IndexFunc(p.Tolerations, func(live corev1.Toleration) bool {
		sameTaint := cmp.Or(t.Effect, live.Effect) == live.Effect && cmp.Or(t.Key, live.Key) == live.Key
		inTarget := slices.ContainsFunc(p.target.Values.Tolerations, record.TolerationOf(live).Matches)
		return live.Effect == corev1.TaintEffectNoExecute && sameTaint && !inTarget
	})
	if i < 0 {
		i = len(p.Tolerations)
	}
	p.Tolerations = slices.Insert(p.Tolerations, i, corev1.Toleration{
		Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect, TolerationSeconds: t.Seconds,
	})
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
	return podview.TolerationsPath + "[" + name + "]"
}

func lasting(seconds *int64) string {
	if seconds == nil {
		return "for ever"
	}
	return fmt.Sprintf("for %ds", *seconds)
}

// seconds is also part of a stored digest, so its spelling never changes.
func seconds(n int64) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%ds", n)
}
