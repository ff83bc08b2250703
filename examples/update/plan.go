package main

import (
	"encoding/json"
	"fmt"
	"io"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/examples/internal/manifest"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

// A change is what the two files say.
type change struct {
	from, to *inplace.Target
	// set is the new StatefulSet, and storage the verdict on its claim templates, if both are one.
	set     *appsv1.StatefulSet
	storage storage.Result
}

func readChange(f flags) (c change, err error) {
	var old *appsv1.StatefulSet
	if c.from, old, err = readTarget(f.from, inplace.TargetOptions{}); err != nil {
		return c, err
	}
	if c.to, c.set, err = readTarget(f.to, f.options); err != nil || old == nil || c.set == nil {
		return c, err
	}
	if c.storage, err = storage.Compare(old.Spec.VolumeClaimTemplates, c.set.Spec.VolumeClaimTemplates); err != nil {
		return c, badInput("spec.volumeClaimTemplates: %w", err)
	}
	return c, nil
}

func readTarget(path string, options inplace.TargetOptions) (*inplace.Target, *appsv1.StatefulSet, error) {
	workload, err := manifest.ReadFile(path)
	if err != nil {
		return nil, nil, badInput("%w", err)
	}
	target, err := inplace.NewTargetFromJSON(workload.Template, options)
	if err != nil {
		return nil, nil, badInput("%s: %w", path, err)
	}
	return target, workload.StatefulSet, nil
}

// forPod drops a storage verdict to recreate if the pod has the new volumes already.
func (c change) forPod(pod *corev1.Pod) change {
	if c.storage.Action == storage.RecreatePod {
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
		r.Verdict, r.Restarts = inplace.Recreate, []string{}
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
