package inplace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/lookup"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/sequence"
	"github.com/podupdate/podupdate/podadapter"
)

// Options holds what is the same for every workload of an [Updater].
type Options struct {
	// Cluster is best taken from [Discover].
	Cluster Cluster
	// KubeletVersion returns a node's status.nodeInfo.kubeletVersion. It wins over Cluster.Kubelet.
	// It is called only for a change that older kubelets treat otherwise: to a sidecar, to memory, or
	// from 1.35 to a higher limit.
	KubeletVersion func(ctx context.Context, node string) (string, error)
	// NodeFeatures returns a node's status.declaredFeatures; read it as unstructured if your Go types
	// lack that. It wins over Cluster.NodeFeatures. It is called only for a resize that needs a feature.
	NodeFeatures func(ctx context.Context, node string) ([]string, error)
	// Puller serves the targets that have [TargetOptions.PrePull].
	Puller Puller
	// FieldManager is "podupdate" by default.
	FieldManager string
	// Clock is the real one by default.
	Clock clock.PassiveClock
}

// An Updater carries plans out. It keeps no state, never sleeps, starts no goroutine, and never
// deletes a workload's pod. One serves any number of workloads and goroutines.
type Updater struct {
	pods    podadapter.AdapterWithPatch
	options Options
	node    lookup.Node
}

var errNoAdapter = errors.New("there is no adapter to write with: give one to NewUpdater or Send")

// NewUpdater returns an updater that writes through pods. It reads a pod only after a conflict,
// around a pre-pull or for [Step.WantsGeneration], and does best with a read that no cache serves.
func NewUpdater(pods podadapter.AdapterWithPatch, options Options) *Updater {
	options.FieldManager = cmp.Or(options.FieldManager, "podupdate")
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Updater{pods: pods, options: options, node: lookup.Node{KubeletVersion: options.KubeletVersion, Features: options.NodeFeatures}}
}

// Plan is [PlanPod] with the updater's cluster, clock and lookups. It writes nothing.
func (u *Updater) Plan(ctx context.Context, pod *corev1.Pod, target *Target) (Plan, error) {
	if u == nil || u.pods == nil {
		return Plan{}, errNoAdapter
	}
	in := u.input(pod, target)
	in.Now = u.options.Clock.Now()
	plan, state, err := planPod(in)
	if state != nil && state.Facts.InDoubt && state.Facts.GenerationIsUnread() {
		in.Generation = u.readGeneration(ctx, pod)
		plan, state, err = planPod(in)
	}
	if state != nil && u.node.LookUp(ctx, in.Pod, state.Work.Wants, &in.Cluster) {
		plan, _, err = planPod(in)
	}
	return plan, err
}

// NextStep is the function [NextStep] with the updater's cluster, clock and kubelet lookup. It
// writes nothing, and needs an adapter only to read the generation: see [Step.WantsGeneration].
func (u *Updater) NextStep(ctx context.Context, pod *corev1.Pod, target *Target) (Step, error) {
	switch {
	case u == nil || u.options.Clock == nil:
		return Step{}, errors.New("the updater is nil or was not made by NewUpdater")
	case target.prePulls():
		return Step{}, errNoPuller
	}
	return u.informed(ctx, u.input(pod, target), decide)
}

// Reconcile brings pod as close to target as it can without waiting. Call it whenever the pod
// changes, and after the result's RequeueAfter. The pod may come from a cache, and a pod that
// is up to date costs no request.
//
// A change that cannot be made, or is making no progress, is a result and not an error. After an
// error, the result holds what was known before it. [podadapter.IsPodReplaced] and
// [podadapter.IsPodMissing] recognise the errors that mean that the pod is gone.
func (u *Updater) Reconcile(ctx context.Context, pod *corev1.Pod, target *Target) (Result, error) {
	return u.run(ctx, pod, target, false)
}

// Hold is Reconcile for a pod whose update must not start, as when the disruption budget is
// spent. It opens the gate of a new pod, sees restarts that are under way to their end and calls
// off a drain, but writes nothing of the target.
func (u *Updater) Hold(ctx context.Context, pod *corev1.Pod, target *Target) (Result, error) {
	return u.run(ctx, pod, target, true)
}

// Bounds on one call. Each is far above what an update needs on a pod that keeps our writes.
const (
	maxSteps     = 32
	maxConflicts = 4
)

func (u *Updater) run(ctx context.Context, pod *corev1.Pod, target *Target, hold bool) (Result, error) {
	if u == nil || u.pods == nil {
		return Result{Pod: pod}, errNoAdapter
	}
	in := u.input(pod, target)
	// Whatever goes wrong with pre-pulling holds the update back, but the gate is still seen to.
	var pullErr error
	if target.prePulls() && u.options.Puller == nil {
		pullErr = errNoPuller
	}
	in.Hold = hold || pullErr != nil
	result, err := u.pass(ctx, in)
	if errors.Is(err, errNotReleased) {
		pullErr, in.Pod, in.Hold, in.KeepPull = err, result.Pod, true, true
		result, err = u.pass(ctx, in)
	}
	if result.Pause != nil {
		// The caller has to see the pause, or the gate stays closed. The error comes again afterwards.
		pullErr = nil
	}
	if err = errors.Join(pullErr, err); err != nil && pod != nil {
		err = fmt.Errorf("updating pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return result, err
}

// pass takes steps until one has nothing to do.
func (u *Updater) pass(ctx context.Context, in sequence.Input) (Result, error) {
	step, err := u.informed(ctx, in, decide)
	weighed := Result{Pod: in.Pod, Plan: step.Plan}
	for steps, conflicts := 0, 0; err == nil && (step.Write != nil || step.pulls() || step.release); steps++ {
		if steps == maxSteps {
			err = fmt.Errorf("%d writes have not finished it: something undoes them", maxSteps)
			break
		}
		if step, in.Pod, err = u.take(ctx, step); in.Pod == nil {
			continue
		}
		if conflicts++; conflicts > maxConflicts || in.Pod.ResourceVersion == step.Pod.ResourceVersion {
			// The pod is busy, or the read came from the same cache. Its next version is near.
			step.Status, step.Pause = changedMeanwhile(), nil
			break
		}
		step, err = u.informed(ctx, in, decide)
		if err == nil && !in.Hold && surprisesCaller(weighed, step.Result) {
			step.Status, step.Pause, weighed.Plan = changedMeanwhile(), nil, step.Plan
			break
		}
	}
	if step.Plan.Verdict != Recreate && step.Plan.Verdict != Blocked {
		step.Plan = weighed.Plan
	}
	step.Pod = cmp.Or(step.Pod, weighed.Pod)
	return step.Result, err
}

// surprisesCaller reports whether a fresh version of a pod needs a restart that the caller has not
// weighed: the version that it passed did not need it, or was down anyway.
func surprisesCaller(weighed, fresh Result) bool {
	recovered := Unavailable(weighed.Pod) && !Unavailable(fresh.Pod)
	return slices.ContainsFunc(fresh.Plan.Restarts, func(name string) bool { return recovered || !slices.Contains(weighed.Plan.Restarts, name) })
}

func changedMeanwhile() Status {
	return Status{Phase: Waiting, Reason: ReasonPending, Message: "the pod changed meanwhile", RequeueAfter: time.Second}
}

func (u *Updater) input(pod *corev1.Pod, target *Target) sequence.Input {
	return sequence.Input{Pod: pod, Target: target.internal(), Cluster: u.node.Without(u.options.Cluster)}
}

// informed makes a step, and makes it again with knowledge of the kubelet's generation or of the node if that
// turns out to matter. Few steps need either, and planning does no I/O.
func (u *Updater) informed(ctx context.Context, in sequence.Input, choose func(sequence.Input) (Step, error)) (Step, error) {
	in.Now = u.options.Clock.Now()
	step, err := choose(in)
	if u.node.LookUp(ctx, in.Pod, step.wants(), &in.Cluster) {
		step, err = choose(in)
	}
	if step.WantsGeneration() && u.pods != nil {
		in.Generation = u.readGeneration(ctx, step.state.Pod)
		if step, err = choose(in); u.node.LookUp(ctx, in.Pod, step.wants(), &in.Cluster) {
			step, err = choose(in)
		}
	}
	if in.Generation.Failed && step.Phase != Done {
		step.RequeueAfter = outcome.Sooner(step.RequeueAfter, rereadPeriod)
	}
	return step, err
}

// rereadPeriod is how soon a generation that could not be read is tried again.
const rereadPeriod = 2 * time.Second

// readGeneration returns no error: the update waits for the next try, and can go by the gate meanwhile.
// A role that may not get pods has to do without the generation.
func (u *Updater) readGeneration(ctx context.Context, pod *corev1.Pod) ack.Reading {
	observed, err := podadapter.ObservedGeneration(ctx, u.pods, pod)
	if err != nil && !apierrors.IsConflict(err) {
		logr.FromContextOrDiscard(ctx).Error(err, "Cannot read the pod's observedGeneration", "pod", client.ObjectKeyFromObject(pod))
	}
	return ack.Reading{Observed: observed, Made: true, Failed: err != nil && !apierrors.IsForbidden(err)}
}

// take performs a step and returns the next. If the step rested on an old version of the pod,
// it returns the same step and a fresh read.
func (u *Updater) take(ctx context.Context, step Step) (next Step, fresh *corev1.Pod, err error) {
	release := step.release && u.options.Puller != nil
	if release {
		if err := u.options.Puller.Release(ctx, step.Pod); err != nil {
			return step, nil, fmt.Errorf("%w: %w", errNotReleased, err)
		}
	}
	step.release = false
	switch {
	case step.pulls():
		return u.pull(ctx, step)
	case step.Write == nil:
		return step, nil, nil
	}
	logr.FromContextOrDiscard(ctx).V(1).Info("Patching pod", "pod", client.ObjectKeyFromObject(step.Pod),
		"subresource", step.Write.Subresource, "dryRun", step.Write.DryRun, "status", step.Status)
	answer, sendErr := step.Write.Send(ctx, u.pods, step.Pod, client.FieldOwner(u.options.FieldManager))
	if apierrors.IsConflict(sendErr) && step.action.Err == nil {
		fresh, err = u.reread(ctx, step.Pod)
		return step, fresh, err
	}
	if release && sendErr == nil {
		// Until the write landed, another replica could still start the pull again.
		if err := u.options.Puller.Release(ctx, answer); err != nil {
			return step, nil, err
		}
	}
	next, err = u.informed(ctx, step.state.Input, func(in sequence.Input) (Step, error) { return step.after(in, answer, sendErr) })
	return next, nil, err
}

// pull makes sure, before and after, that the pull is still wanted. No precondition can tie
// the making of one pod to the version of another.
func (u *Updater) pull(ctx context.Context, step Step) (next Step, fresh *corev1.Pod, err error) {
	if fresh, err = u.reread(ctx, step.Pod); err != nil || fresh.ResourceVersion != step.Pod.ResourceVersion {
		return step, fresh, err
	}
	// Even a call that fails may have made something.
	answer, pullErr := pullWith(ctx, u.options.Puller, step.Pod, step.action.Images)
	key := step.state.Target.Keys.Progress
	if fresh, err = u.reread(ctx, step.Pod); err == nil && fresh.Annotations[key] != step.Pod.Annotations[key] {
		if err = u.options.Puller.Release(ctx, step.Pod); err == nil {
			return step, fresh, nil
		}
	}
	if err = cmp.Or(pullErr, err); err != nil {
		return step, nil, err
	}
	next, err = stepFor(step.state, sequence.AfterPull(step.state, *step.action, answer))
	return next, nil, err
}

// reread tells a newer version from another pod, which a conflict alone does not.
func (u *Updater) reread(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	fresh, err := u.pods.GetPod(ctx, pod.Namespace, pod.Name)
	if err != nil {
		return nil, err
	}
	if fresh.UID != pod.UID {
		return nil, podadapter.ErrPodReplaced
	}
	return fresh, nil
}
