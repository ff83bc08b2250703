// Update plans a change from one pod template to another, and can carry it out on a live pod.
// It uses the library's public API alone. Run it with -h for its usage.
package main

import (
	"context"
	"flag"
	"io"

	"github.com/podupdate/podupdate/examples/internal/cli"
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

type flags struct {
	cli.ClusterFlags
	from, to, kubernetes, output string
	options                      inplace.TargetOptions
}

func main() { cli.Main(run) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	f, err := parseFlags(args, stdout)
	if err == nil {
		err = update(ctx, f, stdout, stderr)
	}
	return cli.Report(stderr, "update", err)
}

func update(ctx context.Context, f flags, stdout, stderr io.Writer) error {
	cluster, err := inplace.ClusterOf(f.kubernetes)
	if err != nil {
		return cli.BadInput("--kubernetes: %w", err)
	}
	change, err := readChange(f, storage.Cluster{Version: cluster.Version}, stderr)
	if err != nil {
		return err
	}
	if f.Pod != "" {
		return updatePod(ctx, f, change, stdout, stderr)
	}
	plan, err := inplace.Compare(change.from, change.to, f.WithResizeGate(cluster))
	if err != nil {
		return cli.BadInput("%w", err)
	}
	return change.report(plan).print(stdout, f.output)
}

func parseFlags(args []string, help io.Writer) (f flags, err error) {
	set := flag.NewFlagSet("update", flag.ContinueOnError)
	f.Register(set)
	set.StringVar(&f.from, "from", "", "the `file` with the template that the pod was made from")
	set.StringVar(&f.to, "to", "", "the `file` with the new template")
	set.StringVar(&f.kubernetes, "kubernetes", "1.34", "the `version` to plan for, without --pod")
	set.StringVar(&f.output, "o", "text", "the plan's `format`: text or json")
	set.BoolVar(&f.options.PrePull, "pre-pull", false, "keep the pod serving until its node has the new images")
	staleEnv := set.String("stale-env", "recreate", "what to do when an env var reads a changed value: recreate, restart or ignore")
	given, err := cli.Parse(set, args, usage, help)
	if err != nil {
		return f, err
	}
	f.options.StaleEnv = map[string]inplace.StaleEnv{
		"recreate": inplace.StaleEnvRecreate, "restart": inplace.StaleEnvRestart, "ignore": inplace.StaleEnvIgnore,
	}[*staleEnv]

	switch {
	case f.from == "" || f.to == "":
		return f, cli.BadInput("--from and --to are both needed; see -h")
	case f.output != "text" && f.output != "json":
		return f, cli.BadInput("-o is %q; it must be text or json", f.output)
	case f.options.StaleEnv == "":
		return f, cli.BadInput("--stale-env is %q; it must be recreate, restart or ignore", *staleEnv)
	case given["pod"] && f.Pod == "":
		return f, cli.BadInput("--pod is empty")
	case !given["pod"] && (given["n"] || given["namespace"] || given["kubeconfig"]):
		return f, cli.BadInput("-n and --kubeconfig need --pod: without it, no cluster is used")
	case given["pod"] && given["kubernetes"]:
		return f, cli.BadInput("--kubernetes does not go with --pod: the cluster tells its own version")
	}
	return f, f.Check()
}
