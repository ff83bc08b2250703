package plan

import (
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// Some values cannot be written along with the stamp, so for a while the stamp does not say which
// template they come from. The progress record lists those as unconfirmed.

// changed reports whether the field needs a look, given whether the stamp differs from the target
// there. It takes a function so that no path is built for a pod that has no update under way.
func (p *planner) changed(differs bool, path func() string) bool {
	if len(p.record.Unconfirmed()) == 0 {
		return differs
	}
	return (differs || p.unconfirmed(path())) && !p.reverted(path())
}

func (p *planner) unconfirmed(path string) bool {
	_, listed := p.record.Unconfirmed()[path]
	return listed
}

// reverted reports whether both the template and the pod are as they were before the field
// became unconfirmed. A value that the pod had from admission or an autoscaler then stays.
func (p *planner) reverted(path string) bool {
	before := p.record.Unconfirmed()[path]
	return before != "" && before == p.pairAt(path, &p.target.Values)
}

// BeforeChange returns what the record is to hold for an unconfirmed field.
func (w *Work) BeforeChange(path string) string {
	if before, listed := w.record.Unconfirmed()[path]; listed {
		return before
	}
	if w.Baseline.FromPod {
		// Nothing says that the pod's value came from a template.
		return w.pairAt(path, &record.Values{})
	}
	return w.pairAt(path, &w.Baseline.Values)
}

// pairAt returns one digest of the pod's value at path and a template's.
func (w *Work) pairAt(path string, template *record.Values) string {
	if key, ok := podview.Labels.KeyAt(path); ok {
		return digest.Strings(quoted(w.pod.Labels, key), quoted(template.Labels, key))
	}
	if key, ok := podview.Annotations.KeyAt(path); ok {
		return digest.Strings(quoted(w.pod.Annotations, key), quoted(template.Annotations, key))
	}
	switch path {
	case podview.TolerationsPath:
		return digest.Strings(spellTolerations(record.TolerationSet(w.pod.Spec.Tolerations)), spellTolerations(template.Tolerations))
	case podview.DeadlinePath:
		return digest.Strings(seconds(ptr.Deref(w.pod.Spec.ActiveDeadlineSeconds, 0)), seconds(template.ActiveDeadlineSeconds))
	}
	c, found := podview.FindSized(w.pod, podview.ContainerAt(path))
	for s := range podview.Slots {
		if found && c.SlotPath(s) == path {
			return digest.Strings(c.Amounts()[s], template.AmountsOf(c.Name)[s])
		}
	}
	return ""
}

// spellTolerations is stored, as a digest, so it shares no wording with a plan's messages.
func spellTolerations(set []record.Toleration) string {
	var parts []string
	for _, t := range set {
		parts = append(parts, t.Key, string(t.Operator), t.Value, string(t.Effect), seconds(ptr.Deref(t.Seconds, -1)))
	}
	return strings.Join(parts, " ")
}
