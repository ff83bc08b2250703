// Package workloadtest stands in for the controllers of StatefulSets and DaemonSets on a cluster that
// has none, such as package fake's.
//
// It does only what they do under the strategy OnDelete that bears on a rollout: it keeps revisions,
// creates missing pods and writes the set's status. It creates all pods at once, as under the policy
// Parallel, makes no claims, prunes no history, and gives a DaemonSet a pod on every node.
package workloadtest

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"reflect"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

// Kinds returns the kinds that a test of package workload adds to [fake.Options].
func Kinds() []fake.Kind {
	return []fake.Kind{
		{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Status: true},
		{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("DaemonSet"), Status: true},
	}
}

// Sync makes one pass of the controller over a stored *StatefulSet or *DaemonSet, and leaves in set
// what the server then has. c must have no cache.
func Sync(ctx context.Context, c client.Client, set client.Object) error {
	if v := reflect.ValueOf(set); !v.IsValid() || v.IsZero() {
		return fmt.Errorf("the set is a nil %T", set)
	}
	if err := c.Get(ctx, client.ObjectKeyFromObject(set), set); err != nil {
		return err
	}
	changes := changesTo(set)
	var err error
	switch set := set.(type) {
	case *appsv1.StatefulSet:
		err = syncStatefulSet(ctx, c, set)
	case *appsv1.DaemonSet:
		err = syncDaemonSet(ctx, c, set)
	default:
		err = fmt.Errorf("%s is a %T, and no StatefulSet or DaemonSet", set.GetName(), set)
	}
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, set, changes)
}

// changesTo returns a patch of what is done to object from now on. Unlike an update, it keeps the
// fields that the Go types lack.
func changesTo(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

func syncStatefulSet(ctx context.Context, c client.Client, set *appsv1.StatefulSet) error {
	owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
	revision, err := keepRevision(ctx, c, set, owner, &set.Spec.Template, "controller.kubernetes.io/hash")
	if err != nil {
		return err
	}
	var pods []*corev1.Pod
	for i := range ptr.Deref(set.Spec.Replicas, 1) {
		pod := newPod(set, owner, &set.Spec.Template, fmt.Sprint(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start+i), revision.Name)
		pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, pod.Name, set.Spec.ServiceName
		for _, claim := range set.Spec.VolumeClaimTemplates {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name},
			}})
		}
		pods = append(pods, pod)
	}
	status := &set.Status
	if status.ObservedGeneration, status.UpdateRevision = set.Generation, revision.Name; status.CurrentRevision == "" {
		status.CurrentRevision = revision.Name
	}
	status.Replicas = int32(len(pods))
	status.UpdatedReplicas, err = keepPods(ctx, c, set, pods)
	return err
}

func syncDaemonSet(ctx context.Context, c client.Client, set *appsv1.DaemonSet) error {
	owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
	revision, err := keepRevision(ctx, c, set, owner, &set.Spec.Template, appsv1.DefaultDaemonSetUniqueLabelKey)
	if err != nil {
		return err
	}
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return err
	}
	var pods []*corev1.Pod
	for _, node := range nodes.Items {
		pod := newPod(set, owner, &set.Spec.Template, node.Name, revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey])
		pod.Spec.NodeName = node.Name
		pods = append(pods, pod)
	}
	set.Status.ObservedGeneration, set.Status.DesiredNumberScheduled = set.Generation, int32(len(pods))
	set.Status.UpdatedNumberScheduled, err = keepPods(ctx, c, set, pods)
	return err
}

// keepRevision returns the template's revision, which it creates or makes the newest.
func keepRevision(ctx context.Context, c client.Client, set client.Object, owner *metav1.OwnerReference, template *corev1.PodTemplateSpec, hashKey string) (*appsv1.ControllerRevision, error) {
	data, err := json.Marshal(map[string]any{"spec": map[string]any{"template": struct {
		*corev1.PodTemplateSpec
		Patch string `json:"$patch"`
	}{template, "replace"}}})
	if err != nil {
		return nil, err
	}
	sum := fnv.New32a()
	_, _ = sum.Write(data) // A hash never fails.
	hash := strconv.FormatUint(uint64(sum.Sum32()), 36)
	revision := &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}, ObjectMeta: metav1.ObjectMeta{
		Namespace: set.GetNamespace(), Name: set.GetName() + "-" + hash,
		Labels: labels.Merge(template.Labels, labels.Set{hashKey: hash}), OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	var history appsv1.ControllerRevisionList
	if err := c.List(ctx, &history, client.InNamespace(set.GetNamespace())); err != nil {
		return nil, err
	}
	var newest int64
	for i := range history.Items {
		if old := &history.Items[i]; old.Name == revision.Name {
			revision = old
		} else if metav1.IsControlledBy(old, set) {
			newest = max(newest, old.Revision)
		}
	}
	if revision.Revision > newest {
		return revision, nil
	}
	changes := changesTo(revision)
	if revision.Revision = newest + 1; revision.UID != "" {
		return revision, c.Patch(ctx, revision, changes)
	}
	return revision, c.Create(ctx, revision)
}

func newPod(set client.Object, owner *metav1.OwnerReference, template *corev1.PodTemplateSpec, suffix, revision string) *corev1.Pod {
	return &corev1.Pod{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: set.GetNamespace(), Name: set.GetName() + "-" + suffix, OwnerReferences: []metav1.OwnerReference{*owner},
		Labels: labels.Merge(template.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: revision}), Annotations: labels.Merge(template.Annotations, nil),
	}}
}

// keepPods creates the wanted pods that are missing, deletes the set's others and those that have
// failed, and counts the ones that have the wanted revision's label.
func keepPods(ctx context.Context, c client.Client, set client.Object, wanted []*corev1.Pod) (updated int32, err error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(set.GetNamespace())); err != nil {
		return 0, err
	}
	owned := map[string]*corev1.Pod{}
	for i := range list.Items {
		if pod := &list.Items[i]; metav1.IsControlledBy(pod, set) {
			owned[pod.Name] = pod
		}
	}
	for _, want := range wanted {
		pod := owned[want.Name]
		if pod == nil {
			if pod, err = want, c.Create(ctx, want); err != nil {
				return 0, err
			}
		}
		if pod.Status.Phase != corev1.PodFailed {
			delete(owned, pod.Name)
		}
		if key := appsv1.ControllerRevisionHashLabelKey; pod.DeletionTimestamp == nil && pod.Labels[key] == want.Labels[key] {
			updated++
		}
	}
	for _, pod := range owned {
		if err := c.Delete(ctx, pod); client.IgnoreNotFound(err) != nil {
			return 0, err
		}
	}
	return updated, nil
}
