// Package podrules is what each version of the API server does to a pod: the fields that it drops,
// defaults and derives, and the changes that it refuses. It does no I/O.
package podrules

import (
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// ErrHandlerPanic stands for a request that crashes the real handler, which drops the connection.
var ErrHandlerPanic = errors.New("connection dropped: this request panics the API server's handler")

// ReadSpec gives the pod the spec in doc, with defaults and without the fields that the version drops.
func ReadSpec(rel kube.Release, o *stored.Object, doc stored.Document) error {
	dropDisabledSpecFields(rel, doc)
	defaultVolumeSources(doc)
	defaultHTTPProtocol(rel, doc)
	spec, err := stored.Decode[corev1.PodSpec](doc)
	if err != nil {
		return err
	}
	DefaultSpec(rel, spec)
	if err := o.SetSpec(spec, doc); err != nil {
		return err
	}
	return readPodLevel(rel, o)
}

// ReadStatus gives the pod the status in doc, without the fields that the version drops.
func ReadStatus(rel kube.Release, o *stored.Object, doc stored.Document) error {
	dropDisabledStatusFields(rel, doc)
	status, err := stored.Decode[corev1.PodStatus](doc)
	if err != nil {
		return err
	}
	return o.SetStatus(status, doc)
}

// PrepareCreate fills in what the server derives for a new pod that has passed admission.
func PrepareCreate(rel kube.Release, next *stored.Object, now metav1.Time) error {
	if err := mergeLabelKeys(rel, next); err != nil {
		return err
	}
	if err := syncAppArmor(rel, next); err != nil {
		return err
	}
	if err := completePodLevel(rel, next); err != nil {
		return err
	}
	if rel.HasGeneration() {
		next.Meta.Generation = 1
	}
	status := &corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(rel, next)}
	if len(next.Spec.SchedulingGates) > 0 {
		status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: now,
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	return next.SetStatus(status, nil)
}

// PrepareUpdate completes and validates a write to the pod itself.
func PrepareUpdate(rel kube.Release, old, next *stored.Object) (field.ErrorList, error) {
	if rel.ResizesThroughPod() {
		if err := markResizeProposed(rel, old, next); err != nil {
			return nil, err
		}
	}
	countGeneration(rel, old, next)
	return append(validatePodAnnotations(old, next), validatePodUpdate(rel, old, next)...), nil
}

// PrepareResize completes and validates a write to pods/resize.
func PrepareResize(rel kube.Release, old, next *stored.Object) (field.ErrorList, error) {
	if err := keepOnlyResize(rel, old, next); err != nil {
		return nil, err
	}
	if err := completePodLevel(rel, next); err != nil {
		return nil, err
	}
	if rel.HasResizeStatusField() {
		if err := markResizeProposed(rel, old, next); err != nil {
			return nil, err
		}
	}
	countGeneration(rel, old, next)
	problems, err := validateResize(rel, old, next)
	return append(validatePodAnnotations(old, next), problems...), err
}

// PrepareStatus completes and validates a write to pods/status.
func PrepareStatus(rel kube.Release, old, next *stored.Object) field.ErrorList {
	if next.Status.QOSClass == "" && rel.Minor >= 32 {
		next.Status.QOSClass = old.Status.QOSClass
		next.Doc = next.Doc.With("status", next.Doc.Child("status").With("qosClass", string(old.Status.QOSClass)).Plain())
	}
	return append(validatePodAnnotations(old, next), validatePodStatus(rel, old, next)...)
}

func countGeneration(rel kube.Release, old, next *stored.Object) {
	next.Meta.Generation = old.Meta.Generation
	if rel.HasGeneration() && !sameSpec(old, next, next.Spec) {
		next.Meta.Generation++
	}
}

// sameSpec compares old's spec with one derived from next's, fields that the Go types lack included.
func sameSpec(old, next *stored.Object, spec *corev1.PodSpec) bool {
	if spec == old.Spec {
		return true
	}
	if !reflect.DeepEqual(spec, old.Spec) && !equality.Semantic.DeepEqual(spec, old.Spec) {
		return false
	}
	return stored.Same(stored.UnknownFields(old.Doc.Child("spec")), stored.UnknownFields(next.Doc.Child("spec")))
}
