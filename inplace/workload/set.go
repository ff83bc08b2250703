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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// Options say how one set is rolled out. The zero value is the safe choice.
type Options struct {
	// MaxUnavailable is a number, or a percentage of the replicas. That is rounded as Kubernetes does: up for
	// a DaemonSet, and down to at least 1 for a StatefulSet. The default is the set's own
	// rollingUpdate.maxUnavailable if that is positive, and otherwise 1.
	MaxUnavailable *intstr.IntOrString
	// Partition is how many of a StatefulSet's lowest ordinals keep the revision that they have. It is for
	// OnDelete: under RollingUpdate the set's own counts.
	Partition int
	// Rank orders the updates: lower ranks go first, so give a leader 1 and the rest 0. Within a rank,
	// the highest ordinal goes first. It is asked for every pod in every call, and may not modify it.
	Rank func(*corev1.Pod) int

	// Evict has the pods of [Result.NeedRecreate] evicted, under the same budget as restarts.
	Evict bool
	// IgnoreDisruptionBudgets restarts containers whatever a PodDisruptionBudget says, as Kubernetes' own
	// rolling update does, and needs no right to read one. The server still applies them to evictions.
	IgnoreDisruptionBudgets bool
	// AllowUngated restarts containers in place although their pod has no readiness gate. Its
	// endpoints then stay ready while they stop.
	AllowUngated bool

	// Target has the options for each pod's update, except Restart. By default Keys.Unlisted asks for a restart, and
	// GracePeriod is a second unless each container that restarts has a preStop hook.
	// With [inplace.PauseBeforeDrain], an eviction waits for [Roller.Resume] too.
	Target inplace.TargetOptions
}

// ErrInvalid marks the errors that last until the set or the options are changed.
var ErrInvalid = errors.New("cannot roll out in place")

// Reconcile does what can be done now to bring the pods of an apps/v1 StatefulSet or DaemonSet to
// its template. The set may come from a cache, and one that is settled costs no request.
//
// A pod that cannot be updated is in the result, and is no error. A request that fails is an error, but
// the other pods are seen to, and the result holds all the same.
func (r *Roller) Reconcile(ctx context.Context, set client.Object, options Options) (Result, error) {
	if r == nil || r.cache == nil {
		return Result{}, errNoClient
	}
	s, err := describe(set)
	if err != nil {
		return Result{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	s.Roller = r
	invalid := s.apply(options)
	if set.GetDeletionTimestamp() != nil {
		return s.end(ctx)
	}
	var unknown error
	if invalid == nil && s.rolling {
		var kept bool
		if kept, unknown = s.isKept(ctx); !kept && unknown == nil {
			invalid = s.notKept()
		}
	}
	if obstacle := cmp.Or(invalid, unknown); obstacle != nil {
		s.behind, s.maxUnavailable, s.options.Evict = obstacle.Error(), max(s.maxUnavailable, 1), false
	}
	if err := s.findRevisions(ctx); err != nil {
		return r.rolloutOf(set).blind(ctx, s.idle(err.Error()), err)
	}
	// No update goes on under options that the caller did not mean, but a pod whose gate nobody opens would never serve.
	spec := s.idle(s.behind)
	if invalid == nil {
		spec, invalid = s.spec()
	}
	result, err := r.rolloutOf(set).run(ctx, spec)
	if invalid != nil {
		// The first error is the one to tell.
		return Result{Status: inplace.Status{RequeueAfter: result.RequeueAfter}}, fmt.Errorf("%w: %w", ErrInvalid, invalid)
	}
	if s.update != nil {
		result.Revision = s.update.Name
	}
	if err = cmp.Or(unknown, err); err == nil && result.Phase == inplace.Done && result.Updated == result.Pods {
		err = s.finish(ctx)
	}
	return result, err
}

// end lets the pods of a set that is being deleted serve, since they may outlive it.
func (s *set) end(ctx context.Context) (Result, error) {
	s.options.Target.Pauses = nil
	result, err := s.rolloutOf(s.Object).run(ctx, s.idle(""))
	result.Pod, result.Status = "", inplace.Status{
		Phase: inplace.Ended, Reason: inplace.ReasonPodTerminating, Message: "the set is being deleted", RequeueAfter: result.RequeueAfter,
	}
	return result, err
}

// A set is a StatefulSet or a DaemonSet, in the terms that the two have in common.
type set struct {
	*Roller
	client.Object
	// stateful is nil for a DaemonSet.
	stateful *appsv1.StatefulSet
	sequence *sequence
	options  Options

	strategy string
	// rolling says that it is a StatefulSet under RollingUpdate, and labelsLate that its pods get
	// their revision label only when they are Done.
	rolling, labelsLate bool
	// defaultGrace says that the caller has named no grace period.
	defaultGrace bool
	// ownLimit and ownPartition are those that its spec may have.
	ownLimit                 *intstr.IntOrString
	ownPartition             int
	template                 *corev1.PodTemplateSpec
	selector                 labels.Selector
	replicas, maxUnavailable int
	// wanted is what a percentage is taken of.
	wanted          int
	minReadySeconds int32

	// revisions is by each value that a pod's label can have, and update is the one to roll out.
	revisions map[string]*appsv1.ControllerRevision
	update    *appsv1.ControllerRevision
	// behind is as in [spec].
	behind string
}

// spec is an idle one if the set has no valid target.
func (s *set) spec() (spec, error) {
	if s.update == nil {
		return s.idle(s.behind), nil
	}
	s.labelsLate = s.rolling && !s.readsLabel()
	target, err := s.targetOf(s.update)
	if err != nil {
		return s.idle(""), err
	}
	o, spec := &s.options, s.idle(s.behind)
	spec.Target, spec.goal = target, func(ctx context.Context, pod *corev1.Pod) (goal, error) { return s.goalOf(ctx, pod, target) }
	// An older revision can turn up late, as when a set that is made anew adopts them one by one.
	spec.Revision = fmt.Sprintf("%d %s %d %d %t %t %t %#v",
		s.GetGeneration(), s.update.Name, len(s.revisions), o.Partition, o.Evict, o.AllowUngated, s.defaultGrace, o.Target)
	spec.options, spec.began = o.Target, s.update.CreationTimestamp.Time
	if o.Evict {
		spec.Delete, spec.replaces = s.evict, o.Target.Policy != inplace.InPlaceOnly
	}
	return spec, nil
}

// idle is a spec with no target. Under it, new and drained pods get to serve, and nothing else happens.
func (s *set) idle(why string) spec {
	options := finishing(s.options.Target)
	if slices.Contains(s.options.Target.Pauses, inplace.PauseBeforeOpen) {
		// A restarted pod may not serve before the caller's work is done.
		options.Pauses = []inplace.PausePoint{inplace.PauseBeforeOpen}
	}
	return spec{
		Custom: Custom{
			Owner: s.Object, Selector: s.selector, Revision: fmt.Sprintf("%d %#v", s.GetGeneration(), options),
			Replicas: s.replicas, MaxUnavailable: s.maxUnavailable, IgnoreDisruptionBudgets: s.options.IgnoreDisruptionBudgets,
		},
		goal:   func(_ context.Context, pod *corev1.Pod) (goal, error) { return goal{role: s.roleOf(pod)}, nil },
		behind: why, options: options, sequence: s.sequence,
		rank: s.options.Rank, minReady: time.Duration(s.minReadySeconds) * time.Second,
	}
}

// evict reads the pod first: the server charges a PodDisruptionBudget even for an eviction whose
// preconditions then fail.
func (s *set) evict(ctx context.Context, pod *corev1.Pod) error {
	var live corev1.Pod
	if err := s.live.Get(ctx, client.ObjectKeyFromObject(pod), &live); err != nil {
		return err
	}
	if live.ResourceVersion != pod.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("it has changed since it was read"))
	}
	named := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
	return s.cache.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: named}, &policyv1.Eviction{
		ObjectMeta:    named,
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	})
}
