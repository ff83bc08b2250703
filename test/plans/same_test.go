package plans

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/test/internal/edits"
)

// checkSame is for a pod that was called up to date. The server has to make the same pod from
// the new template, but for what docs/changes.md lists under "What is not a change".
func (j judge) checkSame(pod, fresh *corev1.Pod, edit edits.Edit) {
	if has, wants := plain(pod), plain(fresh); !equality.Semantic.DeepEqual(has, wants) {
		j.t.Errorf("%s: up to date, but a new pod would differ\nold: %s\nnew: %s", edit.Detail, has, wants)
	}
}

// plain returns the spec without the values that a server stores but that mean the same as none.
// Each is named here, so that the planner's own rules have no say.
func plain(pod *corev1.Pod) *corev1.PodSpec {
	spec := pod.Spec.DeepCopy()
	omit(&spec.HostUsers, true)
	omit(&spec.SetHostnameAsFQDN, false)
	omit(&spec.ShareProcessNamespace, false)
	omit(&spec.RuntimeClassName, "")
	omit(&spec.PreemptionPolicy, "")
	omit(&spec.PreemptionPolicy, corev1.PreemptLowerPriority)
	omit(&spec.DNSConfig, corev1.PodDNSConfig{})
	// Only newer Go types have these.
	for _, name := range []string{"Resources", "HostnameOverride"} {
		if field := reflect.ValueOf(spec).Elem().FieldByName(name); field.IsValid() && !field.IsNil() && field.Elem().IsZero() {
			field.SetZero()
		}
	}
	if affinity := spec.Affinity; affinity != nil {
		omit(&affinity.NodeAffinity, corev1.NodeAffinity{})
		omit(&affinity.PodAffinity, corev1.PodAffinity{})
		omit(&affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	}
	omit(&spec.Affinity, corev1.Affinity{})
	spec.Tolerations = plainTolerations(spec.Tolerations)
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			makePlain(&list[i])
		}
	}
	sortLists(reflect.ValueOf(spec), "")
	return spec
}

func makePlain(c *corev1.Container) {
	omit(&c.Lifecycle, corev1.Lifecycle{})
	if security := c.SecurityContext; security != nil {
		omit(&security.Privileged, false)
		omit(&security.ReadOnlyRootFilesystem, false)
		omit(&security.Capabilities, corev1.Capabilities{})
	}
	omit(&c.SecurityContext, corev1.SecurityContext{})
	c.ResizePolicy = slices.DeleteFunc(c.ResizePolicy, func(p corev1.ContainerResizePolicy) bool { return p.RestartPolicy == corev1.NotRequired })
	slices.SortFunc(c.ResizePolicy, func(a, b corev1.ContainerResizePolicy) int { return cmp.Compare(a.ResourceName, b.ResourceName) })
	for _, list := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		maps.DeleteFunc(list, func(name corev1.ResourceName, amount resource.Quantity) bool {
			return amount.IsZero() && (name == corev1.ResourceCPU || name == corev1.ResourceMemory)
		})
	}
}

func plainTolerations(list []corev1.Toleration) []corev1.Toleration {
	for i := range list {
		list[i].Operator = cmp.Or(list[i].Operator, corev1.TolerationOpEqual)
	}
	order := func(a, b corev1.Toleration) int { return strings.Compare(a.String(), b.String()) }
	slices.SortFunc(list, order)
	return slices.CompactFunc(list, func(a, b corev1.Toleration) bool { return order(a, b) == 0 })
}

// omit clears an optional field that holds value.
func omit[T any](field **T, value T) {
	if reflect.DeepEqual(*field, &value) {
		*field = nil
	}
}
