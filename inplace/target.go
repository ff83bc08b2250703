package inplace

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/target"
)

// A Target is a pod template, checked and prepared, with its workload's options. Make one for
// each revision, or let a [TargetCache] do so. It never changes, and is safe to share between
// goroutines.
type Target struct {
	prepared *target.Target
}

var errNilPod = target.ErrNilPod

func exported(prepared *target.Target, err error) (*Target, error) {
	if err != nil {
		return nil, err
	}
	return &Target{prepared}, nil
}

// internal is nil for a nil target. For the zero one, it is a target that is not prepared.
func (t *Target) internal() *target.Target {
	switch {
	case t == nil:
		return nil
	case t.prepared == nil:
		return &target.Target{}
	}
	return t.prepared
}

// NewTarget prepares a typed template. It fails for one that is plainly invalid, or whose lists
// have more than 20,000 items in all.
//
// Decoding drops the fields that the Go types lack, so a change to one of those goes unseen.
// Prefer [NewTargetFromJSON] or [NewTargetFromRevision] where the JSON is at hand.
func NewTarget(template *corev1.PodTemplateSpec, options TargetOptions) (*Target, error) {
	return exported(target.New(template, target.Options(options)))
}

// NewTargetFromJSON prepares a template in JSON: an object with metadata and spec. A field that
// the Go types lack is kept, and a change to it is a reason to recreate. It refuses more than
// 3 MiB, 64 levels of nesting or 20,000 list items.
func NewTargetFromJSON(template []byte, options TargetOptions) (*Target, error) {
	return exported(target.FromJSON(template, target.Options(options)))
}

// NewTargetFromRevision prepares the template in a ControllerRevision, whose data has it under
// spec.template as for StatefulSets, DaemonSets and Kruise's workloads. Otherwise it is like
// [NewTargetFromJSON].
func NewTargetFromRevision(revision *appsv1.ControllerRevision, options TargetOptions) (*Target, error) {
	return exported(target.FromRevision(revision, target.Options(options)))
}

// From returns a target for a pod that has no stamp, but is known to have been made from old. Such a
// pod's plan compares old with this target. Once the pod has a stamp, old no longer counts.
func (t *Target) From(old *Target) *Target {
	derived := ptr.Deref(t.internal(), target.Target{})
	derived.Previous = old.internal()
	return &Target{&derived}
}

// Vouched returns a target for a caller that has no old template, but knows that a pod with no
// stamp agrees with this one in every field that [hashing.StripInPlace] leaves. The rest is
// compared with the pod itself, using [TargetOptions.SameImage], and nothing is removed. Another value
// for an injector's key may then be admission's, so it asks for a new pod only if [Keys.Recreate] lists the key.
func (t *Target) Vouched() *Target {
	derived := ptr.Deref(t.internal(), target.Target{})
	derived.Vouched = true
	return &Target{&derived}
}

// Enforced is like [Target.Vouched] for every pod, stamped or not. It is for a caller whose own
// revision hash decides about the fields that cannot change in place. The rest is compared with
// the pod each time, so what someone else changes or removes is put back, an autoscaler's size
// included. An update writes no stamp and removes any that the pod has, so there is nowhere to
// remember a [TargetOptions.Restart], and planning with one is an error.
func (t *Target) Enforced() *Target {
	derived := ptr.Deref(t.internal(), target.Target{})
	derived.Enforced = true
	return &Target{&derived}
}

// Stamp returns a copy of pod, which the caller has made from the template and is about to
// create, with the stamp, the readiness gate, [TargetOptions.Labels], and those of the template's
// labels and annotations that it lacks. The pod is not Ready until [Updater.Reconcile] or
// [Updater.Hold] opens the gate; remove the gate to do without.
func (t *Target) Stamp(pod *corev1.Pod) (*corev1.Pod, error) {
	return t.internal().NewPod(pod)
}
