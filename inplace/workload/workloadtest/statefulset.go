package workloadtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type statefulSetController struct {
	controller
	*appsv1.StatefulSetSpec
	revision string
	// Under RollingUpdate, the first kept replicas are made from the revision current.
	current string
	kept    int
	pods    map[string]*corev1.Pod
}

func syncStatefulSet(ctx context.Context, server client.Client, set *appsv1.StatefulSet) error {
	c := statefulSetController{StatefulSetSpec: &set.Spec, controller: controller{
		Client: server, set: set, selector: set.Spec.Selector, template: &set.Spec.Template,
		owner: metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet")),
	}}
	revision, err := c.keepRevision(ctx, "controller.kubernetes.io/hash")
	if err != nil {
		return err
	}
	c.revision = revision.Name
	if c.pods, err = c.controller.pods(ctx); err != nil {
		return err
	}
	status, strategy := &set.Status, set.Spec.UpdateStrategy
	rolls := strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
	if c.current = cmp.Or(status.CurrentRevision, c.revision); rolls && strategy.RollingUpdate == nil {
		c.kept = int(status.CurrentReplicas)
	} else if rolls {
		c.kept = int(ptr.Deref(strategy.RollingUpdate.Partition, 0))
	}
	if !c.isDeleting() {
		err = c.keepPods(ctx)
	}
	status.ObservedGeneration, status.Replicas = set.Generation, int32(len(c.pods))
	status.UpdateRevision, status.CurrentRevision = c.revision, c.current
	status.UpdatedReplicas, status.ReadyReplicas = count(c.pods, c.revision)
	if all := ptr.Deref(c.Replicas, 1); rolls && status.Replicas == all && status.UpdatedReplicas == all && status.ReadyReplicas == all {
		status.CurrentRevision = c.revision
	}
	status.CurrentReplicas, _ = count(c.pods, status.CurrentRevision)
	return err
}

func (c statefulSetController) isOrdered() bool {
	return c.PodManagementPolicy == appsv1.OrderedReadyPodManagement
}

// keepPods goes up through the replicas, and only then sees to the surplus. Under the policy Parallel it
// takes them in batches that double in size, and stops after a batch in which one has failed.
func (c statefulSetController) keepPods(ctx context.Context) error {
	start, replicas := int(ptr.Deref(c.Ordinals, appsv1.StatefulSetOrdinals{}).Start), int(ptr.Deref(c.Replicas, 1))
	surplus := maps.Clone(c.pods)
	var failure error
	for i := range replicas {
		if beginsBatch := i&(i+1) == 0; failure != nil && beginsBatch {
			break
		}
		maker, err := c.makerOf(ctx, i)
		if err != nil {
			return err
		}
		want := maker.podAt(start + i)
		delete(surplus, want.Name)
		passes, err := c.keepPod(ctx, want)
		if failure = cmp.Or(failure, err); c.isOrdered() && !passes {
			return failure
		}
	}
	if failure != nil {
		return failure
	}
	return c.scaleDown(ctx, slices.Collect(maps.Values(surplus)))
}

// makerOf returns a controller that has the template for the replica at index.
func (c statefulSetController) makerOf(ctx context.Context, index int) (statefulSetController, error) {
	if index >= c.kept || c.current == c.revision {
		return c, nil
	}
	var revision appsv1.ControllerRevision
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.set.GetNamespace(), Name: c.current}, &revision); err != nil {
		return c, client.IgnoreNotFound(err)
	}
	var old appsv1.StatefulSet
	c.revision, c.template = c.current, &old.Spec.Template
	return c, json.Unmarshal(revision.Data.Raw, &old)
}

func (c statefulSetController) podAt(ordinal int) *corev1.Pod {
	pod := c.newPod(strconv.Itoa(ordinal), c.revision)
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, pod.Name, c.ServiceName
	for _, claim := range c.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name},
		}})
	}
	return pod
}

// keepPod reports whether the policy OrderedReady would go on past the pod.
func (c statefulSetController) keepPod(ctx context.Context, want *corev1.Pod) (passes bool, err error) {
	pod := c.pods[want.Name]
	switch {
	case pod == nil:
		if err = c.Create(ctx, want); err == nil {
			c.pods[want.Name] = want
		}
		return false, err
	case hasFinished(pod):
		return false, c.remove(ctx, pod)
	case c.isOrdered() && (pod.DeletionTimestamp != nil || !isReady(pod)):
		return false, nil
	}
	for _, claim := range c.VolumeClaimTemplates {
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == claim.Name && v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name+"-"+pod.Name
		}) {
			return false, fmt.Errorf("pod %s lacks the claim of template %s, and pod updates may not add a volume", pod.Name, claim.Name)
		}
	}
	return true, nil
}

// scaleDown deletes from the highest ordinal down. Under OrderedReady it deletes one at a time, and
// an unready pod only if no lower one is unready.
func (c statefulSetController) scaleDown(ctx context.Context, surplus []*corev1.Pod) error {
	// The names differ only in their ordinals, so a longer one is a higher one.
	slices.SortFunc(surplus, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
	isDown := func(pod *corev1.Pod) bool { return !isReady(pod) || pod.DeletionTimestamp != nil }
	if c.isOrdered() && len(surplus) > 0 {
		if isDown(surplus[0]) && slices.ContainsFunc(surplus[1:], isDown) {
			return nil
		}
		surplus = surplus[:1]
	}
	for _, pod := range surplus {
		if err := c.remove(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}
