package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/examples/internal/manifest"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

// A workload can have these verdicts too.
const (
	added   inplace.Verdict = "Added"
	removed inplace.Verdict = "Removed"
	refused inplace.Verdict = "Refused"
)

// A report is a plan, with what the claim templates add to it.
type report struct {
	inplace.Plan
	// Claims has the differences that concern the claims rather than the pod.
	Claims []storage.Mismatch `json:"claims,omitempty"`
	// Error says why it is refused.
	Error string `json:"error,omitempty"`
}

func (r *report) needNewPod(cause inplace.Change) {
	r.Verdict, r.Restarts, r.Notes, r.Changes = inplace.Recreate, []string{}, nil, append(r.Changes, cause)
}

func refusal(cause error) report {
	r := bare(refused)
	r.Error = cause.Error()
	return r
}

func bare(verdict inplace.Verdict) report {
	return report{Plan: inplace.Plan{Verdict: verdict, Restarts: []string{}, Changes: []inplace.Change{}}}
}

func (r report) String() string { return r.Plan.String() + r.claims() + indented(r.Error) }

func indented(line string) string {
	if line == "" {
		return ""
	}
	return "\n  " + line
}

func (r report) claims() (text string) {
	if len(r.Claims) > 0 {
		text = "\nClaims, which this program leaves alone:"
	}
	for _, m := range r.Claims {
		text += fmt.Sprintf("\n  %s: %s (%s, %s)", m.Template, m.Message, m.Action, m.Reason)
	}
	return text
}

// An entry is the report on one workload of a bundle.
type entry struct {
	manifest.ID
	report
	// Kubernetes says what applying the change would do.
	Kubernetes string `json:"kubernetes,omitempty"`
}

func (e entry) String() string {
	return fmt.Sprintf("%s: %s%s%s", e.ID, e.Plan, strings.ReplaceAll(e.claims(), "\n", "\n  "), indented(cmp.Or(e.Error, e.Kubernetes)))
}

type bundleReport struct {
	Workloads []entry `json:"workloads"`
}

func (b bundleReport) with(verdict inplace.Verdict) []entry {
	return slices.DeleteFunc(slices.Clone(b.Workloads), func(e entry) bool { return e.Verdict != verdict })
}

func (b bundleReport) String() string {
	var lines, counts []string
	for _, e := range b.Workloads {
		lines = append(lines, e.String())
	}
	for _, verdict := range []inplace.Verdict{inplace.UpToDate, inplace.InPlace, inplace.Recreate, added, removed, refused} {
		if n := len(b.with(verdict)); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	return strings.Join(lines, "\n") + "\n\n" + strings.Join(counts, ", ")
}

// print writes the text, or with -o json the entries. JSON has the same shape for one workload as for many.
func (f flags) print(w io.Writer, text fmt.Stringer, entries ...entry) error {
	if f.output == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(bundleReport{entries})
	}
	_, err := fmt.Fprintln(w, text)
	return err
}

// refuse prints the verdict on a single workload, and returns its cause.
func (f flags) refuse(w io.Writer, workload *manifest.Workload, cause error) error {
	r := refusal(cause)
	return errors.Join(cause, f.print(w, r, entry{ID: workload.ID, report: r}))
}

// printPair keeps stdout to the plan alone, because scripts read it.
func (p planner) printPair(from, to *manifest.Workload, stdout, stderr io.Writer) error {
	r, err := p.compare(from, to)
	if err != nil {
		return p.refuse(stdout, to, err)
	}
	e := entry{ID: to.ID, report: r}
	if from.Kind == to.Kind && to.Kind != "" && to.Kind != "Pod" && !isUpdate(from, to) {
		warn(stderr, "the plan compares two workloads, %s and %s; applying one does not update the other", from, to)
	} else if e.Kubernetes = kubernetesDoes(from, to, r); e.Kubernetes != "" {
		_, _ = fmt.Fprintln(stderr, "update: note:", e.Kubernetes)
	}
	if err := p.print(stdout, r, e); err != nil {
		return err
	}
	return p.needsNewPod(r.Verdict == inplace.Recreate)
}

func (p planner) printBundle(from, to bundle, stdout io.Writer) error {
	var b bundleReport
	for _, pair := range match(from, to) {
		b.Workloads = append(b.Workloads, p.entry(pair.from, pair.to))
	}
	if err := p.print(stdout, b, b.Workloads...); err != nil {
		return err
	}
	if bad := b.with(refused); len(bad) > 0 {
		return cli.BadInput("%d refused; the first is %s: %s", len(bad), bad[0].ID, bad[0].Error)
	}
	return p.needsNewPod(len(b.with(inplace.Recreate)) > 0)
}

func (p planner) entry(from, to *manifest.Workload) entry {
	switch {
	case from == nil:
		return addition(to)
	case to == nil:
		return entry{ID: from.ID, report: bare(removed)}
	case bytes.Equal(from.Template, to.Template) && equality.Semantic.DeepEqual(from.Selector, to.Selector) &&
		equality.Semantic.DeepEqual(from.ClaimTemplates, to.ClaimTemplates) && checkImmutable(from, to, p.cluster.Version.Minor()) == nil:
		// Some controllers complete a template that the library would refuse as it stands.
		return entry{ID: to.ID, report: bare(inplace.UpToDate)}
	}
	r, err := p.compare(from, to)
	if err != nil {
		return entry{ID: to.ID, report: refusal(err)}
	}
	return entry{ID: to.ID, report: r, Kubernetes: kubernetesDoes(from, to, r)}
}

// addition looks out for a slip in the kind or name, which makes a changed workload look like a new one.
func addition(w *manifest.Workload) entry {
	e := entry{ID: w.ID, report: bare(added)}
	switch {
	case w.Group == "" && w.Kind != "" && !manifest.IsBuiltIn(w.Kind):
		e.Verdict, e.Error = refused, fmt.Sprintf("Kubernetes has no kind %q, and apiVersion names no other group", w.Kind)
	case w.Name != "" && w.Name[0] != '#' && len(validation.IsDNS1123Subdomain(w.Name)) > 0:
		e.Kubernetes = fmt.Sprintf("Kubernetes would refuse the name %q.", w.Name)
	}
	return e
}

// kubernetesDoes says what the workload's own controller makes of the change, where that is known.
// None of them updates a pod in place.
func kubernetesDoes(from, to *manifest.Workload, r report) string {
	if from.Kind != to.Kind || to.Group != "" && to.Kind != "LeaderWorkerSet" {
		return ""
	}
	var does string
	switch to.Kind {
	case "Deployment", "StatefulSet", "DaemonSet":
		if does = "Kubernetes would replace the pods"; to.OnDelete {
			does = "Kubernetes would leave each pod as it is until it is deleted (OnDelete)"
		}
	case "LeaderWorkerSet":
		does = "Kubernetes would replace the pods, leaders and workers alike"
	case "ReplicaSet", "ReplicationController", "CronJob":
		does = "Kubernetes would use the new template only for new pods"
	case "Job":
		switch {
		case to.Job.CreatedEachTime:
			does = "Kubernetes would use the new template only for a new Job"
		case from.Job.Suspend:
			does = "Kubernetes would use the new template when the Job is resumed"
		default:
			does = "Kubernetes would refuse the change"
		}
	}
	switch {
	case does == "":
		return ""
	case r.Verdict == inplace.InPlace && to.Kind != "Job":
		return does + ". InPlace is what a controller that updates in place could do."
	case r.Verdict != inplace.UpToDate:
		return does + "."
	case !equality.Semantic.DeepEqual(from.Pod.Spec, to.Pod.Spec):
		return does + ", unless the templates differ only in spelling out defaults."
	}
	return ""
}
