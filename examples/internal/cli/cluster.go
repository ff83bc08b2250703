package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

// ClusterFlags name a pod and its cluster.
type ClusterFlags struct {
	Pod, Namespace, Kubeconfig string
	Timeout                    time.Duration
	ResizeGate                 bool
}

// Register adds the flags to set, whose name is the verb in their help.
func (f *ClusterFlags) Register(set *flag.FlagSet) {
	set.StringVar(&f.Pod, "pod", "", "the `name` of the pod to "+set.Name())
	set.StringVar(&f.Namespace, "n", "", "the pod's `namespace` (default: the context's)")
	set.StringVar(&f.Namespace, "namespace", "", "the same as -n")
	set.StringVar(&f.Kubeconfig, "kubeconfig", "", "the kubeconfig `file` (default: as for kubectl)")
	set.DurationVar(&f.Timeout, "timeout", 2*time.Minute, "how long to wait for the "+set.Name())
	set.BoolVar(&f.ResizeGate, "resize-gate", false, "the cluster is older than 1.33 and has InPlacePodVerticalScaling on")
}

// Check fails for a value that no command can use.
func (f ClusterFlags) Check() error {
	if f.Timeout <= 0 {
		return BadInput("--timeout is %s; it must be positive", f.Timeout)
	}
	return nil
}

// ReadPod connects to the cluster, and reads the pod that the flags name.
func (f ClusterFlags) ReadPod(ctx context.Context) (kubernetes.Interface, *corev1.Pod, error) {
	clients, namespace, err := f.connect()
	if err != nil {
		return nil, nil, err
	}
	pod, err := clients.CoreV1().Pods(namespace).Get(ctx, f.Pod, metav1.GetOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("reading pod %s/%s: %w", namespace, f.Pod, err)
	}
	return clients, pod, nil
}

// connect finds the cluster and the namespace as kubectl does.
func (f ClusterFlags) connect() (kubernetes.Interface, string, error) {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	rules.ExplicitPath, overrides.Context.Namespace = f.Kubeconfig, f.Namespace
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("found no cluster: give --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, "", BadInput("kubeconfig: %w", err)
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, "", BadInput("kubeconfig: %w", err)
	}
	// Discovery takes no context, so it needs a limit of its own.
	config.Timeout, config.QPS, config.Burst = f.Timeout, 50, 100
	clients, err := kubernetes.NewForConfig(config)
	return clients, namespace, err
}

// Discover returns options that say what the cluster and its kubelets can do.
func (f ClusterFlags) Discover(ctx context.Context, clients kubernetes.Interface) (inplace.Options, error) {
	cluster, err := inplace.Discover(ctx, clients.Discovery())
	if err != nil {
		return inplace.Options{}, err
	}
	return inplace.Options{
		Cluster: f.WithResizeGate(cluster),
		KubeletVersion: func(ctx context.Context, name string) (string, error) {
			node, err := clients.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return node.Status.NodeInfo.KubeletVersion, nil
		},
	}, nil
}

// WithResizeGate takes the user's word for a feature gate that is off by default.
func (f ClusterFlags) WithResizeGate(cluster inplace.Cluster) inplace.Cluster {
	switch {
	case !f.ResizeGate || cluster.Resize != inplace.ResizeNone:
	case cluster.Version.Minor() < 32:
		cluster.Resize = inplace.ResizeThroughPod
	default:
		cluster.Resize = inplace.ResizeSubresource
	}
	return cluster
}

// NextVersion reads the pod once it has changed, or after a while if that is not zero.
func NextVersion(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod, after time.Duration) (*corev1.Pod, error) {
	// Looking every second keeps this working where the watch is refused or breaks.
	if after == 0 || after > time.Second {
		after = time.Second
	}
	wait, cancel := context.WithTimeout(ctx, after)
	defer cancel()
	if changes, err := pods.Watch(wait, metav1.SingleObject(pod.ObjectMeta)); err == nil {
		if event := <-changes.ResultChan(); event.Type == watch.Modified || event.Type == watch.Deleted {
			cancel()
		}
		changes.Stop()
	}
	<-wait.Done()
	next, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
	if err == nil && next.UID != pod.UID {
		err = podadapter.ErrPodReplaced
	}
	return next, err
}
