package fake

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func resizable() []corev1.ResourceName {
	return []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
}

func isSidecar(c *corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func restartsToResize(c *corev1.Container, name corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
}

func sameNames(a, b []corev1.Container) bool {
	return slices.EqualFunc(a, b, func(x, y corev1.Container) bool { return x.Name == y.Name })
}

func sameQuantities(a, b corev1.ResourceList) bool {
	for name, quantity := range a {
		if other, ok := b[name]; !ok || !quantity.Equal(other) {
			return false
		}
	}
	return len(a) == len(b)
}

func sameResources(a, b corev1.ResourceRequirements) bool {
	return sameQuantities(a.Requests, b.Requests) && sameQuantities(a.Limits, b.Limits)
}

// keepOnlyResize drops, silently, all that a write to pods/resize says besides container resources.
func keepOnlyResize(rel release, old, next *object) error {
	keepUserMetadata(old, next)
	spec := old.spec.DeepCopy()
	take := func(to, from []corev1.Container) {
		for _, c := range from {
			if i := slices.IndexFunc(to, func(o corev1.Container) bool { return o.Name == c.Name }); i >= 0 {
				to[i].Resources, to[i].ResizePolicy = c.Resources, c.ResizePolicy
			}
		}
	}
	if rel.minor >= 33 {
		if !sameNames(spec.Containers, next.spec.Containers) || !sameNames(spec.InitContainers, next.spec.InitContainers) {
			return nil // Left for validation to refuse.
		}
		take(spec.InitContainers, next.spec.InitContainers)
	}
	take(spec.Containers, next.spec.Containers)
	return next.setSpec(spec, old.doc.child("spec"))
}

// markResizeProposed sets status.resize, as servers up to 1.32 do.
func markResizeProposed(rel release, subresource string, old, next *object) error {
	if !rel.hasResizeStatusField() || (rel.hasResizeEndpoint() && subresource != subResize) {
		return nil
	}
	for i, c := range next.spec.Containers {
		if c.Resources.Requests == nil {
			continue
		}
		if i >= len(old.spec.Containers) {
			return errHandlerPanic
		}
		if sameResources(c.Resources, old.spec.Containers[i].Resources) {
			continue
		}
		status := findStatus(old.status.ContainerStatuses, c.Name)
		if rel.hasResizeEndpoint() || (status != nil && !sameQuantities(status.AllocatedResources, c.Resources.Requests)) {
			return next.setStatusDocument(next.doc.child("status").with("resize", "Proposed"))
		}
	}
	return nil
}

func (o *object) setStatusDocument(doc document) (err error) {
	o.doc = o.doc.with("status", doc.plain())
	o.status, err = decode[corev1.PodStatus](doc)
	return err
}

func findStatus(statuses []corev1.ContainerStatus, name string) *corev1.ContainerStatus {
	for i := range statuses {
		if statuses[i].Name == name {
			return &statuses[i]
		}
	}
	return nil
}

func validateResize(rel release, old, next *object) field.ErrorList {
	problems := validatePodSpec(next.spec)
	if problem := validateResizablePod(old); problem != nil {
		return field.ErrorList{problem}
	}
	if class := qosClass(next); class != old.status.QOSClass {
		problems = append(problems, field.Invalid(specPath(), old.status.QOSClass, "Pod QOS Class may not change as a result of resizing"))
	}
	if !nodeReportsResources(old) {
		problems = append(problems, field.Forbidden(specPath(), "Pod running on node without support for resize"))
	}
	for _, problem := range []*field.Error{
		validateSameContainers("initContainers", old.spec.InitContainers, next.spec.InitContainers),
		validateSameContainers("containers", old.spec.Containers, next.spec.Containers),
	} {
		if problem != nil {
			return append(problems, problem)
		}
	}
	spec := next.spec.DeepCopy()
	for i := range spec.InitContainers {
		before, after := &old.spec.InitContainers[i], &spec.InitContainers[i]
		refusal := "resources for non-sidecar init containers are immutable"
		if isSidecar(before) {
			refusal = "only cpu and memory resources for sidecar containers are mutable"
			problems = append(problems, validateContainerResize(rel, specPath().Child("initContainers").Index(i), before, after)...)
			undoResize(before, after)
		}
		if !equality.Semantic.DeepEqual(before, after) {
			problems = append(problems, field.Forbidden(specPath(), refusal))
		}
	}
	spec.InitContainers = old.spec.InitContainers
	for i := range spec.Containers {
		before, after := &old.spec.Containers[i], &spec.Containers[i]
		problems = append(problems, validateContainerResize(rel, specPath().Child("containers").Index(i), before, after)...)
		undoResize(before, after)
		if rel.minor == 32 {
			after.ResizePolicy = before.ResizePolicy
		}
	}
	if !sameSpec(old, next, spec) {
		problems = append(problems, field.Forbidden(specPath(), "only cpu and memory resources are mutable"))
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

func validateResizablePod(pod *object) *field.Error {
	if _, static := pod.meta.Annotations[corev1.MirrorPodAnnotationKey]; static {
		return field.Forbidden(field.NewPath(""), "static pods cannot be resized")
	}
	if pod.spec.OS != nil && pod.spec.OS.Name == corev1.Windows {
		return field.Forbidden(field.NewPath(""), "windows pods cannot be resized")
	}
	if pod.doc.child("spec")["resources"] != nil {
		return field.Forbidden(field.NewPath(""), "pods with pod-level resources cannot be resized")
	}
	return nil
}

// nodeReportsResources judges by the first running container, as the server does.
func nodeReportsResources(pod *object) bool {
	for _, status := range pod.status.ContainerStatuses {
		if status.State.Running != nil {
			return status.Resources != nil
		}
	}
	return true
}

func validateContainerResize(rel release, path *field.Path, old, next *corev1.Container) field.ErrorList {
	var problems field.ErrorList
	path = path.Child("resources")
	removes := func(was, now corev1.ResourceList) bool {
		return slices.ContainsFunc(resizable(), func(name corev1.ResourceName) bool {
			_, had := was[name]
			_, has := now[name]
			return had && !has
		})
	}
	if removes(old.Resources.Requests, next.Resources.Requests) {
		problems = append(problems, field.Forbidden(path.Child("requests"), "resource requests cannot be removed"))
	}
	if removes(old.Resources.Limits, next.Resources.Limits) {
		problems = append(problems, field.Forbidden(path.Child("limits"), "resource limits cannot be removed"))
	}
	limit, limited := next.Resources.Limits[corev1.ResourceMemory]
	if rel.minor == 33 && limited && !restartsToResize(next, corev1.ResourceMemory) {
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
func undoResize(old, c *corev1.Container) {
	restore := func(now, was corev1.ResourceList) corev1.ResourceList {
		if was == nil {
			return nil // So a real server lets any resource into a list that was empty.
		}
		for _, name := range resizable() {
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
	c.Resources.Claims = nil // So a real server refuses to resize a pod whose containers have claims.
}

func qosClass(pod *object) corev1.PodQOSClass {
	var all []corev1.ResourceRequirements
	if podLevel, err := decode[corev1.ResourceRequirements](pod.doc.child("spec").child("resources")); err == nil && len(podLevel.Limits)+len(podLevel.Requests) > 0 {
		defaultResources(podLevel)
		all = append(all, *podLevel)
	} else {
		for c := range allContainers(pod.spec) {
			all = append(all, c.Resources)
		}
	}
	guaranteed, bestEffort := true, true
	for _, r := range all {
		for _, name := range resizable() {
			request, limit := r.Requests[name], r.Limits[name]
			bestEffort = bestEffort && request.Sign() <= 0 && limit.Sign() <= 0
			guaranteed = guaranteed && limit.Sign() > 0 && request.Equal(limit)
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
