package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/podadapter"
)

func updatePod(ctx context.Context, f flags, c change, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	clients, namespace, err := connect(f)
	if err != nil {
		return err
	}
	pods := clients.CoreV1().Pods(namespace)
	pod, err := pods.Get(ctx, f.pod, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading pod %s/%s: %w", namespace, f.pod, err)
	}
	updater, err := newUpdater(clients, f)
	if err != nil {
		return err
	}
	target := c.to.From(c.from)
	plan, err := updater.Plan(ctx, pod, target)
	if err != nil {
		return err
	}
	report := c.forPod(pod).report(plan)
	if err := report.print(stdout, f.output); err != nil {
		return err
	}
	if report.Verdict != plan.Verdict {
		return exitError{exitRecreate, errors.New("the pod must be recreated: its claim templates changed")}
	}
	if f.output == "json" {
		stdout = stderr
	}

	result, err := follow(ctx, updater, pods, pod, target, stdout)
	if ctx.Err() != nil && err != nil {
		// Leave no pull running and no pod drained for an update that nobody drives.
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, err = updater.Hold(cleanup, result.Pod, target)
		if errors.Is(ctx.Err(), context.Canceled) {
			return errors.Join(errors.New("interrupted; run it again to go on"), err)
		}
		return exitError{exitStalled, errors.Join(fmt.Errorf("timed out after %s: %s", f.timeout, result.Status), err)}
	}
	switch {
	case err != nil || result.Phase == inplace.Done:
		return err
	case result.Phase == inplace.NeedsRecreate:
		return exitError{exitRecreate, fmt.Errorf("the pod must be recreated: %s", result.Message)}
	case result.Phase == inplace.Stalled:
		return exitError{exitStalled, fmt.Errorf("stalled: %s", result.Message)}
	}
	return errors.New(result.Message)
}

// connect finds the cluster and the namespace as kubectl does.
func connect(f flags) (kubernetes.Interface, string, error) {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	rules.ExplicitPath, overrides.Context.Namespace = f.kubeconfig, f.namespace
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("found no cluster: give --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, "", badInput("kubeconfig: %w", err)
	}
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, "", badInput("kubeconfig: %w", err)
	}
	// Discovery takes no context, so it needs a limit of its own.
	config.Timeout, config.QPS, config.Burst = f.timeout, 50, 100
	clients, err := kubernetes.NewForConfig(config)
	return clients, namespace, err
}

func newUpdater(clients kubernetes.Interface, f flags) (*inplace.Updater, error) {
	cluster, err := inplace.Discover(clients.Discovery())
	if err != nil {
		return nil, err
	}
	return inplace.NewUpdater(podadapter.NewTyped(clients.CoreV1()), inplace.Options{
		Cluster: withResizeGate(cluster, f.resizeGate),
		Puller:  prepull.New(clients.CoreV1(), prepull.Options{}),
		KubeletVersion: func(ctx context.Context, name string) (string, error) {
			node, err := clients.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			return node.Status.NodeInfo.KubeletVersion, nil
		},
	}), nil
}

// lastLook is how long a restarted container has to stay up. A kubelet looks at its containers
// once a second, and can catch one that exits at once still running. A controller would hear of
// the crash in its next reconcile; this program has no next one.
const lastLook = 1500 * time.Millisecond

// follow does what a controller's work queue would: it reconciles whenever the pod changes or a
// timer is up, until there is nothing more to wait for. It prints each phase once.
func follow(ctx context.Context, updater *inplace.Updater, pods corev1client.PodInterface,
	pod *corev1.Pod, target *inplace.Target, out io.Writer,
) (inplace.Result, error) {
	start, shown := time.Now(), inplace.Status{}
	restarted, doneAt := false, time.Time{}
	for {
		result, err := updater.Reconcile(ctx, pod, target)
		if err != nil {
			result.Status = shown
			return result, err
		}
		restarted = restarted || len(result.Plan.Restarts) > 0 || result.Reason == inplace.ReasonRestarting
		if result.Phase != inplace.Done {
			doneAt = time.Time{}
		} else if doneAt.IsZero() {
			doneAt = time.Now()
		}
		if left := lastLook - time.Since(doneAt); result.Phase == inplace.Done && (restarted && left > 0 || turningReady(result.Pod)) {
			result.Status = inplace.Status{Phase: inplace.Waiting, Reason: "Confirming", Message: "seeing that the pod is up and stays up", RequeueAfter: max(left, 0)}
		}
		if result.Phase != shown.Phase || result.Reason != shown.Reason {
			_, _ = fmt.Fprintf(out, "%5.1fs %s\n", time.Since(start).Seconds(), result.Status)
		}
		if shown = result.Status; result.Phase != inplace.Waiting {
			return result, nil
		}
		if pod, err = nextVersion(ctx, pods, result.Pod, result.RequeueAfter); err != nil {
			return result, err
		}
	}
}

// turningReady reports whether the kubelet has yet to notice that nothing holds the pod back.
func turningReady(pod *corev1.Pod) bool {
	closed := func(gate corev1.PodReadinessGate) bool { return !condition.IsTrue(pod, gate.ConditionType) }
	return condition.IsTrue(pod, corev1.ContainersReady) && !condition.IsTrue(pod, corev1.PodReady) &&
		!slices.ContainsFunc(pod.Spec.ReadinessGates, closed)
}

// nextVersion reads the pod once it has changed, or after a while if that is not zero.
func nextVersion(ctx context.Context, pods corev1client.PodInterface, pod *corev1.Pod, after time.Duration) (*corev1.Pod, error) {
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
