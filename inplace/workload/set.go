package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/storage"
)

// Options say how one set is rolled out. The zero value is the safe choice.
type Options struct {
	// MaxUnavailable is a number, or a percentage of the replicas rounded up. The default is a
	// DaemonSet's rollingUpdate.maxUnavailable if that is positive, and otherwise 1.
	MaxUnavailable *intstr.IntOrString
	// Partition is how many of a StatefulSet's lowest ordinals keep the revision that they have.
	Partition int
	// Rank orders the updates: lower ranks go first, so give a leader 1 and the rest 0. Within a rank,
	// the highest ordinal goes first. It is asked for every pod in every call, and may not modify it.
	Rank func(*corev1.Pod) int

	// Evict has the pods of [Result.NeedRecreate] evicted, under the same budget as restarts.
	Evict bool
	// BookRestarts is [inplace.BudgetOptions.BookRestarts]: no eviction can then take a restart's place in a
	// PodDisruptionBudget. It needs the right to patch their status.
	BookRestarts bool
	// AllowUngated restarts containers in place although their pod has no readiness gate. Its
	// endpoints then stay ready while they stop.
	AllowUngated bool
	// AllowCreationChanges writes a changed init image or [inplace.CreationKeys] in place, where
	// they have no effect, instead of asking for a new pod.
	AllowCreationChanges bool

	// Target has the options for each pod's update, except Restart. GracePeriod is a second by default.
	// With [inplace.PauseBeforeDrain], an eviction waits for [Roller.Resume] too.
	Target inplace.TargetOptions
}

// ErrInvalid marks the errors that last until the set or the options are changed.
var ErrInvalid = errors.New("cannot roll out in place")

// Reconcile does what can be done now to bring the pods of an apps/v1 StatefulSet or DaemonSet to
// its template. The set may come from a cache, and one that is settled costs no request.
//
// What goes wrong with one pod is in the result, and is no error.
func (r *Roller) Reconcile(ctx context.Context, set client.Object, options Options) (Result, error) {
	if r == nil || r.cache == nil {
		return Result{}, errNoClient
	}
	s, err := describe(set)
	if err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if s.Roller = r; set.GetDeletionTimestamp() != nil {
		return Result{Status: inplace.Status{Phase: inplace.Ended, Reason: inplace.ReasonPodTerminating, Message: "the set is being deleted"}}, nil
	}
	if err := s.apply(options); err != nil {
		// Nothing starts, but a pod whose gate nobody opens would never serve.
		s.behind, s.maxUnavailable, s.options.Evict = err.Error(), 1, false
		_, _ = s.rollOut(ctx) // The first error is the one to tell.
		return Result{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return s.rollOut(ctx)
}

func (s *set) rollOut(ctx context.Context) (Result, error) {
	if err := s.findRevisions(ctx); err != nil {
		return Result{}, err
	}
	spec, err := s.spec()
	if err != nil {
		s.openGates(ctx)
		return Result{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	result, err := s.rolloutOf(s.Object).run(ctx, spec)
	if s.update != nil {
		result.Revision = s.update.Name
	}
	if err == nil && result.Phase == inplace.Done && result.Updated == result.Pods {
		err = s.finish(ctx)
	}
	return result, err
}

// openGates lets new and drained pods serve while the set has no valid target. It drops its errors:
// the target's is the one to tell, and brings another call.
func (s *set) openGates(ctx context.Context) {
	ro := s.rolloutOf(s.Object)
	ro.passing.Lock()
	defer ro.passing.Unlock()
	// The next pass has to look at every pod again.
	ro.revision = ""

	given := &s.options.Target
	options := inplace.TargetOptions{
		Owner: given.Owner, Gate: given.Gate, NoDrain: given.NoDrain,
		Deadline: max(given.Deadline, 0), ResizeDeadline: max(given.ResizeDeadline, 0),
		SettlePeriod: max(given.SettlePeriod, 0), PauseDeadline: max(given.PauseDeadline, 0),
	}
	if slices.Contains(given.Pauses, inplace.PauseBeforeOpen) {
		// A restarted pod may not serve before the caller's work is done.
		options.Pauses = []inplace.PausePoint{inplace.PauseBeforeOpen}
	}
	var pods corev1.PodList
	if s.cache.List(ctx, &pods, client.InNamespace(s.GetNamespace()), client.MatchingLabelsSelector{Selector: s.selector}, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; metav1.IsControlledBy(pod, s.Object) {
			_, _ = s.updater.Finish(ctx, pod, options)
		}
	}
}

// A set is a StatefulSet or a DaemonSet, in the terms that the two have in common.
type set struct {
	*Roller
	client.Object
	// stateful is nil for a DaemonSet.
	stateful *appsv1.StatefulSet
	options  Options

	strategy string
	// ownLimit is the maxUnavailable that a DaemonSet's spec may have.
	ownLimit                 *intstr.IntOrString
	template                 *corev1.PodTemplateSpec
	selector                 labels.Selector
	replicas, maxUnavailable int
	minReadySeconds          int32

	// revisions is by the value that a pod's label has, and update is the one to roll out.
	revisions map[string]*appsv1.ControllerRevision
	update    *appsv1.ControllerRevision
	// behind is as in [spec].
	behind string
}

func (s *set) spec() (spec, error) {
	o := &s.options
	spec := spec{
		Custom: Custom{Owner: s.Object, Selector: s.selector, Replicas: s.replicas, MaxUnavailable: s.maxUnavailable},
		behind: s.behind, books: o.BookRestarts, options: o.Target,
		rank: o.Rank, minReady: time.Duration(s.minReadySeconds) * time.Second,
	}
	if o.Evict {
		spec.Delete = s.evict
	}
	if s.update == nil {
		return spec, nil
	}
	target, err := s.targetOf(s.update)
	spec.Target, spec.goal = target, func(ctx context.Context, pod *corev1.Pod) (goal, error) { return s.goalOf(ctx, pod, target) }
	spec.Revision = fmt.Sprintf("%d %s %d %t %t %#v", s.GetGeneration(), s.update.Name, o.Partition, o.Evict, o.AllowUngated, o.Target)
	return spec, err
}

func (s *set) goalOf(ctx context.Context, pod *corev1.Pod, update *inplace.Target) (goal, error) {
	g := goal{target: update, role: s.roleOf(pod)}
	label := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if g.role == staying && s.revisions[label] == s.update {
		g.role = updating
	}
	// The set's controller creates pods with no stamp, so their revision has to stand in for one.
	own, err := s.targetOf(s.revisions[label])
	switch {
	case err == nil && g.role == updating:
		g.target = update.From(own)
	case err == nil && g.role == staying:
		g.target = own.From(own)
	case g.role != updating:
		return goal{role: g.role}, nil
	case pod.Annotations[record.KeysOf(s.options.Target.Owner).Stamp] == "":
		return goal{}, fmt.Errorf("its revision %q: %w", label, err)
	}
	if g.role != updating || podview.HasEnded(pod) {
		return g, nil
	}
	if g.verdict, err = s.obstacle(ctx, pod, g.target); g.verdict.Phase != "" && s.options.Target.Policy == inplace.InPlaceOnly {
		g.verdict.Phase, g.forbids = inplace.BlockedByPolicy, true
	}
	return g, err
}

func (s *set) roleOf(pod *corev1.Pod) role {
	if s.stateful == nil {
		return updating
	}
	index := ordinalOf(s.GetName(), pod.Name)
	if ordinals := s.stateful.Spec.Ordinals; ordinals != nil {
		index -= int(ordinals.Start)
	}
	switch {
	case index < 0 || index >= s.replicas:
		return leaving
	case index < s.options.Partition:
		return staying
	}
	return updating
}

// obstacle finds the reasons for a new pod that the templates do not show.
func (s *set) obstacle(ctx context.Context, pod *corev1.Pod, target *inplace.Target) (inplace.Status, error) {
	if s.stateful != nil {
		claims, err := storage.CheckStatefulSet(pod, s.stateful, storage.Cluster{})
		if err != nil {
			return inplace.Status{}, err
		}
		for _, mismatch := range claims.Mismatches {
			if mismatch.Action == storage.RecreatePod {
				return inplace.Status{Phase: inplace.NeedsRecreate, Reason: inplace.Reason(mismatch.Reason), Message: mismatch.Message}, nil
			}
		}
	}
	gate := cmp.Or(s.options.Target.Gate, inplace.DefaultGate)
	if s.options.AllowUngated || podview.HasGate(pod, gate) {
		return inplace.Status{}, nil
	}
	plan, err := s.updater.Plan(ctx, pod, target)
	if err != nil || len(plan.Restarts) == 0 {
		return inplace.Status{}, err
	}
	return inplace.Status{Phase: inplace.NeedsRecreate, Reason: ReasonNoGate, Message: fmt.Sprintf(
		"container %s would stop while the pod is ready; add the readiness gate %s to the template", plan.Restarts[0], gate)}, nil
}

func (s *set) evict(ctx context.Context, pod *corev1.Pod) error {
	named := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	return s.cache.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: named}, &policyv1.Eviction{
		ObjectMeta:    named,
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	})
}
