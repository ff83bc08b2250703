// Update plans a change to the pod templates of a manifest or a rendered chart, and can carry it
// out on a live pod.
// It uses the library's public API alone. Run it with -h for its usage.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"slices"
	"strings"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/inplace"
)

// newestVersion is the release on the last line of hack/versions.
const newestVersion = "1.37"

const usage = `Usage:
  update --from OLD --to NEW [--kubernetes VERSION] [-o json] [--exit-code]
  update [--from OLD] --to NEW --pod NAME [-n NAMESPACE] [--kubeconfig FILE] [--timeout 2m]

The first form prints a plan for each workload and needs no cluster. The second carries out
the plan of the pod's own workload on that pod.
A file has workloads, Pods or bare templates, in YAML or JSON; - is standard input.
If the pod has a stamp from an earlier update, the stamp says what it runs, and OLD is not needed.

Exit codes: 0 planned or done, 2 bad input or a change that Kubernetes would refuse,
3 a pod must be recreated (with --pod or --exit-code), 4 stalled or timed out, 1 anything else.

Flags:
`

type flags struct {
	cli.ClusterFlags
	from, to, kubernetes, output string
	exitCode                     bool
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
	p := planner{f, f.WithResizeGate(cluster)}
	var from bundle
	if f.from != "" {
		if from, err = read(ctx, f.from, stderr); err != nil {
			return err
		}
	}
	to, err := read(ctx, f.to, stderr)
	switch {
	case err != nil:
		return err
	case f.Pod != "":
		return p.updatePod(ctx, from, to, stdout, stderr)
	case len(from) == 1 && from[0].IsSaved() && len(to) > 1:
		own, err := to.workloadOf(&from[0].Pod, f.to)
		if err != nil {
			return err
		}
		to = bundle{own}
	}
	if len(from) == 1 && len(to) == 1 {
		return p.printPair(from[0], to[0], stdout, stderr)
	}
	return p.printBundle(from, to, stdout)
}

// needsNewPod is the failure that --exit-code asks for.
func (f flags) needsNewPod(needed bool) error {
	if f.exitCode && needed {
		return cli.Exit(cli.ExitRecreate, errors.New("the change needs a new pod"))
	}
	return nil
}

// addTo returns a flag's function that adds patterns to a list.
func addTo(patterns *[]string) func(string) error {
	return func(list string) error {
		for _, key := range strings.Split(list, ",") {
			if key = strings.TrimSpace(key); key == "" {
				return errors.New("a key is empty")
			}
			*patterns = append(*patterns, key)
		}
		return nil
	}
}

func parseFlags(args []string, help io.Writer) (f flags, err error) {
	set := flag.NewFlagSet("update", flag.ContinueOnError)
	f.Register(set)
	set.StringVar(&f.from, "from", "", "the `file` with the templates that the pods were made from")
	set.StringVar(&f.to, "to", "", "the `file` with the new templates")
	set.StringVar(&f.kubernetes, "kubernetes", newestVersion, "the `version` to plan for, without --pod")
	set.StringVar(&f.output, "o", "text", "the plan's `format`: text or json")
	set.BoolVar(&f.options.PrePull, "pre-pull", false, "keep the pod serving until its node has the new images")
	set.BoolVar(&f.exitCode, "exit-code", false, "exit with 3 if a plan needs a new pod")
	roller := set.Bool("roller", false, "plan as the roller for StatefulSets and DaemonSets does: an unlisted annotation restarts the containers")
	set.Func("recreate-keys", "label and annotation `keys`, with commas between, whose change needs a new pod; * stands for any text", addTo(&f.options.Keys.Recreate))
	set.Func("restart-keys", "the same for `keys` whose change restarts the containers in place", addTo(&f.options.Keys.Restart))
	set.Func("live-keys", "the same for `keys` that are only written", addTo(&f.options.Keys.Live))
	set.BoolVar(&f.options.Accept.InitNotRun, "accept-init-not-run", false, "plain init containers need not run again, for a new image or new settings")
	set.BoolVar(&f.options.Accept.VolumeSize, "accept-volume-size", false, "a memory-backed emptyDir may keep its size when the memory limit changes")
	staleEnv := set.String("stale-env", "recreate", "what to do when an env var reads a changed value: recreate, restart or ignore")
	given, err := cli.Parse(set, args, usage, help)
	if err != nil {
		return f, err
	}
	if *roller {
		f.options.Keys.Unlisted = inplace.EffectRestart
	}
	f.options.StaleEnv = map[string]inplace.StaleEnv{
		"recreate": inplace.StaleEnvRecreate, "restart": inplace.StaleEnvRestart, "ignore": inplace.StaleEnvIgnore,
	}[*staleEnv]

	switch {
	case f.to == "" || f.from == "" && (given["from"] || !given["pod"]):
		return f, cli.BadInput("--from and --to are both needed, or --to and a --pod with a stamp; see -h")
	case f.from == stdin && f.to == stdin:
		return f, cli.BadInput("only one of --from and --to can be standard input")
	case f.output != "text" && f.output != "json":
		return f, cli.BadInput("-o is %q; it must be text or json", f.output)
	case f.options.StaleEnv == "":
		return f, cli.BadInput("--stale-env is %q; it must be recreate, restart or ignore", *staleEnv)
	case slices.Contains(f.options.Keys.Recreate, "well-known"):
		return f, cli.BadInput("--recreate-keys well-known names no key: the well-known ones have their class by default")
	case given["pod"] && f.Pod == "":
		return f, cli.BadInput("--pod is empty")
	case !given["pod"] && (given["n"] || given["namespace"] || given["kubeconfig"]):
		return f, cli.BadInput("-n and --kubeconfig need --pod: without it, no cluster is used")
	case given["pod"] && given["kubernetes"]:
		return f, cli.BadInput("--kubernetes does not go with --pod: the cluster tells its own version")
	}
	return f, f.Check()
}
