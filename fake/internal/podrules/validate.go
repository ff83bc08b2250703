package podrules

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

func specPath() *field.Path { return field.NewPath("spec") }

func invalidEach(path *field.Path, value string, messages []string) field.ErrorList {
	var problems field.ErrorList
	for _, message := range messages {
		problems = append(problems, field.Invalid(path, value, message))
	}
	return problems
}

func requireOneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

// ValidateSpec checks every field that an update can change, and the names that hold a pod together.
func ValidateSpec(rel kube.Release, pod *stored.Object) field.ErrorList {
	spec, path := pod.Spec, specPath()
	problems := requireOneOf(path.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	volumes, names := sets.New[string](), sets.New[string]()
	for i, v := range spec.Volumes {
		problems = append(problems, validateName(path.Child("volumes").Index(i).Child("name"), v.Name, volumes)...)
	}
	if len(spec.Containers) == 0 {
		problems = append(problems, field.Required(path.Child("containers"), ""))
	}
	for _, list := range containerLists(spec) {
		for i := range list.containers {
			c, at := &list.containers[i], list.path.Index(i)
			problems = append(problems, validateName(at.Child("name"), c.Name, names)...)
			problems = append(problems, validateContainer(at, c, volumes)...)
			problems = append(problems, validateClaims(at.Child("resources", "claims"), c.Resources.Claims, spec.ResourceClaims)...)
			problems = append(problems, validateResizePolicy(at.Child("resizePolicy"), c.ResizePolicy, spec.RestartPolicy)...)
			if c.RestartPolicy != nil && rel.Minor >= 35 {
				problems = append(problems, requireOneOf(at.Child("restartPolicy"), *c.RestartPolicy, "Always", "OnFailure", "Never")...)
			}
		}
	}
	for i := range spec.InitContainers {
		problems = append(problems, validateInitResizePolicy(rel, path.Child("initContainers").Index(i).Child("resizePolicy"), &spec.InitContainers[i])...)
	}
	problems = append(problems, validatePodLevel(pod)...)
	if d := spec.ActiveDeadlineSeconds; d != nil && (*d < 1 || *d > math.MaxInt32) {
		problems = append(problems, field.Invalid(path.Child("activeDeadlineSeconds"), *d, validation.InclusiveRangeError(1, math.MaxInt32)))
	}
	for i, t := range spec.Tolerations {
		problems = append(problems, validateToleration(path.Child("tolerations").Index(i), t)...)
	}
	for i, gate := range spec.ReadinessGates {
		name := string(gate.ConditionType)
		problems = append(problems, invalidEach(path.Child("readinessGates").Index(i).Child("conditionType"), name, validation.IsQualifiedName(name))...)
	}
	return append(problems, validateScheduling(spec)...)
}

type containerList struct {
	path       *field.Path
	containers []corev1.Container
}

func containerLists(spec *corev1.PodSpec) [2]containerList {
	return [2]containerList{{specPath().Child("containers"), spec.Containers}, {specPath().Child("initContainers"), spec.InitContainers}}
}

func validateName(path *field.Path, name string, taken sets.Set[string]) field.ErrorList {
	if name == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	if taken.Has(name) {
		return field.ErrorList{field.Duplicate(path, name)}
	}
	taken.Insert(name)
	return invalidEach(path, name, validation.IsDNS1123Label(name))
}

func validateContainer(path *field.Path, c *corev1.Container, volumes sets.Set[string]) field.ErrorList {
	problems := validateResources(path.Child("resources"), c.Resources)
	if c.Image == "" {
		problems = append(problems, field.Required(path.Child("image"), ""))
	} else if c.Image != strings.TrimSpace(c.Image) {
		problems = append(problems, field.Invalid(path.Child("image"), c.Image, "must not have leading or trailing whitespace"))
	}
	for i, mount := range c.VolumeMounts {
		if !volumes.Has(mount.Name) {
			problems = append(problems, field.NotFound(path.Child("volumeMounts").Index(i).Child("name"), mount.Name))
		}
	}
	return problems
}

func validateResources(path *field.Path, r corev1.ResourceRequirements) field.ErrorList {
	var problems field.ErrorList
	// Every limit has a request by now.
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request, at := r.Requests[name], path.Child("requests")
		limit, limited := r.Limits[name]
		divisible := slices.Contains(kube.Resizable(), name) || name == corev1.ResourceEphemeralStorage
		extended, hugePages := strings.Contains(string(name), "/"), strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		switch {
		case !divisible && !extended && !hugePages:
			problems = append(problems, field.Invalid(at.Key(string(name)), name, "must be a standard resource for containers"))
		case request.Sign() < 0:
			problems = append(problems, field.Invalid(at.Key(string(name)), request.String(), "must be greater than or equal to 0"))
		case !divisible && !limited:
			problems = append(problems, field.Required(path.Child("limits"), "Limit must be set for non overcommitable resources"))
		case !divisible && request.Cmp(limit) != 0:
			problems = append(problems, field.Invalid(at, request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, limit.String())))
		case limited && request.Cmp(limit) > 0:
			problems = append(problems, field.Invalid(at, request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, limit.String())))
		}
	}
	return problems
}

func validateClaims(path *field.Path, claims []corev1.ResourceClaim, declared []corev1.PodResourceClaim) field.ErrorList {
	var problems field.ErrorList
	for i, claim := range claims {
		if !slices.ContainsFunc(declared, func(d corev1.PodResourceClaim) bool { return d.Name == claim.Name }) {
			problems = append(problems, field.NotFound(path.Index(i), claim.Name))
		}
	}
	return problems
}

func validateResizePolicy(path *field.Path, policies []corev1.ContainerResizePolicy, restart corev1.RestartPolicy) field.ErrorList {
	var problems field.ErrorList
	seen := sets.New[corev1.ResourceName]()
	for i, p := range policies {
		if seen.Has(p.ResourceName) {
			problems = append(problems, field.Duplicate(path.Index(i), p.ResourceName))
		}
		seen.Insert(p.ResourceName)
		problems = append(problems, requireOneOf(path, p.ResourceName, kube.Resizable()...)...)
		problems = append(problems, requireOneOf(path, p.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)...)
		if restart == corev1.RestartPolicyNever && p.RestartPolicy != corev1.NotRequired {
			problems = append(problems, field.Invalid(path, p.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'"))
		}
	}
	return problems
}

func validateInitResizePolicy(rel kube.Release, path *field.Path, c *corev1.Container) field.ErrorList {
	restarts := func(p corev1.ContainerResizePolicy) bool { return p.RestartPolicy == corev1.RestartContainer }
	switch i := slices.IndexFunc(c.ResizePolicy, restarts); {
	case rel.Minor <= 32 && len(c.ResizePolicy) > 0:
		return field.ErrorList{field.Invalid(path, c.ResizePolicy, "must not be set for init containers")}
	case rel.ResizesWholePod() && !kube.IsSidecar(c) && i >= 0:
		return field.ErrorList{field.Invalid(path.Index(i).Child("restartPolicy"), corev1.RestartContainer, "must not be set to 'RestartContainer' for non-sidecar initContainers")}
	}
	return nil
}

func validateToleration(path *field.Path, t corev1.Toleration) field.ErrorList {
	var problems field.ErrorList
	operator := path.Child("operator")
	if t.Key != "" {
		problems = metav1validation.ValidateLabelName(t.Key, path.Child("key"))
	} else if t.Operator != corev1.TolerationOpExists {
		problems = append(problems, field.Invalid(operator, t.Operator, "operator must be Exists when `key` is empty"))
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		problems = append(problems, field.Invalid(path.Child("effect"), t.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set"))
	}
	switch t.Operator {
	case corev1.TolerationOpEqual, "":
		problems = append(problems, invalidEach(operator, t.Value, validation.IsValidLabelValue(t.Value))...)
	case corev1.TolerationOpExists:
		if t.Value != "" {
			problems = append(problems, field.Invalid(operator, t.Value, "value must be empty when `operator` is 'Exists'"))
		}
	default:
		problems = append(problems, requireOneOf(operator, t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)...)
	}
	if t.Effect != "" {
		problems = append(problems, requireOneOf(path.Child("effect"), t.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)...)
	}
	return problems
}

func validatePodStatus(rel kube.Release, old, next *stored.Object) field.ErrorList {
	var problems field.ErrorList
	path := field.NewPath("status")
	for i, c := range next.Status.Conditions {
		if name := string(c.Type); kube.FindCondition(old.Status.Conditions, c.Type) == nil {
			problems = append(problems, invalidEach(path.Child("conditions").Index(i).Child("type"), name, validation.IsQualifiedName(name))...)
		}
	}
	if rel.Minor >= 32 && next.Status.QOSClass != old.Status.QOSClass {
		problems = append(problems, field.Invalid(path.Child("qosClass"), next.Status.QOSClass, "field is immutable"))
	}
	return problems
}
