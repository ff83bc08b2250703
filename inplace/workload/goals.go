package workload

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/storage"
)

// This file says what is to become of each pod of a StatefulSet or DaemonSet.

func (s *set) goalOf(ctx context.Context, pod *corev1.Pod, update *inplace.Target) (goal, error) {
	g := goal{role: s.roleOf(pod)}
	label := revisionLabel(pod)
	// The set's controller creates pods with no stamp, so their revision has to stand in for one.
	own, err := s.targetOf(s.revisions[label])
	if g.role == staying && s.hasLeftItsRevision(pod, own) {
		g.role = updating
	}
	if g.label = s.lateLabel(s.update); g.role == staying {
		g.label = s.lateLabel(s.revisions[label])
	}
	g.target = s.withoutGrace(ctx, pod, update, own)
	var claims inplace.Status
	if s.stateful != nil && g.role.isReplica() {
		var err error
		if claims, err = s.checkClaims(pod); err != nil {
			return goal{role: g.role}, err
		}
		g.jams = claims.Phase != ""
	}
	switch g.own = own; {
	case err == nil && g.role == staying:
		g.target = own.From(own)
	case err == nil:
		g.target = g.target.From(own)
	case g.role == staying:
		g.target = nil
	case pod.Annotations[record.KeysOf(s.options.Target.Owner).Stamp] == "":
		g.target, g.forbids = nil, true
		g.verdict = inplace.Status{Phase: inplace.Stalled, Reason: ReasonError, Message: fmt.Sprintf("its revision %q: %v", label, err)}
		return g, nil
	}
	if g.role != updating || podview.HasEnded(pod) {
		return g, nil
	}
	if g.jams && s.revisions[label] == s.update && pod.CreationTimestamp.After(s.GetCreationTimestamp().Time) {
		claims.Phase, g.forbids = inplace.Stalled, true
		claims.Message += "; the set has made this pod, so admission has changed it and would change the next one too"
	}
	if g.verdict, err = cmp.Or(claims, s.checkService(pod)), nil; g.verdict.Phase == "" {
		g.verdict, err = s.checkGate(ctx, pod, g.target)
	}
	if g.verdict.Phase == inplace.NeedsRecreate && s.options.Target.Policy == inplace.InPlaceOnly {
		g.verdict.Phase, g.forbids = inplace.BlockedByPolicy, true
	}
	return g, err
}

// hasLeftItsRevision is for a pod that the partition has been raised over. A drain alone is called off.
func (s *set) hasLeftItsRevision(pod *corev1.Pod, own *inplace.Target) bool {
	if label := revisionLabel(pod); label != markOf(label) {
		return s.revisions[label] == s.update
	}
	back, _ := inplace.PlanPod(pod, own, s.cluster, s.clock.Now()) // With no plan there is no way back.
	return back.Verdict != inplace.UpToDate
}

// withoutGrace drops the default grace period where each container that restarts has a preStop hook, and so its
// own way to see clients off.
func (s *set) withoutGrace(ctx context.Context, pod *corev1.Pod, update, own *inplace.Target) *inplace.Target {
	var hooked []string
	for c := range podview.Containers(&pod.Spec) {
		if c.Lifecycle != nil && c.Lifecycle.PreStop != nil {
			hooked = append(hooked, c.Name)
		}
	}
	if !s.defaultGrace || len(hooked) == 0 {
		return update
	}
	plan, err := s.updater.Plan(ctx, pod, update.From(own))
	if err != nil || len(plan.Restarts) == 0 || !sets.New(hooked...).HasAll(plan.Restarts...) {
		return update
	}
	prompt := *s
	prompt.options.Target.GracePeriod = 0
	target, _ := prompt.targetOf(s.update) // It is the template of update.
	return target
}

func (s *set) roleOf(pod *corev1.Pod) role {
	if s.stateful == nil {
		return updating
	}
	switch index := ordinalOf(s.GetName(), pod.Name) - s.sequence.start; {
	case 0 <= index && index < min(s.options.Partition, s.replicas):
		return staying
	case 0 <= index && index < s.replicas:
		return updating
	case s.sequence.ordered && !condition.IsTrue(pod, corev1.ContainersReady):
		// The controller deletes from the highest ordinal down, but no unready pod while a lower one is unready too.
		return stuck
	}
	return leaving
}

// checkClaims finds a pod that lacks a claim, as when its set was made anew with other claim templates.
func (s *set) checkClaims(pod *corev1.Pod) (inplace.Status, error) {
	claims, err := storage.CheckStatefulSet(pod, s.stateful, storage.Cluster{})
	for _, mismatch := range claims.Mismatches {
		if mismatch.Action == storage.RecreatePod {
			return inplace.Status{Phase: inplace.NeedsRecreate, Reason: inplace.Reason(mismatch.Reason), Message: mismatch.Message}, nil
		}
	}
	return inplace.Status{}, err
}

// checkService finds a pod whose set was made anew with another serviceName. That of a set never
// changes, so a younger pod differs only by admission.
func (s *set) checkService(pod *corev1.Pod) inplace.Status {
	if s.stateful == nil || pod.Spec.Subdomain == s.stateful.Spec.ServiceName || !pod.CreationTimestamp.Before(&s.stateful.CreationTimestamp) {
		return inplace.Status{}
	}
	return inplace.Status{Phase: inplace.NeedsRecreate, Reason: inplace.ReasonImmutableField, Message: fmt.Sprintf(
		"spec.subdomain: it is %q, and the set's serviceName is %q; cannot change on a running pod", pod.Spec.Subdomain, s.stateful.Spec.ServiceName)}
}

// checkGate finds a pod that has to restart, and cannot be drained.
func (s *set) checkGate(ctx context.Context, pod *corev1.Pod, target *inplace.Target) (inplace.Status, error) {
	gate := cmp.Or(s.options.Target.Gate, inplace.DefaultGate)
	if s.options.AllowUngated || podview.HasGate(pod, gate) {
		return inplace.Status{}, nil
	}
	plan, err := s.updater.Plan(ctx, pod, target)
	if err != nil || len(plan.Restarts) == 0 {
		return inplace.Status{}, err
	}
	return inplace.Status{Phase: inplace.NeedsRecreate, Reason: ReasonNoGate, Message: fmt.Sprintf(
		"container %s would stop while the pod is ready; it lacks the readiness gate %s, which a new pod gets from the template or an admission policy", plan.Restarts[0], gate)}, nil
}
