package workload

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// defaultGracePeriod lets the EndpointSlice controller act on Ready=False before the kubelet acts on a new image.
const defaultGracePeriod = time.Second

// describe reads what differs between the kinds.
func describe(object client.Object) (s *set, err error) {
	if isNil(object) {
		return nil, errors.New("the set is nil")
	}
	s = &set{Object: object}
	var selector *metav1.LabelSelector
	var observed int64
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		s.stateful, s.template, s.minReadySeconds = o, &o.Spec.Template, o.Spec.MinReadySeconds
		s.replicas = int(ptr.Deref(o.Spec.Replicas, 1))
		s.wanted = s.replicas
		s.sequence = &sequence{
			start: int(ptr.Deref(o.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start), ordered: o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
		}
		s.strategy, selector, observed = string(o.Spec.UpdateStrategy.Type), o.Spec.Selector, o.Status.ObservedGeneration
		s.rolling = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType) == appsv1.RollingUpdateStatefulSetStrategyType
		if own := o.Spec.UpdateStrategy.RollingUpdate; s.rolling && own != nil {
			s.ownLimit, s.ownPartition = own.MaxUnavailable, int(ptr.Deref(own.Partition, 0))
		} else if s.rolling && o.Status.CurrentRevision != o.Status.UpdateRevision {
			s.sequence.old = int(o.Status.CurrentReplicas)
		}
	case *appsv1.DaemonSet:
		s.template, s.minReadySeconds = &o.Spec.Template, o.Spec.MinReadySeconds
		// A pod on a node that no longer wants one must not make room for another to go down.
		s.replicas, s.wanted = int(o.Status.DesiredNumberScheduled+o.Status.NumberMisscheduled), int(o.Status.DesiredNumberScheduled)
		s.strategy, selector, observed = string(o.Spec.UpdateStrategy.Type), o.Spec.Selector, o.Status.ObservedGeneration
		if own := o.Spec.UpdateStrategy.RollingUpdate; own != nil {
			if _, err := s.scaled(own.MaxUnavailable); err == nil {
				s.ownLimit = own.MaxUnavailable
			}
		}
	case *appsv1.Deployment:
		return nil, fmt.Errorf("%s is a Deployment, whose pods belong to the ReplicaSet of one template; "+
			"use a StatefulSet with podManagementPolicy Parallel", o.Name)
	default:
		return nil, fmt.Errorf("%s is a %T; pass a *StatefulSet or *DaemonSet of apps/v1, or use ReconcileCustom", object.GetName(), object)
	}

	if object.GetUID() == "" || selector == nil {
		return nil, fmt.Errorf("%s has no UID or no selector; pass the set as the server has it", object.GetName())
	}
	if observed < object.GetGeneration() {
		s.behind = "the set's controller has not seen the latest spec"
	}
	s.selector, err = metav1.LabelSelectorAsSelector(selector)
	return s, err
}

// apply takes on the options, also those that it finds fault with.
func (s *set) apply(options Options) (err error) {
	s.options, s.options.Target.Restart = options, inplace.Restart{}
	s.options.Target.GracePeriod, s.defaultGrace = cmp.Or(options.Target.GracePeriod, defaultGracePeriod), options.Target.GracePeriod == 0
	if s.rolling {
		s.options.Partition = s.ownPartition
	}
	// Kubernetes' own rollout would start the containers anew, and the annotation may be there for just that.
	s.options.Target.Keys.Unlisted = cmp.Or(options.Target.Keys.Unlisted, inplace.EffectRestart)
	switch {
	case !s.rolling && s.strategy != string(appsv1.OnDeleteStatefulSetStrategyType):
		return fmt.Errorf("%s has the update strategy %s, under which Kubernetes replaces its pods; "+
			"set spec.updateStrategy to {type: OnDelete}", s.GetName(), cmp.Or(s.strategy, "RollingUpdate"))
	case options.Partition < 0 || options.Partition > 0 && s.stateful == nil:
		return fmt.Errorf("the partition is %d; it cannot be negative, and only a StatefulSet has one", options.Partition)
	case s.rolling && options.Partition > 0:
		return errors.New("under RollingUpdate the partition is the set's own: put it in spec.updateStrategy.rollingUpdate")
	case options.Target.Restart.ID != "":
		return errors.New("a set's new pods do not say which Restart they are newer than; use kubectl rollout restart, which asks for new pods")
	}
	s.maxUnavailable, err = s.scaled(cmp.Or(options.MaxUnavailable, s.ownLimit))
	return err
}

// scaled rounds a percentage as Kubernetes does: up for a DaemonSet, and down for a StatefulSet, but not below 1.
func (s *set) scaled(limit *intstr.IntOrString) (int, error) {
	if limit == nil {
		return 1, nil
	}
	if n, err := intstr.GetScaledValueFromIntOrPercent(limit, 1, true); err != nil || n < 1 {
		return 0, fmt.Errorf("maxUnavailable is %s; it must be a positive number or percentage", limit)
	}
	n, err := intstr.GetScaledValueFromIntOrPercent(limit, s.wanted, s.stateful == nil)
	return max(n, 1), err
}
