package kruise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/target"
	"github.com/podupdate/podupdate/podadapter"
)

// A Control has the three verbs of Kruise's in-place update, over an [inplace.Updater]. As in Kruise,
// a pod's revision label moves when its update starts, and so names the revision that is in flight.
// One serves any number of workloads and goroutines.
type Control struct {
	pods    podadapter.AdapterWithPatch
	options Options
	cluster inplace.Cluster
	targets inplace.TargetCache
}

// NewControl returns a control that writes through pods.
func NewControl(pods podadapter.AdapterWithPatch, options Options) *Control {
	options.StaleEnv = cmp.Or(options.StaleEnv, inplace.StaleEnvIgnore)
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	return &Control{pods: pods, options: options, cluster: options.cluster()}
}

// CanUpdateInPlace says no if a revision is nil, or if the change between the two needs a new pod.
// Kruise deletes the pod on a no, so any doubt is a yes: [Control.Update] has the last word, and
// reports the error.
func (c *Control) CanUpdateInPlace(from, to *appsv1.ControllerRevision, w Workload) bool {
	if from == nil || to == nil || w.RecreateOnClaimChange && claimsDiffer(from, to) {
		return false
	}
	current, wanted, err := c.targetsFor(nil, from, to, w)
	if err != nil {
		return true
	}
	plan, err := inplace.Compare(current, wanted, c.cluster)
	return err != nil || plan.Verdict != inplace.Recreate
}

// Update starts to bring a pod whose label names from to the revision to, and goes as far as it can
// without waiting. [Control.Refresh] does the rest. The first write has the marks, and the record
// that [Progress] goes by; a pod that has no stamp is taken over before that.
//
// If the phase is [inplace.NeedsRecreate], the caller deletes the pod. A conflict in the first write
// is an error, because the caller has chosen the pod on an old view of it.
func (c *Control) Update(ctx context.Context, pod *corev1.Pod, from, to *appsv1.ControllerRevision, w Workload, marks Marks) (inplace.Result, error) {
	stop := inplace.Result{Pod: pod}
	if err := cmp.Or(c.check(pod), marks.validate(to)); err != nil {
		return stop, err
	}
	if !c.CanUpdateInPlace(from, to, w) {
		stop.Phase, stop.Reason, stop.Plan.Verdict = inplace.NeedsRecreate, inplace.ReasonImmutableField, inplace.Recreate
		stop.Message = "the pod's revision is gone, or differs from the new one in what cannot change in place"
		return stop, nil
	}
	current, wanted, err := c.targetsFor(pod, from, to, w)
	if err != nil {
		return stop, err
	}
	if stop.Pod, err = c.takeOver(ctx, pod, current); err != nil {
		return stop, err
	}
	if stop.Plan, err = c.updater(stop.Pod).Plan(ctx, stop.Pod, wanted); err != nil {
		return stop, err
	}
	if stop.Plan.Verdict == inplace.Recreate {
		return settle(c.updater(stop.Pod).Hold(ctx, stop.Pod, wanted))
	}
	write, err := announce(stop.Pod, marks)
	if err == nil {
		pod, err = write.Send(ctx, c.pods, stop.Pod)
	}
	if err != nil {
		return stop, fmt.Errorf("starting the update of pod %s/%s: %w", stop.Pod.Namespace, stop.Pod.Name, err)
	}
	return settle(c.updater(pod).Reconcile(ctx, pod, wanted))
}

// Refresh goes on with the update that a pod's label names, and opens the gate of a new pod. It takes
// over what Kruise's own code has begun. Call it for every pod in every reconcile, with all of the
// workload's revisions: unless [NeedsRefresh] holds, it is Done at once.
//
// If the pod's revision is gone, restarts that are under way are seen to their end and the gate
// opens, but nothing more is written.
func (c *Control) Refresh(ctx context.Context, pod *corev1.Pod, revisions []*appsv1.ControllerRevision, w Workload) (inplace.Result, error) {
	if err := c.check(pod); err != nil {
		return inplace.Result{Pod: pod}, err
	}
	if !NeedsRefresh(pod) {
		return inplace.Result{Status: inplace.Status{Phase: inplace.Done}, Pod: pod}, nil
	}
	options, err := c.options.targetOptions(w, pod)
	var current *inplace.Target
	// A pod that nobody has updated has only its gate to open, and gets no stamp for that.
	if revision := revisionOf(pod, revisions); err == nil && revision != nil && hasHistory(pod) {
		current, err = c.targets.ForRevision(revision, options)
	}
	if err == nil && hasRecords(pod) {
		pod, err = c.takeOver(ctx, pod, current)
	}
	switch {
	case err != nil:
		return settle(inplace.Result{Pod: pod}, err)
	case current == nil:
		return settle(c.updater(pod).Finish(ctx, pod, options))
	}
	return settle(c.updater(pod).Reconcile(ctx, pod, current.Vouched()))
}

func (c *Control) check(pod *corev1.Pod) error {
	switch {
	case c.pods == nil:
		return errors.New("there is no adapter to write with: give one to NewControl")
	case pod == nil:
		return target.ErrNilPod
	}
	return nil
}

// targetsFor vouches for a pod that was taken over while its revision was gone, and has no stamp.
func (c *Control) targetsFor(pod *corev1.Pod, from, to *appsv1.ControllerRevision, w Workload) (current, wanted *inplace.Target, err error) {
	options, err := c.options.targetOptions(w, pod)
	if err != nil {
		return nil, nil, err
	}
	if current, err = c.targets.ForRevision(from, options); err != nil {
		return nil, nil, fmt.Errorf("revision %s: %w", from.Name, err)
	}
	if wanted, err = c.targets.ForRevision(to, options); err != nil {
		return nil, nil, fmt.Errorf("revision %s: %w", to.Name, err)
	}
	return current, wanted.Vouched(), nil
}

// takeOver returns pod itself beside an error.
func (c *Control) takeOver(ctx context.Context, pod *corev1.Pod, current *inplace.Target) (*corev1.Pod, error) {
	write, err := takeOver(pod, current, c.options.Clock.Now())
	if err != nil {
		return pod, err
	}
	taken, err := write.Send(ctx, c.pods, pod)
	return cmp.Or(taken, pod), err
}

func (c *Control) updater(pod *corev1.Pod) *inplace.Updater {
	return inplace.NewUpdater(sameRevision{c.pods, labelOf(pod)},
		inplace.Options{Cluster: c.cluster, KubeletVersion: c.options.KubeletVersion, Clock: c.options.Clock})
}

// settle turns the news that a pod has changed into a wait for its next version.
func settle(result inplace.Result, err error) (inplace.Result, error) {
	if !errors.Is(err, errOtherRevision) && !apierrors.IsConflict(err) {
		return result, err
	}
	result.Status = inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPending, Message: "the pod changed meanwhile", RequeueAfter: time.Second}
	return result, nil
}
