package manifest

import (
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

type jsonObject = map[string]any

// TemplateAgainst returns the template to compare with other's. A pod that was saved from a
// cluster has what Kubernetes added to it, which is left out unless other has it too.
func (w *Workload) TemplateAgainst(other *Workload) (json.RawMessage, error) {
	if !w.saved || other.saved {
		return w.Template, nil
	}
	var pod, theirs struct {
		Spec jsonObject `json:"spec"`
	}
	if err := utiljson.Unmarshal(w.Template, &pod); err != nil {
		return nil, err
	}
	if err := utiljson.Unmarshal(other.Template, &theirs); err != nil {
		return nil, err
	}
	fields := []string{"nodeName", "priority", "ephemeralContainers"}
	if w.typed.Labels[appsv1.StatefulSetPodNameLabel] != "" {
		fields = append(fields, "hostname", "subdomain")
	}
	for _, field := range fields {
		if theirs.Spec[field] == nil {
			delete(pod.Spec, field)
		}
	}
	dropAddedItems(pod.Spec, other)
	metadata := w.typed.ObjectMeta.DeepCopy()
	for _, key := range []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel,
		appsv1.PodIndexLabel, "pod-template-generation",
	} {
		if _, kept := other.typed.Labels[key]; !kept {
			delete(metadata.Labels, key)
		}
	}
	return json.Marshal(jsonObject{"metadata": jsonObject{"labels": metadata.Labels, "annotations": metadata.Annotations}, "spec": pod.Spec})
}

func dropAddedItems(spec jsonObject, other *Workload) {
	theirs := &other.typed.Spec
	token := func(item jsonObject) bool {
		name, _ := item["name"].(string)
		return strings.HasPrefix(name, "kube-api-access-") && !slices.ContainsFunc(theirs.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	}
	drop(spec, "volumes", func(volume jsonObject) bool {
		return token(volume) || slices.ContainsFunc(other.ClaimTemplates, func(c corev1.PersistentVolumeClaim) bool { return c.Name == volume["name"] })
	})
	for _, container := range slices.Concat(items(spec, "initContainers"), items(spec, "containers")) {
		drop(container, "volumeMounts", token)
	}
	drop(spec, "tolerations", func(toleration jsonObject) bool {
		key, _ := toleration["key"].(string)
		return strings.HasPrefix(key, "node.kubernetes.io/") && !slices.ContainsFunc(theirs.Tolerations, func(t corev1.Toleration) bool { return t.Key == key })
	})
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

func drop(o jsonObject, field string, added func(jsonObject) bool) {
	o[field] = slices.DeleteFunc(items(o, field), added)
}
