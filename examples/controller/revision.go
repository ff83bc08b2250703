package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

// A rollout is what the controller remembers of a set. A restart loses nothing that the cluster
// cannot tell again.
type rollout struct {
	set *api.PodSet
	// revision is the last valid spec, or nil. invalid says what is wrong with the present one.
	*revision
	invalid error

	written        api.Status
	lastRecreation api.Recreation
}

// revise takes on a new generation of the spec.
func (ro *rollout) revise(set *api.PodSet) {
	if set.Generation == ro.set.Generation && (ro.revision != nil || ro.invalid != nil) {
		return
	}
	rev, err := newRevision(set)
	if ro.set, ro.invalid = set, err; err == nil {
		ro.revision = rev
	}
}

// A revision is one generation of a set's spec, checked and prepared once.
type revision struct {
	generation               int64
	replicas, maxUnavailable int
	policy                   inplace.Policy
	target                   *inplace.Target
	workload                 storage.Workload
	// template is for reading. New pods get their spec from rawTemplate, which loses no field.
	template    corev1.PodTemplateSpec
	rawTemplate []byte
}

func newRevision(set *api.PodSet) (rev *revision, err error) {
	spec := &set.Spec
	rev = &revision{generation: set.Generation, replicas: int(spec.Replicas), policy: spec.UpdatePolicy, rawTemplate: spec.Template.Raw}
	if rev.replicas < 0 {
		return nil, fmt.Errorf("replicas is %d; it cannot be negative", rev.replicas)
	}
	limit := cmp.Or(spec.MaxUnavailable, ptr.To(intstr.FromInt32(1)))
	if rev.maxUnavailable, err = intstr.GetScaledValueFromIntOrPercent(limit, max(rev.replicas, 1), true); err != nil || rev.maxUnavailable < 1 {
		return nil, fmt.Errorf("maxUnavailable is %s; it must be a positive number or percentage", limit)
	}
	staleEnv, known := map[string]inplace.StaleEnv{
		"recreate": inplace.StaleEnvRecreate, "restart": inplace.StaleEnvRestart, "ignore": inplace.StaleEnvIgnore,
	}[cmp.Or(spec.StaleEnv, "recreate")]
	if !known {
		return nil, fmt.Errorf("staleEnv %q is none of recreate, restart and ignore", spec.StaleEnv)
	}
	rev.target, err = inplace.NewTargetFromJSON(spec.Template.Raw, inplace.TargetOptions{
		Policy:      spec.UpdatePolicy,
		GracePeriod: time.Duration(spec.GracePeriodSeconds) * time.Second,
		PrePull:     spec.PrePull,
		StaleEnv:    staleEnv,
		Labels:      map[string]string{api.SetLabel: set.Name},
	})
	if err != nil {
		return nil, err
	}
	if err := utiljson.Unmarshal(spec.Template.Raw, &rev.template); err != nil {
		return nil, fmt.Errorf("invalid template: %w", err)
	}
	rev.workload = storage.Workload{Templates: spec.ClaimTemplates, Volumes: rev.template.Spec.Volumes}
	return rev, rev.checkClaimTemplates(set.Name + "-0")
}

// checkClaimTemplates finds what is wrong with the templates themselves, by a check of an empty pod.
func (rev *revision) checkClaimTemplates(pod string) error {
	for _, claim := range rev.workload.Templates {
		if slices.ContainsFunc(rev.workload.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }) {
			return fmt.Errorf("claim template %q has the name of one of the template's volumes", claim.Name)
		}
	}
	_, err := storage.Check(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod}}, rev.workload,
		storage.Cluster{Claims: &corev1.PersistentVolumeClaimList{}})
	return err
}
