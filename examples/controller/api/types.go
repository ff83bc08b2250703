// Package api holds the Go types of the PodSet resource. config/crd.yaml has its schema.
package api

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podupdate/podupdate/inplace"
)

const (
	// Group is the resource's API group.
	Group = "example.podupdate.io"
	// SetLabel names the set on each of its pods and claims.
	SetLabel = Group + "/set"
	// PodAnnotation names the pod on each claim.
	PodAnnotation = Group + "/pod"
	// Updated is the condition that is True when every replica has the spec and is available.
	Updated = "Updated"
)

// Kind returns the group, version and kind of a PodSet.
func Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: Group, Version: "v1alpha1", Kind: "PodSet"}
}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(Kind().GroupVersion(), &PodSet{}, &PodSetList{})
	metav1.AddToGroupVersion(scheme, Kind().GroupVersion())
}

// A PodSet runs pods named <set>-<ordinal>, each with its own claims.
type PodSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitempty"`
}

// PodSetList is a list of sets.
type PodSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodSet `json:"items"`
}

// Spec is what a set should run, and how it gets there.
type Spec struct {
	Replicas int32 `json:"replicas"`
	// Template stays JSON, because decoding drops the fields that this build's types lack.
	Template       runtime.RawExtension           `json:"template"`
	ClaimTemplates []corev1.PersistentVolumeClaim `json:"claimTemplates,omitempty"`
	// MaxUnavailable is a number, or a percentage of the replicas rounded up. The default is 1.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	UpdatePolicy   inplace.Policy      `json:"updatePolicy,omitempty"`
	// GracePeriodSeconds is the wait between a pod turning unready and its restart.
	GracePeriodSeconds int32 `json:"gracePeriodSeconds,omitempty"`
	PrePull            bool  `json:"prePull,omitempty"`
	// StaleEnv is recreate, restart or ignore.
	StaleEnv string `json:"staleEnv,omitempty"`
}

// Status says how far the rollout is, and what holds it up.
type Status struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	Replicas           int32 `json:"replicas"`
	AvailableReplicas  int32 `json:"availableReplicas"`
	UpdatedReplicas    int32 `json:"updatedReplicas"`
	// LastRecreation is the last pod that was deleted to be made again, and why.
	LastRecreation Recreation         `json:"lastRecreation"`
	Conditions     []metav1.Condition `json:"conditions,omitempty"`
}

// Recreation says why a pod was recreated.
type Recreation struct {
	Pod     string `json:"pod,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}
