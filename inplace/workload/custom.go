package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// Custom describes a workload of the caller's own kind. Its functions are optional, and may not
// modify the pods that they are given.
type Custom struct {
	// Owner is the workload. Its pods are those that it controls.
	Owner client.Object
	// Selector should find all of those pods, and may find others.
	Selector labels.Selector
	// Target is what the pods should have. If it is nil, they are only counted.
	Target *inplace.Target
	// Revision has to change whenever Target, Replicas or what Check goes by does.
	Revision string

	// Replicas is how many pods there should be.
	Replicas int
	// MaxUnavailable is how many of them may be out of service at once. With a Target, it is at least 1.
	MaxUnavailable int
	// Eager lets only the budget hold a pod back: a change that restarts nothing goes to all pods at
	// once, and a pod that fails halts no other.
	Eager bool
	// IgnoreDisruptionBudgets is as in [Options].
	IgnoreDisruptionBudgets bool

	// Check has its say on a pod before the update does. The phase [inplace.NeedsRecreate] asks for
	// Delete in place of an update. Any other that is not empty stands in for Done and Ended. An error holds
	// the pod back. It is asked again when the pod changes, and after the status's RequeueAfter.
	Check func(context.Context, *corev1.Pod) (inplace.Status, error)
	// Create makes a missing pod, of those named <owner>-0 to <owner>-<Replicas-1>.
	Create func(ctx context.Context, name string) error
	// Delete removes a pod for which the budget has room. It should give the pod's UID and
	// resourceVersion as preconditions.
	Delete func(context.Context, *corev1.Pod) error
}

// ReconcileCustom is [Roller.Reconcile] for a workload of any kind.
func (r *Roller) ReconcileCustom(ctx context.Context, w Custom) (Result, error) {
	switch {
	case r == nil || r.cache == nil:
		return Result{}, errNoClient
	case isNil(w.Owner) || w.Selector == nil:
		return Result{}, errors.New("the workload needs an Owner and a Selector")
	case w.Target != nil && (w.Replicas < 0 || w.MaxUnavailable < 1):
		return Result{}, fmt.Errorf("replicas is %d and maxUnavailable is %d; they must be at least 0 and 1", w.Replicas, w.MaxUnavailable)
	}
	s := spec{Custom: w}
	if w.Target != nil {
		s.goal = func(ctx context.Context, pod *corev1.Pod) (g goal, err error) {
			if g.target = w.Target; w.Check != nil && pod.DeletionTimestamp == nil {
				g.verdict, err = w.Check(ctx, pod)
			}
			return g, err
		}
	}
	return r.rolloutOf(w.Owner).run(ctx, s)
}

// A spec is what one pass is to bring about, for a workload of any kind.
type spec struct {
	Custom
	// goal is asked for each pod that Owner controls. If it is nil, the pods are only counted.
	goal func(context.Context, *corev1.Pod) (goal, error)
	// options are those of Target, or zero if they are not known.
	options inplace.TargetOptions
	// behind says why Target may be out of date, if it may. No update starts then.
	behind string
	// began is when Target was made, if that is known.
	began time.Time
	// replaces says that Delete may be used on a pod that the roller itself finds unfit for a write.
	replaces bool
	// sequence is nil unless a StatefulSet's controller makes the pods.
	sequence *sequence
	// minReady is how long a pod has to be ready before the rollout goes on.
	minReady time.Duration
	// rank is [Options.Rank].
	rank func(*corev1.Pod) int
}

// A goal is what is to become of one pod.
type goal struct {
	// target is nil for a pod that needs only its gate seen to.
	target *inplace.Target
	// label is the revision label that the pod gets once it is Done. It is empty if the target has the label.
	label string
	// own is the target that the pod was made from, if that is known.
	own *inplace.Target
	// verdict is as from [Custom.Check].
	verdict inplace.Status
	// forbids says that the verdict rules out an update in place, although it asks for no new pod.
	forbids bool
	// jams says that the set's controller fails on this pod, and so makes none of a higher ordinal.
	jams bool
	role role
}

type role int

const (
	// updating pods are to get the target.
	updating role = iota
	// staying pods are below the partition, and keep their own revision.
	staying
	// leaving pods are about to be deleted by the set's controller, so the budget cannot rely on them.
	leaving
	// stuck pods are leaving too, but the controller may be waiting for them to be ready first.
	stuck
	// stray pods have lost their owner in the middle of an update.
	stray
)

// isReplica reports whether the workload still wants the pod.
func (r role) isReplica() bool { return r == updating || r == staying }

// getsTarget reports whether the pod is to be updated or replaced.
func (r role) getsTarget() bool { return r == updating || r == stuck }

func (g *goal) rulesOutUpdate() bool { return g.forbids || g.verdict.Phase == inplace.NeedsRecreate }
