package main

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/examples/internal/operator"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/inplace/workload"
)

type options struct {
	// name must be unique among the controllers of a process.
	name           string
	namespace      string
	leaseNamespace string
	metricsAddress string
	registry       prometheus.Registerer
}

// serve runs the controller until the context ends.
func serve(ctx context.Context, config *rest.Config, o options) error {
	mgr, err := newManager(config, o)
	if err != nil {
		return err
	}
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	r, err := newReconciler(ctx, mgr, clientset, o.registry)
	if err != nil {
		return err
	}
	if r.events, err = operator.NewRecorder(ctx, clientset, mgr.GetScheme(), "podset-controller"); err != nil {
		return err
	}

	changed := handler.EnqueueRequestsFromMapFunc(r.changed)
	err = builder.ControllerManagedBy(mgr).Named(o.name).
		For(&api.PodSet{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: specChanged})).
		Watches(&corev1.Pod{}, changed).
		Watches(&corev1.PersistentVolumeClaim{}, changed).
		Complete(r)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// specChanged passes over the controller's own status writes.
func specChanged(e event.UpdateEvent) bool {
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
}

func newManager(config *rest.Config, o options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	api.AddToScheme(scheme)
	if err := clientscheme.AddToScheme(scheme); err != nil {
		return nil, err
	}
	caching, err := operator.Caching(o.namespace, api.SetLabel)
	if err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Scheme: scheme, Cache: caching, Metrics: metricsserver.Options{BindAddress: o.metricsAddress},
		LeaderElection: o.leaseNamespace != "", LeaderElectionNamespace: o.leaseNamespace, LeaderElectionID: "podset-controller",
	})
}

func newReconciler(ctx context.Context, mgr manager.Manager, clientset kubernetes.Interface, registry prometheus.Registerer) (*reconciler, error) {
	cluster, err := inplace.Discover(ctx, clientset.Discovery())
	if err != nil {
		return nil, err
	}
	raw, err := dynamic.NewForConfig(mgr.GetConfig())
	if err != nil {
		return nil, err
	}
	metrics, err := newMetrics(registry)
	if err != nil {
		return nil, fmt.Errorf("registering metrics: %w", err)
	}
	roller := workload.NewRoller(mgr.GetClient(), mgr.GetAPIReader(), inplace.Options{
		Cluster: cluster, Puller: prepull.New(clientset.CoreV1(), prepull.Options{}),
	})
	return &reconciler{
		client: mgr.GetClient(), rawPods: raw.Resource(corev1.SchemeGroupVersion.WithResource("pods")),
		cluster: cluster, roller: roller, metrics: metrics, rollouts: map[types.NamespacedName]*rollout{},
	}, nil
}
