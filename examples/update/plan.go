package main

import (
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
		err = checkSelector(from, to)
	}
	if err != nil {
		return c, cli.BadInput("%s: %w", nameOf(p.to), err)
	}
	// A pod or a bare template does not say which claim templates go with it.
	if kinds := []string{"", "Pod", "PodTemplate"}; slices.Contains(kinds, from.Kind) || slices.Contains(kinds, to.Kind) {
		if from.IsSaved() && owns(to, &from.Pod) {
			c.checkVolumes(&from.Pod)
		}
		return c, nil
	}
	if c.storage, err = storage.Compare(from.ClaimTemplates, to.ClaimTemplates, storage.Cluster{Version: p.cluster.Version}); err != nil {
		return c, cli.BadInput("spec.volumeClaimTemplates: %w", err)
	}
	return c, nil
}

func newTarget(workload, other *manifest.Workload, options inplace.TargetOptions) (*inplace.Target, error) {
	template, err := workload.TemplateAgainst(other)
	if err != nil {
		return nil, err
	}
	return inplace.NewTargetFromJSON(template, options)
}

// changeFor returns the change to the pod's own workload.
func (p planner) changeFor(pod *corev1.Pod, from, to bundle) (c change, err error) {
	next, err := to.workloadOf(pod, p.to)
	if err != nil {
		return c, err
	}
	old := &manifest.Workload{}
	if from != nil {
		if old, err = from.workloadOf(pod, p.from); err != nil {
			return c, err
		}
	}
	if c, err = p.change(old, next); err == nil && (from == nil || c.storage.Action == storage.RecreatePod) {
		c.checkVolumes(pod)
	}
	return c, err
}

// checkVolumes lets a StatefulSet's pod itself say whether it has the volumes of the new claim templates.
func (c *change) checkVolumes(pod *corev1.Pod) {
	if set := c.workload.StatefulSet; set != nil {
		if live, err := storage.CheckStatefulSet(pod, set, storage.Cluster{}); err == nil {
			c.storage = live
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
	for _, m := range c.storage.Mismatches {
		if m.Action != storage.RecreatePod {
			r.Claims = append(r.Claims, m)
			continue
		}
		r.Verdict, r.Restarts, r.Notes = inplace.Recreate, []string{}, nil
		r.Changes = append(r.Changes, inplace.Change{
			Path: "spec.volumeClaimTemplates[" + m.Template + "]", Effect: inplace.EffectRecreate,
			Reason: inplace.Reason(m.Reason), Message: m.Message,
		})
	}
	return r
}
