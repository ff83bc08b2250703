// Controller is an operator for PodSets. It updates their pods in place where it can and recreates
// them where it must, under one disruption budget. Start reading at reconciler.go.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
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
	kubeconfig := flags.String("kubeconfig", "", "the kubeconfig `file`; without it, the controller must run in a pod")
	flags.StringVar(&o.namespace, "namespace", "", "the one `namespace` to serve; all by default")
	flags.StringVar(&o.leaseNamespace, "lease-namespace", "podset-system", "the `namespace` of the leader's lease; empty for no election")
	flags.StringVar(&o.metricsAddress, "metrics-address", "127.0.0.1:8080", "the `address` that serves /metrics; 0 for none")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	config, err := loadConfig(*kubeconfig)
	if err != nil {
		return err
	}
	// The server's priority and fairness rules do the limiting.
	config.QPS = -1
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	return serve(signals.SetupSignalHandler(), config, o)
}

// loadConfig never falls back on KUBECONFIG or ~/.kube/config, which may name any cluster.
func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig != "" {
		return clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not running in a pod: name a cluster with --kubeconfig")
	}
	return config, err
}
