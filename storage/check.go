package storage

import (
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Workload is what a workload says about the storage of its pods.
type Workload struct {
	// Templates are the claim templates. Each stands for the pod's volume of the same name.
	Templates []corev1.PersistentVolumeClaim
	// Naming names each template's claim. The default is <template>-<pod>.
	Naming NamingRule
	// Volumes are the pod template's own volumes, which are never reported as left over.
	Volumes []corev1.Volume

	// AcceptGrown takes a claim that requests more than its template for a match, as is needed where
	// an autoresizer grows claims. A lowered size then applies to new claims only.
	AcceptGrown bool
	// CopyMetadata has a template's labels and annotations patched into its claims. None is removed.
	CopyMetadata bool
}

// CheckStatefulSet is [Check] for a pod of a StatefulSet. To set an option of [Workload], call
// [Check] with [ByOrdinal].
func CheckStatefulSet(pod *corev1.Pod, set *appsv1.StatefulSet, cluster Cluster) (Result, error) {
	if set == nil {
		return Result{}, errors.New("the StatefulSet is nil")
	}
	return Check(pod, Workload{
		Templates: set.Spec.VolumeClaimTemplates,
		Naming:    ByOrdinal(set.Name),
		Volumes:   set.Spec.Template.Spec.Volumes,
	}, cluster)
}

// Check compares the pod's volumes, and its claims if the cluster has them, with the workload's
// claim templates. An error means that the input is invalid or too little is known for a verdict.
func Check(pod *corev1.Pod, workload Workload, cluster Cluster) (Result, error) {
	if pod == nil || pod.Name == "" {
		return Result{}, errors.New("the pod is nil or has no name")
	}
	templates, err := byName(workload.Templates)
	if err != nil {
		return Result{}, err
	}
	if workload.Naming == nil {
		workload.Naming = byPodName
	}
	result := Result{Action: None}
	for i := range workload.Templates {
		template := &workload.Templates[i]
		if err := checkTemplate(&result, pod, template, workload, cluster); err != nil {
			return Result{}, fmt.Errorf("claim template %q: %w", template.Name, err)
		}
	}
	findLeftOvers(&result, pod, workload, templates)

	if pod.DeletionTimestamp != nil && result.Action != None {
		result.Action = Wait
	}
	if result.Action == Wait || result.Action == Impossible {
		// An expansion cannot be undone, so none starts for a pod that is going away or for
		// templates that have to be revised.
		result.Patches = nil
	}
	return result, nil
}

func checkTemplate(result *Result, pod *corev1.Pod, template *corev1.PersistentVolumeClaim, workload Workload, cluster Cluster) error {
	name, err := workload.Naming(template.Name, pod.Name)
	if err != nil {
		return err
	}
	if name == "" {
		return errors.New("the naming rule returned an empty name")
	}
	r := report{result: result, template: template.Name, claim: name}
	switch volume := findVolume(pod.Spec.Volumes, template.Name); {
	case volume == nil:
		r.addf(VolumeMissing, "the pod has no volume for claim %s", name)
	case volume.PersistentVolumeClaim == nil:
		r.addf(VolumeNotAClaim, "the pod's volume is not a claim; it should be claim %s", name)
	case volume.PersistentVolumeClaim.ClaimName != name:
		r.addf(WrongClaim, "the pod's volume is claim %s; it should be claim %s", volume.PersistentVolumeClaim.ClaimName, name)
	}
	if cluster.Claims == nil {
		return nil
	}
	return checkClaim(r, template, cluster.claim(pod.Namespace, name), workload, cluster)
}

// findLeftOvers knows a former template's claim by its name. Any other claim may have been injected.
func findLeftOvers(result *Result, pod *corev1.Pod, workload Workload, templates map[string]*corev1.PersistentVolumeClaim) {
	for _, volume := range pod.Spec.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil || templates[volume.Name] != nil || findVolume(workload.Volumes, volume.Name) != nil {
			continue
		}
		if name, err := workload.Naming(volume.Name, pod.Name); err == nil && name == source.ClaimName {
			report{result: result, template: volume.Name, claim: name}.addf(LeftOver, "the template is gone, but the pod still has claim %s", name)
		}
	}
}

// byName checks the templates, and indexes them.
func byName(templates []corev1.PersistentVolumeClaim) (map[string]*corev1.PersistentVolumeClaim, error) {
	named := make(map[string]*corev1.PersistentVolumeClaim, len(templates))
	for i := range templates {
		template := &templates[i]
		switch {
		case template.Name == "":
			return nil, fmt.Errorf("claim template %d has no name", i)
		case named[template.Name] != nil:
			return nil, fmt.Errorf("two claim templates are named %q", template.Name)
		}
		if err := checkRange(template); err != nil {
			return nil, err
		}
		named[template.Name] = template
	}
	return named, nil
}

func findVolume(volumes []corev1.Volume, name string) *corev1.Volume {
	return find(volumes, func(v *corev1.Volume) bool { return v.Name == name })
}

// find is slices.IndexFunc without a copy of each item, for lists of a thousand claims.
func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}
