package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/storage"
)

func (p planner) updatePod(ctx context.Context, from, to bundle, stdout, stderr io.Writer) error {
	f := p.flags
	if len(from) == 1 && len(to) == 1 {
		// Bad input is told before the cluster is asked anything.
		if _, err := p.change(from[0], to[0]); err != nil {
			return f.refuse(stdout, to[0], err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	clients, pod, err := f.ReadPod(ctx)
	if err != nil {
		return err
	}
	options, err := f.Discover(ctx, clients)
	if err != nil {
		return err
	}
	p.cluster = options.Cluster
	old, next, err := p.workloadsOf(pod, from, to)
	if err != nil {
		return err
	}
	c, err := p.change(old, next)
	if err != nil {
		return f.refuse(stdout, next, err)
	}
	if from == nil || c.storage.Action == storage.RecreatePod {
		c.checkPod(pod)
	}
	if err := checkOwner(ctx, clients, pod, next, stderr); err != nil {
		return err
	}
	options.Puller = prepull.New(clients.CoreV1(), prepull.Options{})
	updater := inplace.NewUpdater(podadapter.NewTyped(clients.CoreV1()), options)
	target := c.to.From(c.from)
	plan, err := updater.Plan(ctx, pod, target)
	if errors.Is(err, inplace.ErrNoBaseline) {
		return cli.BadInput("pod %s has no stamp from an earlier update, so --from has to say what it was made from", pod.Name)
	} else if err != nil {
		return err
	}
	report := c.report(plan)
	if err := f.print(stdout, report, entry{ID: next.ID, report: report}); err != nil {
		return err
	}
	if report.Verdict != plan.Verdict {
		return cli.Exit(cli.ExitRecreate, errors.New("the pod must be recreated: its claim templates or its serviceName changed"))
	}
	if f.output == "json" {
		stdout = stderr
	}

	result, err := follow(ctx, updater, clients.CoreV1().Pods(pod.Namespace), pod, target, stdout)
	if ctx.Err() != nil && err != nil {
		// Leave no pull running and no pod drained for an update that nobody drives.
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, err = updater.Hold(cleanup, result.Pod, target)
		if errors.Is(ctx.Err(), context.Canceled) {
			return errors.Join(errors.New("interrupted; run it again to go on"), err)
		}
		return cli.Exit(cli.ExitStalled, errors.Join(fmt.Errorf("timed out after %s: %s", f.Timeout, result.Status), err))
	}
	switch {
	case err != nil || result.Phase == inplace.Done:
		return err
	case result.Phase == inplace.NeedsRecreate:
		return cli.Exit(cli.ExitRecreate, fmt.Errorf("the pod must be recreated: %s", result.Message))
	case result.Phase == inplace.Stalled:
		return cli.Exit(cli.ExitStalled, fmt.Errorf("stalled: %s", result.Message))
	}
	return errors.New(result.Message)
}

// lastLook is how long a restarted container has to stay up. A kubelet looks at its containers
// once a second, and can catch one that exits at once still running. A controller would hear of
// the crash in its next reconcile; this program has no next one.
const lastLook = 1500 * time.Millisecond

// follow does what a controller's work queue would: it reconciles whenever the pod changes or a
// timer is up, until there is nothing more to wait for. It prints each phase once.
func follow(ctx context.Context, updater *inplace.Updater, pods corev1client.PodInterface,
	pod *corev1.Pod, target *inplace.Target, out io.Writer,
) (inplace.Result, error) {
	start, shown := time.Now(), inplace.Status{}
	restarted, doneAt := false, time.Time{}
	for {
		result, err := updater.Reconcile(ctx, pod, target)
		if err != nil {
			result.Status = shown
			return result, err
		}
		restarted = restarted || len(result.Plan.Restarts) > 0 || result.Reason == inplace.ReasonRestarting
		if result.Phase != inplace.Done {
			doneAt = time.Time{}
		} else if doneAt.IsZero() {
			doneAt = time.Now()
		}
		if left := lastLook - time.Since(doneAt); result.Phase == inplace.Done && (restarted && left > 0 || turningReady(result.Pod)) {
			result.Status = inplace.Status{Phase: inplace.Waiting, Reason: "Confirming", Message: "seeing that the pod is up and stays up", RequeueAfter: max(left, 0)}
		}
		if result.Phase != shown.Phase || result.Reason != shown.Reason {
			_, _ = fmt.Fprintf(out, "%5.1fs %s\n", time.Since(start).Seconds(), result.Status)
		}
		if shown = result.Status; result.Phase != inplace.Waiting {
			return result, nil
		}
		if pod, err = cli.NextVersion(ctx, pods, result.Pod, result.RequeueAfter); err != nil {
			return result, err
		}
	}
}

// turningReady reports whether the kubelet has yet to notice that nothing holds the pod back.
func turningReady(pod *corev1.Pod) bool {
	closed := func(gate corev1.PodReadinessGate) bool { return !condition.IsTrue(pod, gate.ConditionType) }
	return condition.IsTrue(pod, corev1.ContainersReady) && !condition.IsTrue(pod, corev1.PodReady) &&
		!slices.ContainsFunc(pod.Spec.ReadinessGates, closed)
}
