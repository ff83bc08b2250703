// Package workloads stands in for KubeBlocks' API types.
package workloads

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// InstanceUpdateRestricted is the condition of an update that cannot go on.
const InstanceUpdateRestricted ConditionType = "InstanceUpdateRestricted"

// RevisionLabel has a pod's revision.
const RevisionLabel = "controller-revision-hash"

type (
	// ConditionType names a condition.
	ConditionType string
	// Policy is ReCreate, PreferInPlace or StrictInPlace.
	Policy string
)

// An InstanceSet has several pods, or several Instances. No server stores it.
type InstanceSet struct {
	metav1.PartialObjectMetadata
	Spec   Spec
	Status Status
}

// An Instance has one pod.
type Instance InstanceSet

// Spec is that of both kinds.
type Spec struct {
	Replicas                          *int32
	Template                          corev1.Pod
	PodUpdatePolicy, PodUpgradePolicy Policy
}

// Status is that of both kinds.
type Status struct {
	ObservedGeneration                        int64
	UpdateRevision                            string
	UpdateRevisions, DeferredUpdatedRevisions map[string]string
	Ready, UpToDate                           bool
	Conditions                                []metav1.Condition
}

// Pod builds a pod of the template.
func (s *Spec) Pod(name, revision string) *corev1.Pod {
	pod := s.Template.DeepCopy()
	pod.Name, pod.Labels = name, map[string]string{RevisionLabel: revision}
	return pod
}
