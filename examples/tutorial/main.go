// Tutorial is the controller that docs/tutorial.md builds. For each PodTemplate in one namespace it
// keeps three pods, and updates them one at a time: in place where it can.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/podupdate/podupdate/inplace"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(ctrl.SetupSignalHandler(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tutorial:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("tutorial", flag.ExitOnError)
	kubeconfig := flags.String("kubeconfig", "", "the kubeconfig `file`")
	namespace := flags.String("namespace", "", "the one `namespace` to serve")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *kubeconfig == "" || *namespace == "" || flags.NArg() > 0 {
		return errors.New("give --kubeconfig and --namespace, and nothing else")
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	return serve(ctx, config, *namespace)
}

func serve(ctx context.Context, config *rest.Config, namespace string) error {
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	cluster, err := inplace.Discover(ctx, versions)
	if err != nil {
		return err
	}
	r := newReconciler(mgr.GetClient(), mgr.GetAPIReader(), inplace.Options{
		Cluster: cluster,
		KubeletVersion: func(ctx context.Context, name string) (string, error) {
			var node corev1.Node
			err := mgr.GetAPIReader().Get(ctx, client.ObjectKey{Name: name}, &node)
			return node.Status.NodeInfo.KubeletVersion, err
		},
	})
	err = ctrl.NewControllerManagedBy(mgr).Named(namespace).For(&corev1.PodTemplate{}).Owns(&corev1.Pod{}).Complete(r)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
