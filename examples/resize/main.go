// Resize changes the CPU or memory of one container of a live pod, and waits for the kubelet.
// It uses the library's public API alone. Run it with -h for its usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/examples/internal/cli"
)

const usage = `Usage:
  resize --pod NAME --container NAME [--requests cpu=250m,memory=1Gi] [--limits cpu=1,memory=1Gi]
         [--allow-restart] [-n NAMESPACE] [--kubeconfig FILE] [--timeout 2m]

It changes only the values that are named. A resize that has been sent stays in the pod's spec,
whatever the exit code.

Exit codes: 0 done, 2 bad input, 3 the pod must be recreated to get this size,
4 stalled or timed out, 1 anything else.

Flags:
`

type flags struct {
	cli.ClusterFlags
	container    string
	values       corev1.ResourceRequirements
	allowRestart bool
}

func main() { cli.Main(run) }

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	f, err := parseFlags(args, stdout)
	if err == nil {
		err = resizePod(ctx, f, stdout)
	}
	return cli.Report(stderr, "resize", err)
}

func parseFlags(args []string, help io.Writer) (f flags, err error) {
	f.values = corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	set := flag.NewFlagSet("resize", flag.ContinueOnError)
	f.Register(set)
	set.StringVar(&f.container, "container", "", "the `name` of the container to resize")
	set.Func("requests", "the new requests, as a `list` such as cpu=250m,memory=1Gi", func(text string) error { return addValues(f.values.Requests, text) })
	set.Func("limits", "the new limits, as a `list` of the same form", func(text string) error { return addValues(f.values.Limits, text) })
	set.BoolVar(&f.allowRestart, "allow-restart", false, "let the container restart if its resizePolicy says so, with no drain")
	switch _, err := cli.Parse(set, args, usage, help); {
	case err != nil:
		return f, err
	case f.Pod == "" || f.container == "":
		return f, cli.BadInput("--pod and --container are both needed; see -h")
	case len(f.values.Requests)+len(f.values.Limits) == 0:
		return f, cli.BadInput("give --requests, --limits or both; see -h")
	}
	return f, f.Check()
}

// modestQuantity keeps out the likes of 1e-999999999, which the parser would expand to as many digits.
var modestQuantity = regexp.MustCompile(`^\+?[\d.]{1,30}([eE][-+]?\d{1,2}|[a-zA-Z]{0,2})$`)

func addValues(list corev1.ResourceList, text string) error {
	for _, pair := range strings.Split(text, ",") {
		key, amount, _ := strings.Cut(strings.TrimSpace(pair), "=")
		name := corev1.ResourceName(key)
		switch _, repeated := list[name]; {
		case name != corev1.ResourceCPU && name != corev1.ResourceMemory:
			return fmt.Errorf("%q is neither cpu nor memory", key)
		case repeated:
			return fmt.Errorf("%s is given twice", name)
		}
		err := errors.ErrUnsupported
		if modestQuantity.MatchString(amount) {
			list[name], err = resource.ParseQuantity(amount)
		}
		if err != nil {
			return fmt.Errorf("%s needs a quantity such as 250m or 1Gi", name)
		}
	}
	return nil
}
