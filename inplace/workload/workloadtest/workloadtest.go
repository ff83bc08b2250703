// Package workloadtest stands in for the controllers of StatefulSets and DaemonSets on a cluster that
// has none, such as package fake's.
//
// It does what they do that bears on a rollout: it keeps revisions, adopts and releases pods, creates and
// deletes them in order, and writes the set's status. It never deletes a pod for an update, as under OnDelete
// or under the policy that [KeepPods] stands for. It makes no claims,
// prunes no history, does not wait out minReadySeconds, and gives a DaemonSet a pod on every node that its
// nodeSelector matches. A StatefulSet that names no podManagementPolicy counts as Parallel: a real server
// would have filled in OrderedReady.
package workloadtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// KeepPods has the cluster answer a roller as one does whose admission policy keeps the pods of every
// StatefulSet under RollingUpdate, until remove is called.
func KeepPods(cluster *fake.Cluster) (remove func()) {
	return cluster.Intercept(func(request fake.Request) error {
		if request.Resource != "statefulsets" || request.Subresource != "status" || !request.DryRun {
			return nil
		}
		return apierrors.NewForbidden(appsv1.Resource(request.Resource), request.Name, errors.New("its pods are updated in place"))
	})
}

// Sync makes one pass of the controller over a stored *StatefulSet or *DaemonSet, and leaves in set
// what the server then has. c must have no cache.
//
// Like the controller, it fails on a pod that lacks the claim of one of a StatefulSet's claim templates,
// since no pod can gain a volume. It then creates no pod of a later batch, but still writes the status.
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
		return fmt.Errorf("%s is a %T, and no StatefulSet or DaemonSet", set.GetName(), set)
	}
	return errors.Join(err, c.Status().Patch(ctx, set, changes))
}

// changesTo returns a patch of what is done to object from now on. Unlike an update, it keeps the
// fields that the Go types lack.
func changesTo(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// A controller makes one pass over one set.
type controller struct {
	client.Client
	set      client.Object
	owner    *metav1.OwnerReference
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
}

func (c controller) isDeleting() bool { return c.set.GetDeletionTimestamp() != nil }

// claim reports whether the set controls the object, after it has adopted an orphan that its selector
// matches or released an object that it does not.
func (c controller) claim(ctx context.Context, object client.Object) (bool, error) {
	ours := metav1.IsControlledBy(object, c.set)
	if c.selector == nil || c.isDeleting() {
		return ours, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(c.selector)
	if err != nil {
		return false, err
	}
	matches, owners := selector.Matches(labels.Set(object.GetLabels())), slices.Clone(object.GetOwnerReferences())
	switch {
	case ours && !matches:
		owners = slices.DeleteFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == c.owner.UID })
	case matches && metav1.GetControllerOfNoCopy(object) == nil && object.GetDeletionTimestamp() == nil:
		owners = append(owners, *c.owner)
	default:
		return ours, nil
	}
	changes := changesTo(object)
	object.SetOwnerReferences(owners)
	return matches, c.Patch(ctx, object, changes)
}

// pods returns the set's own, by name.
func (c controller) pods(ctx context.Context) (map[string]*corev1.Pod, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(c.set.GetNamespace())); err != nil {
		return nil, err
	}
	pods := map[string]*corev1.Pod{}
	for i := range list.Items {
		if pod := &list.Items[i]; strings.HasPrefix(pod.Name, c.set.GetName()+"-") {
			if ours, err := c.claim(ctx, pod); err != nil {
				return nil, err
			} else if ours {
				pods[pod.Name] = pod
			}
		}
	}
	return pods, nil
}

// remove deletes a pod, unless that has been done.
func (c controller) remove(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return nil
	}
	pod.DeletionTimestamp = ptr.To(metav1.Now())
	return client.IgnoreNotFound(c.Delete(ctx, pod))
}

// keepRevision returns the template's revision, which it creates or makes the newest.
func (c controller) keepRevision(ctx context.Context, hashKey string) (*appsv1.ControllerRevision, error) {
	set, template := c.set, c.template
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
		Labels: labels.Merge(template.Labels, labels.Set{hashKey: hash}), OwnerReferences: []metav1.OwnerReference{*c.owner},
	}}
	var history appsv1.ControllerRevisionList
	if err := c.List(ctx, &history, client.InNamespace(set.GetNamespace())); err != nil {
		return nil, err
	}
	var newest int64
	for i := range history.Items {
		old := &history.Items[i]
		switch ours, err := c.claim(ctx, old); {
		case err != nil:
			return nil, err
		case old.Name == revision.Name:
			revision = old
		case ours:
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

func (c controller) newPod(suffix, revision string) *corev1.Pod {
	prefix := c.set.GetName() + "-"
	return &corev1.Pod{Spec: *c.template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: c.set.GetNamespace(), GenerateName: prefix, Name: prefix + suffix, OwnerReferences: []metav1.OwnerReference{*c.owner},
		Labels: labels.Merge(c.template.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: revision}), Annotations: labels.Merge(c.template.Annotations, nil),
	}}
}

// count returns how many of the pods have the revision's label, and how many are ready.
func count(pods map[string]*corev1.Pod, revision string) (updated, ready int32) {
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && pod.Labels[appsv1.ControllerRevisionHashLabelKey] == revision {
			updated++
		}
		if isReady(pod) {
			ready++
		}
	}
	return updated, ready
}

func isReady(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}
