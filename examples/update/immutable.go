package main

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/examples/internal/manifest"
	"github.com/podupdate/podupdate/hashing"
)

// The first minor version whose server has each rule, with its default feature gates.
// test/plans holds this file against real servers.
const (
	jobManagedByKnown      = 30
	jobSuccessPolicyKept   = 31
	historyLimitMutable    = 33
	suspendedJobsResizable = 36
)

// checkImmutable fails if the API server would refuse to update from to to, and names the fields.
func checkImmutable(from, to *manifest.Workload, minor uint) error {
	if !isUpdate(from, to) || to.Group != "" {
		return nil
	}
	var fields changed
	switch to.Kind {
	case "Deployment", "DaemonSet", "ReplicaSet":
		note(&fields, "spec.selector", from.Selector, to.Selector)
	case "StatefulSet":
		note(&fields, "spec.selector", from.Selector, to.Selector)
		fields.inStatefulSet(&from.StatefulSet.Spec, &to.StatefulSet.Spec, minor)
	case "Job":
		if !to.Job.CreatedEachTime {
			fields.inJob(from.Job, to.Job, minor)
			if err := fields.inJobTemplate(from, to, minor); err != nil {
				return err
			}
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot change on a %s that exists; it has to be deleted and created again", strings.Join(fields, ", "), to.Kind)
}

// changed lists the paths of fields that differ.
type changed []string

func note[T any](fields *changed, path string, from, to T) {
	if !equality.Semantic.DeepEqual(from, to) && !slices.Contains(*fields, path) {
		*fields = append(*fields, path)
	}
}

func (fields *changed) inStatefulSet(from, to *appsv1.StatefulSetSpec, minor uint) {
	const ordered, revisions = appsv1.OrderedReadyPodManagement, 10
	note(fields, "spec.serviceName", from.ServiceName, to.ServiceName)
	note(fields, "spec.podManagementPolicy", cmp.Or(from.PodManagementPolicy, ordered), cmp.Or(to.PodManagementPolicy, ordered))
	if minor < historyLimitMutable {
		note(fields, "spec.revisionHistoryLimit", ptr.Deref(from.RevisionHistoryLimit, revisions), ptr.Deref(to.RevisionHistoryLimit, revisions))
	}
	sameName := func(a, b corev1.PersistentVolumeClaim) bool { return a.Name == b.Name }
	if !slices.EqualFunc(from.VolumeClaimTemplates, to.VolumeClaimTemplates, sameName) {
		*fields = append(*fields, "spec.volumeClaimTemplates")
		return
	}
	for i, claim := range to.VolumeClaimTemplates {
		fields.inStruct("spec.volumeClaimTemplates["+claim.Name+"]", reflect.ValueOf(asStored(from.VolumeClaimTemplates[i])), reflect.ValueOf(asStored(claim)))
	}
}

// asStored returns a claim template with the server's defaults.
func asStored(claim corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	claim.TypeMeta = metav1.TypeMeta{}
	claim.Spec.VolumeMode = cmp.Or(claim.Spec.VolumeMode, ptr.To(corev1.PersistentVolumeFilesystem))
	claim.Status.Phase = cmp.Or(claim.Status.Phase, corev1.ClaimPending)
	return claim
}

// inStruct notes each field that differs, at any depth, by its name in JSON.
func (fields *changed) inStruct(path string, from, to reflect.Value) {
	if to.Kind() != reflect.Struct || to.Type() == reflect.TypeFor[metav1.Time]() {
		note(fields, path, from.Interface(), to.Interface())
		return
	}
	for i := range to.NumField() {
		name, _, _ := strings.Cut(to.Type().Field(i).Tag.Get("json"), ",")
		fields.inStruct(path+"."+name, from.Field(i), to.Field(i))
	}
}

func (fields *changed) inJob(from, to *manifest.Job, minor uint) {
	note(fields, "spec.completionMode", cmp.Or(from.CompletionMode, batchv1.NonIndexedCompletion), cmp.Or(to.CompletionMode, batchv1.NonIndexedCompletion))
	note(fields, "spec.backoffLimitPerIndex", from.BackoffLimitPerIndex, to.BackoffLimitPerIndex)
	note(fields, "spec.podFailurePolicy", withDefaultStatus(from.PodFailurePolicy), withDefaultStatus(to.PodFailurePolicy))
	if minor >= jobSuccessPolicyKept {
		note(fields, "spec.successPolicy", from.SuccessPolicy, to.SuccessPolicy)
	}
	if minor >= jobManagedByKnown {
		note(fields, "spec.managedBy", from.ManagedBy, to.ManagedBy)
	}
	// An indexed Job's completions can move together with its parallelism. Applying a file that
	// leaves them out, as the last one did, keeps what the Job has.
	elastic := to.CompletionMode == batchv1.IndexedCompletion && ptr.Deref(to.Completions, 1) == ptr.Deref(to.Parallelism, 1)
	if !elastic && (from.Completions != nil || to.Completions != nil) {
		note(fields, "spec.completions", completions(from), completions(to))
	}
}

func completions(job *manifest.Job) *int32 {
	if job.Completions == nil && job.Parallelism == nil {
		return ptr.To[int32](1)
	}
	return job.Completions
}

func withDefaultStatus(policy *batchv1.PodFailurePolicy) *batchv1.PodFailurePolicy {
	policy = policy.DeepCopy()
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		for i, pattern := range rule.OnPodConditions {
			rule.OnPodConditions[i].Status = cmp.Or(pattern.Status, corev1.ConditionTrue)
		}
	}
	return policy
}

// inJobTemplate notes every change to a Job's template, except those that a suspended Job takes.
func (fields *changed) inJobTemplate(from, to *manifest.Workload, minor uint) error {
	paths, err := templateChanges(from, to)
	for _, path := range paths {
		if !from.Job.Suspend || !mutableWhileSuspended(path, &from.Pod.Spec, &to.Pod.Spec, minor) {
			*fields = append(*fields, "spec.template."+path)
		}
	}
	return err
}

func mutableWhileSuspended(path string, from, to *corev1.PodSpec, minor uint) bool {
	switch path {
	case "metadata.labels", "metadata.annotations", "spec.nodeSelector", "spec.tolerations", "spec.schedulingGates":
		return true
	case "spec.affinity":
		before, after := ptr.Deref(from.Affinity, corev1.Affinity{}), ptr.Deref(to.Affinity, corev1.Affinity{})
		before.NodeAffinity = after.NodeAffinity
		return equality.Semantic.DeepEqual(before, after)
	}
	return minor >= suspendedJobsResizable && strings.HasSuffix(path, "].resources")
}

// templateChanges compares as the server does. A plan would not do: it passes over differences
// that mean nothing to a pod, such as the order of volumes.
func templateChanges(from, to *manifest.Workload) (changed, error) {
	before, err := hashing.TemplateJSON(from.Template)
	if err != nil {
		return nil, err
	}
	after, err := hashing.TemplateJSON(to.Template)
	if err != nil {
		return nil, err
	}
	paths, err := before.Diff(after)

	// A fingerprint leaves out the fields that a pod can change in place.
	fields, old, next := changed(paths), &from.Pod.Spec, &to.Pod.Spec
	note(&fields, "metadata.labels", writtenLabels(from), writtenLabels(to))
	note(&fields, "metadata.annotations", from.Pod.Annotations, to.Pod.Annotations)
	note(&fields, "spec.tolerations", old.Tolerations, next.Tolerations)
	note(&fields, "spec.activeDeadlineSeconds", old.ActiveDeadlineSeconds, next.ActiveDeadlineSeconds)
	fields.inContainers("spec.initContainers", old.InitContainers, next.InitContainers)
	fields.inContainers("spec.containers", old.Containers, next.Containers)
	return fields, err
}

func (fields *changed) inContainers(list string, from, to []corev1.Container) {
	for i, c := range to[:min(len(from), len(to))] {
		if old, path := from[i], list+"["+c.Name+"]."; old.Name == c.Name {
			note(fields, path+"image", old.Image, c.Image)
			note(fields, path+"resources", old.Resources, c.Resources)
			if old.Image == c.Image {
				note(fields, path+"imagePullPolicy", pullPolicy(old), pullPolicy(c))
			}
		}
	}
}

func pullPolicy(c corev1.Container) corev1.PullPolicy {
	name, _, hasDigest := strings.Cut(c.Image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || tag == "" && !hasDigest {
		return cmp.Or(c.ImagePullPolicy, corev1.PullAlways)
	}
	return cmp.Or(c.ImagePullPolicy, corev1.PullIfNotPresent)
}

// writtenLabels leaves out what the server adds to a Job's template, which a saved Job has.
func writtenLabels(job *manifest.Workload) map[string]string {
	labels := maps.Clone(job.Pod.Labels)
	for _, key := range manifest.JobLabels() {
		delete(labels, key)
	}
	return labels
}
