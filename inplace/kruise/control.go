package kruise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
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
// Kruise deletes the pod on a no, so it says yes unless it is sure: [Control.Update] has the last word, and
// reports the error.
func (c *Control) CanUpdateInPlace(from, to *appsv1.ControllerRevision, w Workload) bool {
	if from == nil || to == nil || w.RecreateOnClaimChange && claimsDiffer(from, to) {
		return false
	}
	current, fromErr := c.targetFor(nil, from, w)
	wanted, toErr := c.targetFor(nil, to, w)
	if fromErr != nil || toErr != nil {
		return true
	}
	plan, err := inplace.Compare(current, wanted, c.cluster)
	return err != nil || plan.Verdict != inplace.Recreate
}

// Update starts to bring a pod whose label names from to the revision to, and goes as far as it can
// without waiting. [Control.Refresh] does the rest. The first write has the marks, and the record
// that [Updating] goes by; a pod that has no stamp is taken over before that.
//
// If the phase is [inplace.NeedsRecreate], the caller deletes the pod. An error means that the update has
// not begun. It is a conflict if the pod's labels have changed or it has come back into service, as the
// caller has chosen it by those. What goes wrong later is left for Refresh to report, because Kruise waits
// for its cache only after a success, and would otherwise take a second pod down.
func (c *Control) Update(ctx context.Context, pod *corev1.Pod, from, to *appsv1.ControllerRevision, w Workload, marks Marks) (inplace.Result, error) {
	result, err := c.begin(ctx, pod, from, to, w, marks)
	for tries := 1; apierrors.IsConflict(err) && tries < maxTries; tries++ {
		// Kruise would show the conflict as a warning, and as a condition that it never removes.
		live, readErr := c.live(ctx, pod)
		if readErr != nil || !isAsChosen(live, pod) {
			break
		}
		result, err = c.begin(ctx, live, from, to, w, marks)
	}
	return result, err
}

const maxTries = 3

// live reads a pod by an empty patch, as the adapter's own reads come from the cache that was behind.
func (c *Control) live(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	return c.pods.PatchPod(ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte("{}")))
}

func isAsChosen(live, chosen *corev1.Pod) bool {
	recovered := inplace.Unavailable(chosen) && !inplace.Unavailable(live) || Updating(chosen) && !Updating(live)
	return live.UID == chosen.UID && maps.Equal(live.Labels, chosen.Labels) && !recovered && !podview.HasEnded(live)
}

func (c *Control) begin(ctx context.Context, pod *corev1.Pod, from, to *appsv1.ControllerRevision, w Workload, marks Marks) (inplace.Result, error) {
	stop := inplace.Result{Pod: pod}
	if err := cmp.Or(c.check(pod), marks.validate(to)); err != nil {
		return stop, err
	}
	if !c.CanUpdateInPlace(from, to, w) {
		return needsRecreate(stop), nil
	}
	current, fromErr := c.targetFor(pod, from, w)
	wanted, err := c.targetFor(pod, to, w)
	if err = cmp.Or(fromErr, err); err != nil {
		return stop, err
	}
	if stop.Pod, err = c.takeOver(ctx, pod, current); err != nil {
		return stop, err
	}
	if stop.Plan, err = c.updater(stop.Pod).Plan(ctx, stop.Pod, wanted); err != nil {
		return stop, err
	}
	if stop.Plan.Verdict == inplace.Recreate {
		return needsRecreate(stop), nil
	}
	write, err := announce(stop.Pod, marks)
	if err == nil {
		pod, err = write.Send(ctx, c.pods, stop.Pod)
	}
	if err != nil {
		return stop, fmt.Errorf("starting the update of pod %s/%s: %w", stop.Pod.Namespace, stop.Pod.Name, err)
	}
	result, err := c.updater(pod).Reconcile(ctx, pod, wanted)
	if err != nil {
		result.Status = soonAgain(err.Error())
	}
	return result, nil
}

// Refresh goes on with the update that a pod's label names, and opens the gate of a new pod. It takes
// over what Kruise's own code has begun. Call it for every pod in every reconcile, with all of the
// workload's revisions: unless [NeedsRefresh] holds, it is Done at once.
//
// If the pod's revision is gone, restarts that are under way are seen to their end and the gate
// opens, but nothing more is written.
//
// A stall or a refusal is no error, as Kruise would then never get to the rollback. It becomes a condition
// of the pod, for [WithStall], and an event of the workload.
func (c *Control) Refresh(ctx context.Context, pod *corev1.Pod, revisions []*appsv1.ControllerRevision, w Workload) (inplace.Result, error) {
	if err := c.check(pod); err != nil {
		return inplace.Result{Pod: pod}, err
	}
	if !NeedsRefresh(pod) {
		return inplace.Result{Status: inplace.Status{Phase: inplace.Done}, Pod: pod}, nil
	}
	result, err := c.advance(ctx, pod, revisions, w)
	if err == nil || isRefused(result) {
		pod, err = c.report(ctx, result, w)
		result.Pod = cmp.Or(pod, result.Pod)
	}
	if errors.Is(err, errOtherRevision) || apierrors.IsConflict(err) {
		result.Status, err = soonAgain("the pod changed meanwhile"), nil
	}
	return result, err
}

func (c *Control) advance(ctx context.Context, pod *corev1.Pod, revisions []*appsv1.ControllerRevision, w Workload) (inplace.Result, error) {
	var current *inplace.Target
	var err error
	// A pod that nobody has updated has only its gate to open, and gets no stamp for that.
	if revision := revisionOf(pod, revisions); revision != nil && hasHistory(pod) {
		current, err = c.targetFor(pod, revision, w)
	}
	if err == nil && hasRecords(pod) {
		pod, err = c.takeOver(ctx, pod, current)
	}
	switch {
	case err != nil:
		return inplace.Result{Pod: pod}, err
	case current == nil:
		return c.updater(pod).Finish(ctx, pod, c.options.targetOptions(w))
	}
	return c.updater(pod).Reconcile(ctx, pod, current)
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

// targetFor vouches for a pod that was taken over while its revision was gone, and so has no stamp.
// pod is nil where the order of restarts does not matter.
func (c *Control) targetFor(pod *corev1.Pod, revision *appsv1.ControllerRevision, w Workload) (t *inplace.Target, err error) {
	options := c.options.targetOptions(w)
	if pod != nil {
		if options.Priorities, err = Priorities(pod); err != nil {
			return nil, err
		}
	}
	if t, err = c.targets.ForRevision(revision, options); err != nil {
		return nil, fmt.Errorf("revision %s: %w", revision.Name, err)
	}
	return t.Vouched(), nil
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

// needsRecreate gives the first reason of the plan, if there is one.
func needsRecreate(result inplace.Result) inplace.Result {
	result.Phase, result.Reason, result.Plan.Verdict = inplace.NeedsRecreate, inplace.ReasonImmutableField, inplace.Recreate
	result.Message = "the pod's revision is gone, or differs from the new one in what cannot change in place"
	for _, change := range result.Plan.Changes {
		if change.Effect == inplace.EffectRecreate {
			result.Reason, result.Message = change.Reason, change.Path+": "+change.Message
			break
		}
	}
	return result
}

// isRefused reports whether the server has denied a write, and the pod's record has that.
func isRefused(result inplace.Result) bool {
	if result.Reason != inplace.ReasonWriteDenied {
		return false
	}
	stored, err := record.Read(result.Pod.Annotations, record.KeysOf("").Progress)
	return err == nil && stored.Refusal() != nil
}

func soonAgain(message string) inplace.Status {
	return inplace.Status{Phase: inplace.Waiting, Reason: inplace.ReasonPending, Message: message, RequeueAfter: time.Second}
}
