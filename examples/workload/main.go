// Workload rolls out, in place, each StatefulSet and DaemonSet that has the annotation
// podupdate.io/in-place: "true". Start reading at reconciler.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/podupdate/podupdate/examples/internal/operator"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/inplace/workload"
)

type options struct {
	// name must be unique among the controllers of a process.
	name                          string
	namespace, leaseNamespace     string
	metricsAddress, healthAddress string
	registry                      prometheus.Registerer
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "workload:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	o := options{name: "inplace", registry: runtimemetrics.Registry}
	flags := flag.NewFlagSet("workload", flag.ExitOnError)
	flags.StringVar(&o.namespace, "namespace", "", "the one `namespace` to serve; all by default")
	flags.StringVar(&o.leaseNamespace, "lease-namespace", "", "the `namespace` of the leader's lease; without it, run only one copy")
	flags.StringVar(&o.metricsAddress, "metrics-address", "0", "the `address` that serves /metrics; 0 for none")
	flags.StringVar(&o.healthAddress, "health-address", "0", "the `address` that serves /healthz and /readyz; 0 for none")
	config, err := operator.Parse(flags, args)
	if err != nil {
		return err
	}
	return serve(signals.SetupSignalHandler(), config, o)
}

// serve runs a controller for each kind until the context ends.
func serve(ctx context.Context, config *rest.Config, o options) error {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	cluster, err := inplace.Discover(ctx, clientset.Discovery())
	if err != nil {
		return err
	}
	mgr, err := newManager(config, o)
	if err != nil {
		return err
	}
	recorder, err := operator.NewRecorder(ctx, clientset, mgr.GetScheme(), "podupdate-workload")
	if err != nil {
		return err
	}
	figures, err := newMetrics(o.registry)
	if err != nil {
		return err
	}
	puller := prepull.New(clientset.CoreV1(), prepull.Options{})
	add := func(kind string, empty client.Object) error {
		roller := workload.NewRoller(mgr.GetClient(), mgr.GetAPIReader(), inplace.Options{Cluster: cluster, Puller: puller})
		r := &reconciler{
			kind: kind, empty: empty, client: mgr.GetClient(), roller: roller, events: recorder, metrics: figures, reported: map[types.NamespacedName]news{},
		}
		return builder.ControllerManagedBy(mgr).Named(o.name+kind).For(empty).
			Owns(&appsv1.ControllerRevision{}).
			Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.podChanged)).
			Complete(r)
	}
	err = errors.Join(
		add("StatefulSet", &appsv1.StatefulSet{}), add("DaemonSet", &appsv1.DaemonSet{}),
		// Like the controllers, this runs only in the leader.
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return figures.watch(ctx, mgr.GetCache()) })),
		mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// newManager caches only the pods that have a revision's label.
func newManager(config *rest.Config, o options) (manager.Manager, error) {
	caching, err := operator.Caching(o.namespace, appsv1.ControllerRevisionHashLabelKey)
	if err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Cache: caching, Metrics: metricsserver.Options{BindAddress: o.metricsAddress}, HealthProbeBindAddress: o.healthAddress,
		LeaderElection: o.leaseNamespace != "", LeaderElectionNamespace: o.leaseNamespace, LeaderElectionID: "podupdate-workload",
		// A drained pod waits for the next leader, which looks at the lease within 2.2 of these periods.
		LeaderElectionReleaseOnCancel: true, RetryPeriod: ptr.To(time.Second),
	})
}
