// Controller is an operator for PodSets. It updates their pods in place where it can and recreates
// them where it must, under one disruption budget. Start reading at reconciler.go.
package main

import (
	"flag"
	"fmt"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/podupdate/podupdate/examples/internal/operator"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "controller:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	o := options{name: "podset", registry: runtimemetrics.Registry}
	flags := flag.NewFlagSet("controller", flag.ExitOnError)
	flags.StringVar(&o.namespace, "namespace", "", "the one `namespace` to serve; all by default")
	flags.StringVar(&o.leaseNamespace, "lease-namespace", "podset-system", "the `namespace` of the leader's lease; empty for no election")
	flags.StringVar(&o.metricsAddress, "metrics-address", "127.0.0.1:8080", "the `address` that serves /metrics; 0 for none")
	config, err := operator.Parse(flags, args)
	if err != nil {
		return err
	}
	return serve(signals.SetupSignalHandler(), config, o)
}
