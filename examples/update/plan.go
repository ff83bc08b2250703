package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/examples/internal/manifest"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

// A change is what the two files say.
type change struct {
	from, to *inplace.Target
	// storage is the verdict on the claim templates, and set the new StatefulSet if it is one.
	storage storage.Result
	set     *appsv1.StatefulSet
}

func readChange(f flags, cluster storage.Cluster, warnings io.Writer) (c change, err error) {
	from, err := read(f.from, warnings)
	if err != nil {
		return c, err
	}
	to, err := read(f.to, warnings)
	if err != nil {
		return c, err
	}
	if c.from, err = newTarget(from, to, inplace.TargetOptions{}); err != nil {
		return c, cli.BadInput("%s: %w", f.from, err)
	}
	if c.to, err = newTarget(to, from, f.options); err != nil {
		return c, cli.BadInput("%s: %w", f.to, err)
	}
	// A pod or a bare template does not say which claim templates go with it.
	if bare := []string{"", "Pod", "PodTemplate"}; slices.Contains(bare, from.Kind) || slices.Contains(bare, to.Kind) {
		return c, nil
	}
	c.set = to.StatefulSet
	if c.storage, err = storage.Compare(from.ClaimTemplates, to.ClaimTemplates, cluster); err != nil {
		return c, cli.BadInput("spec.volumeClaimTemplates: %w", err)
	}
	return c, nil
}

func read(path string, warnings io.Writer) (*manifest.Workload, error) {
	workload, err := manifest.ReadFile(path)
	if err != nil {
		return nil, cli.BadInput("%w", err)
	}
	for _, field := range workload.Unknown {
		_, _ = fmt.Fprintf(warnings, "update: warning: %s: the field %s is misspelt, or newer than this program\n", path, field)
	}
	return workload, nil
}

func newTarget(workload, other *manifest.Workload, options inplace.TargetOptions) (*inplace.Target, error) {
	template, err := workload.TemplateAgainst(other)
	if err != nil {
		return nil, err
	}
	return inplace.NewTargetFromJSON(template, options)
}

// forPod drops a storage verdict to recreate if the pod has the new volumes already.
func (c change) forPod(pod *corev1.Pod) change {
	if c.storage.Action == storage.RecreatePod && c.set != nil {
		if live, err := storage.CheckStatefulSet(pod, c.set, storage.Cluster{}); err == nil {
			c.storage = live
		}
	}
	return c
}

// A report is a plan, with what the claim templates add to it.
type report struct {
	inplace.Plan
	// Claims has the differences that concern the claims rather than the pod.
	Claims []storage.Mismatch `json:"claims,omitempty"`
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

func (r report) print(w io.Writer, format string) error {
	if format == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	text := r.String()
	if len(r.Claims) > 0 {
		text += "\nClaims, which this program leaves alone:"
	}
	for _, m := range r.Claims {
		text += fmt.Sprintf("\n  %s: %s (%s, %s)", m.Template, m.Message, m.Action, m.Reason)
	}
	_, err := fmt.Fprintln(w, text)
	return err
}
