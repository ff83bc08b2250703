// Package operator has what the example controllers share: flags, caching and events.
package operator

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podupdate/podupdate/inplace"
)

// Parse adds --kubeconfig to the flags, parses them, starts the log and returns the cluster. It never
// falls back on KUBECONFIG or ~/.kube/config, which may name any cluster.
func Parse(flags *flag.FlagSet, args []string) (config *rest.Config, err error) {
	kubeconfig := flags.String("kubeconfig", "", "the kubeconfig `file`; without it, the controller must run in a pod")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if *kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", *kubeconfig)
	} else if config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("not running in a pod: name a cluster with --kubeconfig")
	}
	if err != nil {
		return nil, err
	}
	// The server's priority and fairness rules do the limiting.
	config.QPS = -1
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	return config, nil
}

// Caching confines a manager's cache to the pods that have the label, and to a namespace unless that is empty.
func Caching(namespace, podLabel string) (cache.Options, error) {
	ours, err := labels.Parse(podLabel)
	caching, pods := cache.Options{}, cache.ByObject{Label: ours}
	if namespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		pods.Namespaces = map[string]cache.Config{namespace: {LabelSelector: ours}}
	}
	caching.ByObject = map[client.Object]cache.ByObject{&corev1.Pod{}: pods}
	return caching, err
}

// NewRecorder returns a recorder that sends events until the context ends.
func NewRecorder(ctx context.Context, clientset kubernetes.Interface, scheme *runtime.Scheme, controller string) (events.EventRecorder, error) {
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: clientset.EventsV1()})
	context.AfterFunc(ctx, broadcaster.Shutdown)
	return broadcaster.NewRecorder(scheme, controller), broadcaster.StartRecordingToSinkWithContext(ctx)
}

// PodEvent records on a set what has become of one of its pods.
func PodEvent(recorder events.EventRecorder, set client.Object, pod, kind, action string, why inplace.Status) {
	// Naming the pod as related keeps events for different pods from being merged.
	related := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: set.GetNamespace(), Name: pod}
	recorder.Eventf(set, related, kind, string(why.Reason), action, "%s pod %s: %s", action, pod, Shorten(why.Message))
}

// Shorten keeps a message within what the server accepts in an event.
func Shorten(message string) string {
	if limit := 800; len(message) > limit {
		return strings.ToValidUTF8(message[:limit], "") + "…"
	}
	return message
}
