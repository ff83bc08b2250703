package manifest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// IsSaved reports whether w is a pod as a cluster had it.
func (w *Workload) IsSaved() bool { return w.Kind == "Pod" && w.Pod.UID != "" }

// TemplateAgainst returns the template to compare with other's. In a saved pod, what Kubernetes
// added is left out unless other has it too, and what Kubernetes overwrote is taken from other,
// which may be the zero Workload.
func (w *Workload) TemplateAgainst(other *Workload) (json.RawMessage, error) {
	if !w.IsSaved() || other.IsSaved() {
		return w.Template, nil
	}
	var pod, theirs struct {
		Spec jsonObject `json:"spec"`
	}
	if err := utiljson.Unmarshal(w.Template, &pod); err != nil {
		return nil, err
	}
	if err := utiljson.Unmarshal(other.Template, &theirs); err != nil && other.Template != nil {
		return nil, err
	}
	fields := []string{"nodeName", "priority", "ephemeralContainers"}
	if w.Pod.Labels[appsv1.StatefulSetPodNameLabel] != "" {
		fields = append(fields, "hostname", "subdomain")
	}
	for _, field := range fields {
		if theirs.Spec[field] == nil {
			delete(pod.Spec, field)
		}
	}
	owner := metav1.GetControllerOf(&w.Pod)
	daemon := owner != nil && owner.Kind == "DaemonSet"
	if daemon {
		undoNodeAffinity(pod.Spec, theirs.Spec)
	}
	undoVolumes(pod.Spec, theirs.Spec, other.ClaimTemplates)
	pod.Spec["tolerations"] = ownTolerations(w.Pod.Spec.Tolerations, other.Pod.Spec.Tolerations, daemon)

	labels := maps.Clone(w.Pod.Labels)
	for _, key := range append(JobLabels(),
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel,
		appsv1.PodIndexLabel, "pod-template-generation",
	) {
		if _, kept := other.Pod.Labels[key]; !kept {
			delete(labels, key)
		}
	}
	return json.Marshal(jsonObject{"metadata": templateMetadata{labels, w.Pod.Annotations}, "spec": pod.Spec})
}

// A DaemonSet's controller overwrites the required node affinity with the name of the pod's node.
func undoNodeAffinity(pod, theirs jsonObject) {
	const required = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"
	unstructured.RemoveNestedField(pod, keys(required)...)
	if value := lookup(theirs, required); value != nil {
		_ = unstructured.SetNestedField(pod, value, keys(required)...) // Read has checked the types on the way.
	}
	for _, path := range []string{"affinity.nodeAffinity", "affinity"} {
		if left, _ := lookup(pod, path).(jsonObject); len(left) == 0 && lookup(theirs, path) == nil {
			unstructured.RemoveNestedField(pod, keys(path)...)
		}
	}
}

// Admission adds a volume for the token. A StatefulSet's controller adds one for each claim
// template, in place of any that has its name.
func undoVolumes(pod, theirs jsonObject, claims []corev1.PersistentVolumeClaim) {
	claimed, declared := map[any]bool{}, map[any]bool{}
	for _, claim := range claims {
		claimed[claim.Name] = true
	}
	for _, volume := range items(theirs, "volumes") {
		declared[volume["name"]] = true
	}
	token := func(item jsonObject) bool {
		name, _ := item["name"].(string)
		return strings.HasPrefix(name, "kube-api-access-") && !declared[name]
	}
	volumes := slices.DeleteFunc(items(pod, "volumes"), func(volume jsonObject) bool { return token(volume) || claimed[volume["name"]] })
	for i, volume := range items(theirs, "volumes") {
		if claimed[volume["name"]] {
			volumes = slices.Insert(volumes, min(i, len(volumes)), volume)
		}
	}
	pod["volumes"] = volumes
	for _, container := range slices.Concat(items(pod, "initContainers"), items(pod, "containers")) {
		container["volumeMounts"] = slices.DeleteFunc(items(container, "volumeMounts"), token)
	}
}

// Admission and a DaemonSet's controller add tolerations for a node's conditions. The controller
// also takes the seconds from one that the template has.
func ownTolerations(pod, theirs []corev1.Toleration, daemon bool) (own []corev1.Toleration) {
	for _, toleration := range pod {
		if !strings.HasPrefix(toleration.Key, "node.kubernetes.io/") {
			own = append(own, toleration)
		} else if i := slices.IndexFunc(theirs, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }); i >= 0 {
			if daemon && toleration.TolerationSeconds == nil {
				toleration = theirs[i]
			}
			own = append(own, toleration)
		}
	}
	return own
}

func items(o jsonObject, field string) (objects []jsonObject) {
	list, _ := o[field].([]any)
	for _, item := range list {
		if object, ok := item.(jsonObject); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
