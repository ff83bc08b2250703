package workloadtest

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func syncDaemonSet(ctx context.Context, server client.Client, set *appsv1.DaemonSet) error {
	c := controller{
		Client: server, set: set, selector: set.Spec.Selector, template: &set.Spec.Template,
		owner: metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet")),
	}
	if c.isDeleting() {
		return nil
	}
	revision, err := c.keepRevision(ctx, appsv1.DefaultDaemonSetUniqueLabelKey)
	if err != nil {
		return err
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes, client.MatchingLabels(c.template.Spec.NodeSelector)); err != nil {
		return err
	}
	pods, err := c.pods(ctx)
	if err != nil {
		return err
	}
	hash, unwanted := revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], maps.Clone(pods)
	for _, node := range nodes.Items {
		want := c.newPod(node.Name, hash)
		want.Spec.NodeName = node.Name
		if pods[want.Name] == nil {
			if err := c.Create(ctx, want); err != nil {
				return err
			}
			pods[want.Name] = want
		}
		if !hasFinished(pods[want.Name]) {
			delete(unwanted, want.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if err := c.remove(ctx, unwanted[name]); err != nil {
			return err
		}
	}
	set.Status.ObservedGeneration, set.Status.DesiredNumberScheduled = set.Generation, int32(len(nodes.Items))
	set.Status.UpdatedNumberScheduled, set.Status.NumberReady = count(pods, hash)
	return nil
}
