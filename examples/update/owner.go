package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/examples/internal/manifest"
)

// workloadOf returns the workload that the pod belongs to. A file's only workload is taken at its word.
func (b bundle) workloadOf(pod *corev1.Pod, path string) (*manifest.Workload, error) {
	if len(b) == 1 {
		return b[0], nil
	}
	for _, belongs := range []func(*manifest.Workload, *corev1.Pod) bool{owns, isPod, selects} {
		found := slices.DeleteFunc(slices.Clone(b), func(w *manifest.Workload) bool {
			return w.Namespace != "" && w.Namespace != pod.Namespace || !belongs(w, pod)
		})
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return nil, cli.BadInput("%s: %d workloads match pod %s/%s (%s); give a file with only one of them",
				nameOf(path), len(found), pod.Namespace, pod.Name, manifest.Names(found))
		}
	}
	return nil, cli.BadInput("%s: no workload owns or selects pod %s/%s; the file has %s", nameOf(path), pod.Namespace, pod.Name, manifest.Names(b))
}

// owns goes by the names that controllers give to the objects between a workload and its pods.
func owns(w *manifest.Workload, pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return false
	}
	suffix, named := strings.CutPrefix(owner.Name, w.Name+"-")
	switch w.Kind {
	case "Deployment":
		return owner.Kind == "ReplicaSet" && named && suffix == pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	case "CronJob":
		_, err := strconv.ParseUint(suffix, 10, 64)
		return owner.Kind == "Job" && named && err == nil
	case "LeaderWorkerSet":
		const prefix = "leaderworkerset.sigs.k8s.io/"
		return pod.Labels[prefix+"name"] == w.Name && (pod.Labels[prefix+"worker-index"] == "0") == (w.Part == "leader")
	}
	return owner.Kind == w.Kind && owner.Name == w.Name
}

func isPod(w *manifest.Workload, pod *corev1.Pod) bool { return w.Kind == "Pod" && w.Name == pod.Name }

func selects(w *manifest.Workload, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

// checkSelector refuses a change that would leave pods running with no controller.
func checkSelector(from, to *manifest.Workload) error {
	switch {
	case to.Selector == nil:
		return nil
	case from.Selector != nil && !equality.Semantic.DeepEqual(from.Selector, to.Selector):
		return selectorChanged(from.Selector, to.Selector)
	case !selects(to, &to.Pod):
		return fmt.Errorf("spec.selector (%s) does not match the template's labels, so the pods would be orphaned", metav1.FormatLabelSelector(to.Selector))
	case from.IsSaved() && owns(to, &from.Pod) && !selects(to, &from.Pod):
		return notSelected(&from.Pod, to)
	}
	return nil
}

func selectorChanged(from, to *metav1.LabelSelector) error {
	return fmt.Errorf("spec.selector changes from %q to %q, which would orphan the pods; the workload has to be deleted and created again",
		metav1.FormatLabelSelector(from), metav1.FormatLabelSelector(to))
}

func notSelected(pod *corev1.Pod, w *manifest.Workload) error {
	return fmt.Errorf("spec.selector (%s) does not match pod %s, which would be orphaned", metav1.FormatLabelSelector(w.Selector), pod.Name)
}

// checkOwner holds the new selector against the cluster's, since --from may be absent or out of date.
func checkOwner(ctx context.Context, clients kubernetes.Interface, pod *corev1.Pod, w *manifest.Workload, warnings io.Writer) error {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || w.Selector == nil {
		return nil
	}
	if !selects(w, pod) {
		return cli.BadInput("%s: %w", w, notSelected(pod, w))
	}
	if owner.APIVersion != appsv1.SchemeGroupVersion.String() {
		return nil
	}
	live, err := liveSelector(ctx, clients, pod.Namespace, owner)
	if err != nil {
		warn(warnings, "cannot compare the selector with that of the pod's %s: %v", owner.Kind, err)
		return nil
	}
	if w.Kind == "Deployment" {
		delete(live.MatchLabels, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	if !equality.Semantic.DeepEqual(live, w.Selector) {
		return cli.BadInput("%s: %w", w, selectorChanged(live, w.Selector))
	}
	return nil
}

func liveSelector(ctx context.Context, clients kubernetes.Interface, namespace string, owner *metav1.OwnerReference) (*metav1.LabelSelector, error) {
	data, err := clients.AppsV1().RESTClient().Get().Namespace(namespace).Resource(strings.ToLower(owner.Kind)+"s").Name(owner.Name).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var object struct {
		Spec struct{ Selector metav1.LabelSelector }
	}
	err = json.Unmarshal(data, &object)
	return &object.Spec.Selector, err
}
