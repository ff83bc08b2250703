package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/hashing"
)

// An ID tells a workload from the others in its file. What the file does not give is empty.
type ID struct {
	// Group is empty for the kinds that are built into Kubernetes.
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Part is "leader" or "worker" for a LeaderWorkerSet.
	Part string `json:"part,omitempty"`
}

func (id ID) String() string {
	return strings.Join(strings.Fields(cmp.Or(id.Kind, "template")+" "+strings.Trim(id.Namespace+"/"+id.Name, "/")+" "+id.Part), " ")
}

// A Workload is one pod template of a file, with what its object says about it.
type Workload struct {
	ID
	// Template is {"metadata":…,"spec":…}, with unknown fields kept. From a Pod's metadata it has
	// only the labels and annotations.
	Template json.RawMessage
	// Pod is the template in Go's types, or the Pod without its status.
	Pod corev1.Pod
	// Selector is nil if the object has none.
	Selector       *metav1.LabelSelector
	ClaimTemplates []corev1.PersistentVolumeClaim
	// StatefulSet is set if that is the kind.
	StatefulSet *appsv1.StatefulSet
	// Job is set for Kubernetes' own kind of that name.
	Job *Job
	// OnDelete says that the update strategy leaves pods alone until they are deleted.
	OnDelete bool
	// Unknown has the paths of fields that no supported version of Kubernetes has.
	Unknown []string
}

func (o *object) workload(at place, limit *itemLimit) (w *Workload, err error) {
	w = &Workload{
		ID:       ID{o.group(), o.GetKind(), o.GetNamespace(), o.GetName(), at.part},
		OnDelete: lookup(o.Object, "spec.updateStrategy.type") == "OnDelete",
	}
	delete(o.Object, "status")
	if err := w.readTemplate(lookup(o.Object, at.template), at.template, limit); err != nil {
		return nil, err
	}
	if claims := lookup(o.Object, at.claims); at.claims != "" && claims != nil {
		if err := limit.check(claims, keys(at.claims)); err != nil {
			return nil, err
		}
		if _, err := decode(claims, at.claims, &w.ClaimTemplates); err != nil {
			return nil, err
		}
	}
	if err := limit.check(lookup(o.Object, "spec.selector"), keys("spec.selector")); err != nil {
		return nil, err
	}
	w.Selector = selectorOf(lookup(o.Object, "spec.selector"))
	switch {
	case w.Kind == "StatefulSet":
		w.StatefulSet = &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: w.Name, Namespace: w.Namespace}}
		var unknown []string
		unknown, err = decode(o.Object["spec"], "spec", &w.StatefulSet.Spec)
		// The pod template has been checked, and nobody writes a claim's status by hand.
		w.Unknown = append(w.Unknown, slices.DeleteFunc(unknown, func(path string) bool {
			return strings.HasPrefix(path, "spec.template.") || strings.Contains(path, "].status.")
		})...)
	case w.Kind == "Job" && w.Group == "":
		w.Job, err = o.job(limit)
	}
	return w, err
}

func (w *Workload) readTemplate(tree any, path string, limit *itemLimit) error {
	source, ok := tree.(jsonObject)
	if !ok {
		return fmt.Errorf("there is no pod template at %s", path)
	}
	if err := limit.check(source, keys(path)); err != nil {
		return err
	}
	var err error
	if w.Unknown, err = decode(source, path, &w.Pod); err != nil {
		return err
	}
	w.Unknown = slices.DeleteFunc(w.Unknown, func(field string) bool { return isSupported(strings.TrimPrefix(field, path+".")) })
	if len(w.Pod.Spec.Containers) == 0 {
		return fmt.Errorf("%s is missing or empty", strings.TrimPrefix(path+".spec.containers", "."))
	}
	metadata := source["metadata"]
	if w.Kind == "Pod" || metadata == nil {
		// The rest of a pod's metadata is its identity, which no template has.
		metadata = templateMetadata{w.Pod.Labels, w.Pod.Annotations}
	}
	if w.Template, err = json.Marshal(jsonObject{"metadata": metadata, "spec": source["spec"]}); err != nil {
		return err
	}
	_, err = hashing.TemplateJSON(w.Template) // For the library's own limits.
	return err
}

type templateMetadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// selectorOf also takes the plain labels of a ReplicationController. A custom resource may mean
// anything by spec.selector, so another shape is no selector rather than an error.
func selectorOf(tree any) *metav1.LabelSelector {
	for _, shape := range []any{tree, jsonObject{"matchLabels": tree}} {
		var selector metav1.LabelSelector
		if unknown, err := decode(shape, "", &selector); err == nil && len(unknown) == 0 && selector.Size() > 0 {
			return &selector
		}
	}
	return nil
}
