package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
	"github.com/podupdate/podupdate/podadapter"
)

func resizePod(ctx context.Context, f flags, out io.Writer) error {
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
	request := resize.Request{Containers: map[string]corev1.ResourceRequirements{f.container: f.values}, AllowRestart: f.allowRestart}

	result, err := follow(ctx, resize.New(podadapter.NewTyped(clients.CoreV1()), options), clients.CoreV1().Pods(pod.Namespace), pod, request, out)
	switch {
	case err == nil:
		return errorFor(result)
	case errors.Is(err, resize.ErrInvalid):
		return cli.BadInput("%w", err)
	case errors.Is(ctx.Err(), context.Canceled):
		return errors.New("interrupted; run it again to go on")
	case ctx.Err() != nil:
		return cli.Exit(cli.ExitStalled, fmt.Errorf("timed out after %s: %s", f.Timeout, result))
	}
	return err
}

// follow does what a controller's work queue would, until waiting cannot help. The kubelet tries a
// deferred or a failing resize again, so those are waited for too. It prints each state once.
func follow(ctx context.Context, resizer *resize.Resizer, pods corev1client.PodInterface,
	pod *corev1.Pod, request resize.Request, out io.Writer,
) (shown resize.Result, err error) {
	start := time.Now()
	for {
		result, err := resizer.Resize(ctx, pod, request)
		if err != nil {
			return shown, err
		}
		if shown.State == "" && result.Plan.Verdict != "" {
			_, _ = fmt.Fprintln(out, result.Plan)
		}
		if result.State != shown.State || result.Reason != shown.Reason {
			_, _ = fmt.Fprintf(out, "%5.1fs %s\n", time.Since(start).Seconds(), result)
		}
		if shown = result; result.State == resize.Done || result.State == resize.Refused || result.State == resize.Infeasible {
			return result, nil
		}
		if pod, err = cli.NextVersion(ctx, pods, result.Pod, result.RequeueAfter); err != nil {
			return shown, err
		}
	}
}

// errorFor gives each end the exit code that the command update has for it.
func errorFor(result resize.Result) error {
	switch {
	case result.State == resize.Done:
		return nil
	case result.Reason == inplace.ReasonPolicy:
		return cli.BadInput("%s; give --allow-restart", result.Message)
	case result.State == resize.Infeasible, result.Plan.Verdict == inplace.Recreate, result.Reason == inplace.ReasonRefusedInPlace:
		return cli.Exit(cli.ExitRecreate, fmt.Errorf("the pod must be recreated to get this size: %s", result.Message))
	case result.Reason == inplace.ReasonInvalid, result.Reason == inplace.ReasonChangeDropped:
		return cli.Exit(cli.ExitStalled, fmt.Errorf("stalled: %s", result.Message))
	}
	return errors.New(result.Message)
}
