package inplace

import (
	"strings"

	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// Some values cannot be written along with the stamp, so for a while the stamp does not say which
// template they come from. The progress record lists those as unconfirmed.

// changed reports whether the field needs a look, given whether the stamp differs from the target
// there. It takes a function so that no path is built for a pod that has no update under way.
func (p *planner) changed(differs bool, path func() string) bool {
	if len(p.progress.Unconfirmed) == 0 {
		return differs
	}
	return (differs || p.unconfirmed(path())) && !p.reverted(path())
}

func (p *planner) unconfirmed(path string) bool {
	_, listed := p.progress.Unconfirmed[path]
	return listed
}

// reverted reports whether both the template and the pod are as they were before the field
// became unconfirmed. A value that the pod had from admission or an autoscaler then stays.
func (p *planner) reverted(path string) bool {
	before := p.progress.Unconfirmed[path]
	return before != "" && before == p.pairAt(path, &p.target.values)
}

// beforeChange returns what the record is to hold for an unconfirmed field.
func (p *planner) beforeChange(path string) string {
	if before, listed := p.progress.Unconfirmed[path]; listed {
		return before
	}
	if p.vouched() {
		// Nothing says that the pod's value came from a template.
		return p.pairAt(path, &record.Values{})
	}
	return p.pairAt(path, &p.applied.Values)
}

// pairAt returns one digest of the pod's value at path and a template's.
func (p *planner) pairAt(path string, template *record.Values) string {
	if key, ok := keyIn(path, labelPrefix); ok {
		return digest.Strings(quoted(p.pod.Labels, key), quoted(template.Labels, key))
	}
	if key, ok := keyIn(path, annotationPrefix); ok {
		return digest.Strings(quoted(p.pod.Annotations, key), quoted(template.Annotations, key))
	}
	switch path {
	case tolerationsPath:
		return digest.Strings(spellTolerations(tolerationSet(p.pod.Spec.Tolerations)), spellTolerations(template.Tolerations))
	case deadlinePath:
		return digest.Strings(seconds(ptr.Deref(p.pod.Spec.ActiveDeadlineSeconds, 0)), seconds(template.ActiveDeadlineSeconds))
	}
	_, name, _ := strings.Cut(path, "[")
	name, _, _ = strings.Cut(name, "]")
	c := findContainer(&p.pod.Spec, name)
	for s := range slots {
		if c.Container != nil && c.slotPath(s) == path {
			return digest.Strings(amountsOf(c.Resources)[s], amountsIn(template.Resources[name])[s])
		}
	}
	return ""
}

func keyIn(path, prefix string) (string, bool) {
	key, ok := strings.CutPrefix(path, prefix)
	return strings.TrimSuffix(key, "]"), ok
}

// spellTolerations is stored, as a digest, so it shares no wording with a plan's messages.
func spellTolerations(set []record.Toleration) string {
	var parts []string
	for _, t := range set {
		parts = append(parts, t.Key, string(t.Operator), t.Value, string(t.Effect), seconds(ptr.Deref(t.Seconds, -1)))
	}
	return strings.Join(parts, " ")
}
