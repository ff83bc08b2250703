package main

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/examples/internal/manifest"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

type planner struct {
	flags
	cluster inplace.Cluster
}

// A change is what the two files say of one workload.
type change struct {
	// from is nil without --from.
	from, to *inplace.Target
	// workload is the new one, and storage the verdict on its claim templates.
	workload *manifest.Workload
	storage  storage.Result
	// subdomain is set if a pod lacks the one that its StatefulSet now gives.
	subdomain *inplace.Change
}

// change takes the zero Workload for an old one that is not known.
func (p planner) change(from, to *manifest.Workload) (c change, err error) {
	c.workload = to
	if from.Template != nil {
		if c.from, err = newTarget(from, to, inplace.TargetOptions{}); err != nil {
			return c, cli.BadInput("%s: %w", nameOf(p.from), err)
		}
	}
	if c.to, err = newTarget(to, from, p.options); err == nil {
		err = p.checkUpdate(from, to)
	}
	if err != nil {
		return c, cli.BadInput("%s: %w", nameOf(p.to), err)
	}
	// A pod or a bare template does not say which claim templates go with it.
	if kinds := []string{"", "Pod", "PodTemplate"}; slices.Contains(kinds, from.Kind) || slices.Contains(kinds, to.Kind) {
		if from.IsSaved() && owns(to, &from.Pod) {
			c.checkPod(&from.Pod)
		}
		return c, nil
	}
	if c.storage, err = storage.Compare(from.ClaimTemplates, to.ClaimTemplates, storage.Cluster{Version: p.cluster.Version}); err != nil {
		return c, cli.BadInput("spec.volumeClaimTemplates: %w", err)
	}
	return c, nil
}

// checkUpdate fails if the workload itself could not take the change, whatever its pods could.
func (p planner) checkUpdate(from, to *manifest.Workload) error {
	if err := checkSelector(from, to); err != nil {
		return err
	}
	return checkImmutable(from, to, p.cluster.Version.Minor())
}

func newTarget(workload, other *manifest.Workload, options inplace.TargetOptions) (*inplace.Target, error) {
	template, err := workload.TemplateAgainst(other)
	if err != nil {
		return nil, err
	}
	return inplace.NewTargetFromJSON(template, options)
}

// workloadsOf returns the pod's own workload in each file. Without --from, old is the zero Workload.
func (p planner) workloadsOf(pod *corev1.Pod, from, to bundle) (old, next *manifest.Workload, err error) {
	if next, err = to.workloadOf(pod, p.to); err != nil || from == nil {
		return &manifest.Workload{}, next, err
	}
	old, err = from.workloadOf(pod, p.from)
	return old, next, err
}

// checkPod lets a StatefulSet's pod itself say whether it has the set's volumes and subdomain.
func (c *change) checkPod(pod *corev1.Pod) {
	set := c.workload.StatefulSet
	if set == nil {
		return
	}
	if live, err := storage.CheckStatefulSet(pod, set, storage.Cluster{}); err == nil {
		c.storage = live
	}
	if name := set.Spec.ServiceName; name != "" && name != pod.Spec.Subdomain && owns(c.workload, pod) {
		c.subdomain = &inplace.Change{
			Path: "spec.serviceName", Effect: inplace.EffectRecreate, Reason: inplace.ReasonImmutableField,
			Message: fmt.Sprintf("the pod's subdomain is %q, and cannot change to %q", pod.Spec.Subdomain, name),
		}
	}
}

func (p planner) compare(from, to *manifest.Workload) (report, error) {
	c, err := p.change(from, to)
	if err != nil {
		return report{}, err
	}
	plan, err := inplace.Compare(c.from, c.to, p.cluster)
	if err != nil {
		return report{}, cli.BadInput("%w", err)
	}
	return c.report(plan), nil
}

func (c change) report(plan inplace.Plan) report {
	r := report{Plan: plan}
	if c.subdomain != nil {
		r.needNewPod(*c.subdomain)
	}
	for _, m := range c.storage.Mismatches {
		if m.Action != storage.RecreatePod {
			r.Claims = append(r.Claims, m)
			continue
		}
		r.needNewPod(inplace.Change{
			Path: "spec.volumeClaimTemplates[" + m.Template + "]", Effect: inplace.EffectRecreate,
			Reason: inplace.Reason(m.Reason), Message: m.Message,
		})
	}
	return r
}
