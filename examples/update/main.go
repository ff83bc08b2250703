// Update plans a change from one pod template to another, and can carry it out on a live pod.
// It uses the library's public API alone. Run it with -h for its usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

const usage = `Usage:
  update --from OLD --to NEW [--kubernetes 1.34] [-o json]
  update --from OLD --to NEW --pod NAME [-n NAMESPACE] [--kubeconfig FILE] [--timeout 2m]

The first form prints the plan and needs no cluster. The second carries it out on a pod.
A file is a Pod, a bare template or a workload with spec.template, in YAML or JSON.
If the pod has a stamp from an earlier update, the stamp says what it runs, not OLD.

Exit codes: 0 planned or done, 2 bad input, 3 the pod must be recreated,
4 stalled or timed out, 1 anything else.

Flags:
`

const (
	exitOther    = 1
	exitBadInput = 2
	exitRecreate = 3
	exitStalled  = 4
)

// An exitError is an error with its exit code.
type exitError struct {
	code int
	error
}

func badInput(format string, args ...any) error {
	return exitError{exitBadInput, fmt.Errorf(format, args...)}
}

type flags struct {
	from, to, kubernetes, output string
	pod, namespace, kubeconfig   string
	timeout                      time.Duration
	resizeGate                   bool
	options                      inplace.TargetOptions
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	f, err := parseFlags(args, stdout)
	if err == nil {
		err = update(ctx, f, stdout, stderr)
	}
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "update:", err)
	exit := exitError{code: exitOther}
	errors.As(err, &exit)
	return exit.code
}

func update(ctx context.Context, f flags, stdout, stderr io.Writer) error {
	cluster, err := inplace.ClusterOf(f.kubernetes)
	if err != nil {
		return badInput("--kubernetes: %w", err)
	}
	change, err := readChange(f, storage.Cluster{Version: cluster.Version}, stderr)
	if err != nil {
		return err
	}
	if f.pod != "" {
		return updatePod(ctx, f, change, stdout, stderr)
	}
	plan, err := inplace.Compare(change.from, change.to, withResizeGate(cluster, f.resizeGate))
	if err != nil {
		return badInput("%w", err)
	}
	return change.report(plan).print(stdout, f.output)
}

// withResizeGate takes the user's word for a feature gate that is off by default.
func withResizeGate(cluster inplace.Cluster, on bool) inplace.Cluster {
	switch {
	case !on || cluster.Resize != inplace.ResizeNone:
	case cluster.Version.Minor() < 32:
		cluster.Resize = inplace.ResizeThroughPod
	default:
		cluster.Resize = inplace.ResizeSubresource
	}
	return cluster
}

func parseFlags(args []string, help io.Writer) (f flags, err error) {
	set := flag.NewFlagSet("update", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVar(&f.from, "from", "", "the `file` with the template that the pod was made from")
	set.StringVar(&f.to, "to", "", "the `file` with the new template")
	set.StringVar(&f.kubernetes, "kubernetes", "1.34", "the `version` to plan for, without --pod")
	set.StringVar(&f.output, "o", "text", "the plan's `format`: text or json")
	set.StringVar(&f.pod, "pod", "", "the `name` of the pod to update")
	set.StringVar(&f.namespace, "n", "", "the pod's `namespace` (default: the context's)")
	set.StringVar(&f.namespace, "namespace", "", "the same as -n")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as for kubectl)")
	set.DurationVar(&f.timeout, "timeout", 2*time.Minute, "how long to wait for the update")
	set.BoolVar(&f.resizeGate, "resize-gate", false, "the cluster is older than 1.33 and has InPlacePodVerticalScaling on")
	set.BoolVar(&f.options.PrePull, "pre-pull", false, "keep the pod serving until its node has the new images")
	staleEnv := set.String("stale-env", "recreate", "what to do when an env var reads a changed value: recreate, restart or ignore")
	if err := set.Parse(args); errors.Is(err, flag.ErrHelp) {
		_, _ = io.WriteString(help, usage)
		set.SetOutput(help)
		set.PrintDefaults()
		return f, err
	} else if err != nil {
		return f, badInput("%w; see -h", err)
	}
	given := map[string]bool{}
	set.Visit(func(f *flag.Flag) { given[f.Name] = true })
	f.options.StaleEnv = map[string]inplace.StaleEnv{
		"recreate": inplace.StaleEnvRecreate, "restart": inplace.StaleEnvRestart, "ignore": inplace.StaleEnvIgnore,
	}[*staleEnv]

	switch {
	case set.NArg() > 0:
		return f, badInput("unexpected argument %q; see -h", set.Arg(0))
	case f.from == "" || f.to == "":
		return f, badInput("--from and --to are both needed; see -h")
	case f.output != "text" && f.output != "json":
		return f, badInput("-o is %q; it must be text or json", f.output)
	case f.options.StaleEnv == "":
		return f, badInput("--stale-env is %q; it must be recreate, restart or ignore", *staleEnv)
	case f.timeout <= 0:
		return f, badInput("--timeout is %s; it must be positive", f.timeout)
	case given["pod"] && f.pod == "":
		return f, badInput("--pod is empty")
	case !given["pod"] && (given["n"] || given["namespace"] || given["kubeconfig"]):
		return f, badInput("-n and --kubeconfig need --pod: without it, no cluster is used")
	case given["pod"] && given["kubernetes"]:
		return f, badInput("--kubernetes does not go with --pod: the cluster tells its own version")
	}
	return f, nil
}
