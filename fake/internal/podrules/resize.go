package podrules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

func sameNames(a, b []corev1.Container) bool {
	return slices.EqualFunc(a, b, func(x, y corev1.Container) bool { return x.Name == y.Name })
}

// keepOnlyResize drops, silently, all that a write to pods/resize says besides resources.
func keepOnlyResize(rel kube.Release, old, next *stored.Object) error {
	next.KeepUserMetadata(old)
	spec := old.Spec.DeepCopy()
	take := func(to, from []corev1.Container) {
		for _, c := range from {
			if i := slices.IndexFunc(to, func(o corev1.Container) bool { return o.Name == c.Name }); i >= 0 {
				to[i].Resources, to[i].ResizePolicy = c.Resources, c.ResizePolicy
			}
		}
	}
	if rel.Minor >= 33 {
		if !sameNames(spec.Containers, next.Spec.Containers) || !sameNames(spec.InitContainers, next.Spec.InitContainers) {
			return nil // Left for validation to refuse.
		}
		take(spec.InitContainers, next.Spec.InitContainers)
	}
	take(spec.Containers, next.Spec.Containers)
	podLevel := next.PodLevel
	next.PodLevel = old.PodLevel
	if err := next.SetSpec(spec, old.Doc.Child("spec")); err != nil || !rel.ResizesWholePod() || podLevel == nil && rel.Minor >= 37 {
		return err
	}
	return next.SetPodLevel(podLevel)
}

// markResizeProposed sets status.resize, as servers up to 1.32 do.
func markResizeProposed(rel kube.Release, old, next *stored.Object) error {
	for i, c := range next.Spec.Containers {
		if c.Resources.Requests == nil {
			continue
		}
		if i >= len(old.Spec.Containers) {
			return ErrHandlerPanic
		}
		if kube.SameResources(c.Resources, old.Spec.Containers[i].Resources) {
			continue
		}
		status := findStatus(old.Status.ContainerStatuses, c.Name)
		unallocated := status != nil && !kube.SameQuantities(status.AllocatedResources, c.Resources.Requests)
		if rel.HasResizeEndpoint() || unallocated {
			return next.SetStatusDocument(next.Doc.Child("status").With("resize", "Proposed"))
		}
	}
	return nil
}

func findStatus(statuses []corev1.ContainerStatus, name string) *corev1.ContainerStatus {
	for i := range statuses {
		if statuses[i].Name == name {
			return &statuses[i]
		}
	}
	return nil
}

func validateResize(rel kube.Release, old, next *stored.Object) (field.ErrorList, error) {
	problems := ValidateSpec(rel, next)
	if reason := whyUnresizable(rel, old); reason != "" {
		return field.ErrorList{field.Forbidden(field.NewPath(""), reason)}, nil
	}
	if class := qosClass(rel, next); class != old.Status.QOSClass {
		problems = append(problems, field.Invalid(specPath(), old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing"))
	}
	if !nodeReportsResources(old) {
		problems = append(problems, field.Forbidden(specPath(), "Pod running on node without support for resize"))
	}
	if rel.Minor == 35 && (!isEmpty(old.PodLevel) || !isEmpty(next.PodLevel)) {
		return append(problems, field.Forbidden(field.NewPath(""),
			"resize of pods with pod-level resources is forbidden when InPlacePodLevelResourcesVerticalScalingEnabled feature gate is disabled")), nil
	}
	if rel.ResizesWholePod() {
		problems = append(problems, validatePodLevelResize(rel, old.PodLevel, next.PodLevel)...)
		rest := *next
		if err := rest.SetPodLevel(old.PodLevel); err != nil {
			return nil, err
		}
		next = &rest
	}
	return append(problems, validateContainersResize(rel, old, next)...), nil
}

// validateContainersResize undoes, on a copy, every change that is allowed. Whatever still differs is refused.
func validateContainersResize(rel kube.Release, old, next *stored.Object) field.ErrorList {
	for _, problem := range []*field.Error{
		validateSameContainers("initContainers", old.Spec.InitContainers, next.Spec.InitContainers),
		validateSameContainers("containers", old.Spec.Containers, next.Spec.Containers),
	} {
		if problem != nil {
			return field.ErrorList{problem}
		}
	}
	var problems field.ErrorList
	spec := next.Spec.DeepCopy()
	for i := range spec.InitContainers {
		problems = append(problems, validateInitResize(rel, specPath().Child("initContainers").Index(i), &old.Spec.InitContainers[i], &spec.InitContainers[i])...)
	}
	spec.InitContainers = old.Spec.InitContainers
	for i := range spec.Containers {
		before, after := &old.Spec.Containers[i], &spec.Containers[i]
		problems = append(problems, validateContainerResize(rel, specPath().Child("containers").Index(i), before, after)...)
		undoResize(rel, before, after)
		if rel.Minor == 32 {
			after.ResizePolicy = before.ResizePolicy
		}
	}
	if !sameSpec(old, next, spec) {
		problems = append(problems, field.Forbidden(specPath(), "only cpu and memory resources are mutable"))
	}
	return problems
}

// validateInitResize modifies next.
func validateInitResize(rel kube.Release, path *field.Path, old, next *corev1.Container) field.ErrorList {
	var problems field.ErrorList
	refusal := field.Forbidden(specPath(), "resources for non-sidecar init containers are immutable")
	if kube.IsSidecar(old) || rel.ResizesWholePod() {
		refusal = field.Forbidden(specPath(), "only cpu and memory resources for sidecar containers are mutable")
		if rel.ResizesWholePod() {
			refusal = field.Forbidden(path, "only cpu and memory resources for init or sidecar containers are mutable")
		}
		problems = validateContainerResize(rel, path, old, next)
		undoResize(rel, old, next)
	}
	if !equality.Semantic.DeepEqual(old, next) {
		problems = append(problems, refusal)
	}
	return problems
}

func validateSameContainers(list string, old, next []corev1.Container) *field.Error {
	if len(old) != len(next) {
		return field.Forbidden(specPath().Child(list), list+" may not be added or removed on resize")
	}
	for i := range old {
		if old[i].Name != next[i].Name {
			return field.Forbidden(specPath().Child(list).Index(i).Child("name"), list+" may not be renamed or reordered on resize")
		}
	}
	return nil
}

// whyUnresizable returns "" for a pod that can be resized.
func whyUnresizable(rel kube.Release, pod *stored.Object) string {
	switch _, static := pod.Meta.Annotations[corev1.MirrorPodAnnotationKey]; {
	case static:
		return "static pods cannot be resized"
	case isWindows(pod.Spec):
		return "windows pods cannot be resized"
	case rel.Minor == 34 && !isEmpty(pod.PodLevel):
		return "pods with pod-level resources cannot be resized"
	}
	return ""
}

func isWindows(spec *corev1.PodSpec) bool { return spec.OS != nil && spec.OS.Name == corev1.Windows }

// nodeReportsResources judges by the first running container, as the server does.
func nodeReportsResources(pod *stored.Object) bool {
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Running != nil {
			return status.Resources != nil
		}
	}
	return true
}

// validateNothingRemoved holds for every resource, not only for those that can be resized.
func validateNothingRemoved(path *field.Path, noun string, old, next corev1.ResourceRequirements) field.ErrorList {
	var problems field.ErrorList
	check := func(list string, was, now corev1.ResourceList) {
		if !sets.KeySet(now).IsSuperset(sets.KeySet(was)) {
			problems = append(problems, field.Forbidden(path.Child(list), noun+" "+list+" cannot be removed"))
		}
	}
	check("requests", old.Requests, next.Requests)
	check("limits", old.Limits, next.Limits)
	return problems
}

func validateContainerResize(rel kube.Release, path *field.Path, old, next *corev1.Container) field.ErrorList {
	path = path.Child("resources")
	problems := validateNothingRemoved(path, "resource", old.Resources, next.Resources)
	limit, limited := next.Resources.Limits[corev1.ResourceMemory]
	if rel.Minor == 33 && limited && !kube.RestartsToResize(next, corev1.ResourceMemory) {
		at := path.Child("limits").Key("memory")
		if was, had := old.Resources.Limits[corev1.ResourceMemory]; !had {
			problems = append(problems, field.Forbidden(at, "memory limits cannot be added unless resizePolicy is RestartContainer"))
		} else if limit.Cmp(was) < 0 {
			problems = append(problems, field.Forbidden(at, "memory limits cannot be decreased unless resizePolicy is RestartContainer"))
		}
	}
	return problems
}

// undoResize gives c the CPU and memory of old.
func undoResize(rel kube.Release, old, c *corev1.Container) {
	restore := func(now, was corev1.ResourceList) corev1.ResourceList {
		if was == nil && rel.Minor < 35 {
			return nil // A real server has this gap too: any resource may enter an empty list.
		}
		for _, name := range kube.Resizable() {
			delete(now, name)
			if quantity, ok := was[name]; ok {
				if now == nil {
					now = corev1.ResourceList{}
				}
				now[name] = quantity
			}
		}
		return now
	}
	c.Resources.Requests = restore(c.Resources.Requests, old.Resources.Requests)
	c.Resources.Limits = restore(c.Resources.Limits, old.Resources.Limits)
	if rel.Minor < 37 {
		c.Resources.Claims = nil // A real server drops them too, and so refuses to resize a container with claims.
	}
}

func qosClass(rel kube.Release, pod *stored.Object) corev1.PodQOSClass {
	var all []corev1.ResourceRequirements
	if !isEmpty(pod.PodLevel) || (pod.PodLevel != nil && rel.Minor < 37) {
		all = append(all, *pod.PodLevel)
	} else {
		for c := range kube.AllContainers(pod.Spec) {
			all = append(all, c.Resources)
		}
	}
	counts := func(q resource.Quantity) bool { return q.Sign() > 0 || q.Sign() < 0 && rel.Minor >= 37 }
	guaranteed, bestEffort := true, true
	for _, r := range all {
		for _, name := range kube.Resizable() {
			request, limit := r.Requests[name], r.Limits[name]
			bestEffort = bestEffort && !counts(request) && !counts(limit)
			guaranteed = guaranteed && counts(limit) && request.Equal(limit)
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
