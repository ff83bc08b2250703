package kubeblocks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/podadapter"
)

const (
	// maxWrites bounds the writes to one pod in a pass. The last one's event brings the next pass.
	maxWrites = 4
	// maxTries bounds the sends of one write to a pod that keeps changing.
	maxTries = 4
	// retryConflict is when to plan again for a pod that has changed since the plan.
	retryConflict = time.Second
)

// Commit makes the pass's writes through c, and its warning event. It returns when to reconcile again if no
// pod changes before, or zero for never. Call it after the workload's status is written.
//
// A dry run comes before each switchover and reconfiguration, so that none is made for a stale pod or a
// write that is refused. A refusal is no error: it is recorded on the pod, and the next plan reports it.
//
// Call it in every reconcile, with the zero Pass if there was no plan, as for a paused workload. objects
// are the workload's pods. It sees their updates to the end, so that none stays [TakenDown] for good.
func (u *Updater) Commit(ctx context.Context, c client.Client, pass Pass, objects []client.Object) (time.Duration, error) {
	var unplanned []*corev1.Pod
	for _, object := range objects {
		pod, _ := object.(*corev1.Pod)
		if inplace.NeedsReconcile(pod) && !slices.ContainsFunc(pass.writes, func(d decision) bool { return d.Pod.Name == pod.Name }) &&
			!slices.ContainsFunc(pass.Recreate, func(gone *corev1.Pod) bool { return gone.Name == pod.Name }) {
			unplanned = append(unplanned, pod)
		}
	}
	if len(unplanned)+len(pass.writes) == 0 && pass.warning == nil {
		return pass.retry, nil
	}
	if c == nil {
		return 0, errors.New("there is no client to commit with")
	}
	var failures error
	if pass.warning != nil {
		failures = pass.warning.send(ctx, c)
	}
	e, err := u.engine(c)
	if err != nil {
		return 0, errors.Join(failures, err)
	}

	// One pod's failure holds up no other.
	retry := pass.retry
	collect := func(pod *corev1.Pod, after time.Duration, err error) {
		switch {
		case podadapter.IsPodMissing(err), podadapter.IsPodReplaced(err), apierrors.IsConflict(err):
			after = retryConflict
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("pod %s: %w", pod.Name, err))
		}
		retry = outcome.Sooner(retry, after)
	}
	for _, d := range pass.writes {
		after, err := committer{e, pass.rollout, u.Agents}.run(ctx, d)
		collect(d.Pod, after, err)
	}
	for _, pod := range unplanned {
		result, err := e.Finish(ctx, pod, u.options())
		collect(pod, result.RequeueAfter, err)
	}
	return retry, failures
}

type committer struct {
	engine
	rollout *Rollout
	agents  []string
}

// run takes one pod as far as it gets without waiting.
func (c committer) run(ctx context.Context, d decision) (time.Duration, error) {
	for writes := 0; d.Write != nil && writes < maxWrites; writes++ {
		answer, sendErr := c.prepareAndSend(ctx, &d)
		if errors.As(sendErr, new(hookError)) || apierrors.IsConflict(sendErr) {
			return 0, sendErr
		}
		next, err := d.After(answer, sendErr)
		if landed := sendErr == nil && !d.Write.DryRun; !landed || err != nil || next.Phase != inplace.Waiting {
			return c.conclude(ctx, next, err)
		}
		// The updater may know more of the node and the kubelet than the step did.
		if d, err = c.decide(ctx, answer, d.target); err != nil {
			return 0, err
		}
	}
	return d.RequeueAfter, nil
}

// conclude writes down what the server's answer means, where the next plan could not tell.
func (c committer) conclude(ctx context.Context, next inplace.Step, err error) (time.Duration, error) {
	if err == nil && next.Write != nil && !next.Write.DryRun && len(next.Changes()) == 0 {
		answer, sendErr := next.Write.Send(ctx, c.pods, next.Pod)
		if next, err = next.After(answer, sendErr); sendErr != nil {
			return 0, err
		}
	}
	if next.Reason == inplace.ReasonWriteDenied {
		// The pod has the refusal on record. As an error, it would be tried ever more rarely.
		return next.RequeueAfter, nil
	}
	return next.RequeueAfter, err
}

// A hookError is not the server's answer to a write, whatever it wraps.
type hookError struct{ error }

func (e hookError) Unwrap() error { return e.error }

// prepareAndSend returns the answer to d.Write, or the error of its dry run. It may renew d.
func (c committer) prepareAndSend(ctx context.Context, d *decision) (*corev1.Pod, error) {
	switchover, err := d.needsSwitchover(c.agents)
	if err != nil {
		return nil, hookError{err}
	}
	if reconfigure := d.writesMetadata(); switchover || reconfigure {
		if _, err := d.Write.Send(ctx, c.pods, d.Pod, client.DryRunAll); err != nil {
			return nil, err
		}
		if err := c.prepare(ctx, *d, switchover, reconfigure); err != nil {
			return nil, hookError{err}
		}
	}
	if changes := d.Changes(); len(changes) > 0 {
		logr.FromContextOrDiscard(ctx).Info("Updating pod in place", "pod", d.Pod.Name, "changes", changes)
	}
	for tries := 1; ; tries++ {
		answer, err := d.Write.Send(ctx, c.pods, d.Pod)
		if !apierrors.IsConflict(err) || tries == maxTries || !c.renew(ctx, d, switchover) {
			return answer, err
		}
	}
}

func (c committer) prepare(ctx context.Context, d decision, switchover, reconfigure bool) error {
	if reconfigure {
		switch err := call(c.rollout.Reconfigure, d.Pod); {
		case err != nil && !isReady(d.Pod) && len(d.Restarts()) > 0:
			// A database that is down cannot reload. This write may be what fixes it, and it starts from the new files.
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot reconfigure a pod that is down; restarting it", "pod", d.Pod.Name)
		case err != nil:
			return err
		}
	}
	if switchover {
		return call(c.rollout.Switchover, d.Pod)
	}
	return nil
}

// renew plans again on a fresh read, as a switchover changes the pod's role label, and so its version. It reports
// whether the write is still the one that was prepared for. If that cannot be told, the conflict stands.
func (c committer) renew(ctx context.Context, d *decision, switchedOver bool) bool {
	pod, err := c.pods.GetPod(ctx, d.Pod.Namespace, d.Pod.Name)
	if err != nil || pod.UID != d.Pod.UID || pod.ResourceVersion == d.Pod.ResourceVersion {
		return false
	}
	// A pod that has come back meanwhile needs a place in the quotas again.
	if !isReady(d.Pod) && isReady(pod) && d.Plan.Disrupts() {
		return false
	}
	fresh, err := c.decide(ctx, pod, d.target)
	if err != nil || fresh.Write == nil || !slices.Equal(fresh.Changes(), d.Changes()) {
		return false
	}
	if switchover, err := fresh.needsSwitchover(c.agents); err != nil || switchover && !switchedOver {
		return false
	}
	*d = fresh
	return true
}
