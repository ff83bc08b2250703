package podrules

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

type nodeStatus struct {
	Allocatable      corev1.ResourceList `json:"allocatable"`
	DeclaredFeatures []string            `json:"declaredFeatures"`
}

// AdmitResize checks a valid resize against the pod's node, which is nil if there is no such node.
func AdmitResize(rel kube.Release, old, next, node *stored.Object) error {
	name := next.Spec.NodeName
	if rel.Minor < 36 || name == "" || next.Meta.Generation == old.Meta.Generation {
		return nil
	}
	forbid := func(cause metav1.CauseType, format string, args ...any) error {
		err := apierrors.NewForbidden(corev1.Resource("pods"), next.Meta.Name, fmt.Errorf(format, args...))
		if cause != "" {
			err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: cause}}
		}
		return err
	}
	if node == nil {
		return forbid("", "node %q not found", name)
	}
	status, err := stored.Decode[nodeStatus](node.Doc.Child("status"))
	if err != nil {
		return fmt.Errorf("reading the status of node %s: %w", name, err)
	}
	declared := func(feature string) bool { return slices.Contains(status.DeclaredFeatures, feature) }
	if missing := slices.DeleteFunc(featuresFor(old, next), declared); len(missing) > 0 {
		return forbid("", "pod update requires features %s which are not available on node %q", strings.Join(missing, ", "), name)
	}
	if os, labelled := node.Meta.Labels[corev1.LabelOSStable]; labelled && os != "linux" {
		return forbid("UnsupportedPlatform", "pod resize is only supported on linux nodes, node %q is %q", name, os)
	}
	if over := beyond(status.Allocatable, next); len(over) > 0 {
		return forbid("NodeCapacity", "node didn't have enough allocatable resources: %s", strings.Join(over, "; "))
	}
	return nil
}

// featuresFor lists what a node has to declare to carry out the resize.
func featuresFor(old, next *stored.Object) []string {
	var features []string
	if !equality.Semantic.DeepEqual(old.PodLevel, next.PodLevel) {
		features = append(features, kube.FeaturePodLevelResize)
	}
	if !slices.EqualFunc(old.Spec.InitContainers, next.Spec.InitContainers, func(was, now corev1.Container) bool {
		return kube.IsSidecar(&was) || kube.SameResources(was.Resources, now.Resources)
	}) {
		features = append(features, kube.FeatureInitResize)
	}
	return features
}

// beyond describes each resource of which the pod requests more than is allocatable.
func beyond(allocatable corev1.ResourceList, pod *stored.Object) []string {
	var podLevel corev1.ResourceList
	if pod.PodLevel != nil {
		podLevel = pod.PodLevel.Requests
	}
	var over []string
	total := kube.TotalRequests(pod.Spec, podLevel)
	if want, room := total.Cpu(), allocatable.Cpu(); want.Cmp(*room) > 0 {
		over = append(over, fmt.Sprintf("cpu, requested: %d, allocatable: %d", want.MilliValue(), room.MilliValue()))
	}
	if want, room := total.Memory(), allocatable.Memory(); want.Cmp(*room) > 0 {
		over = append(over, fmt.Sprintf("memory, requested: %d, allocatable: %d", want.Value(), room.Value()))
	}
	return over
}
