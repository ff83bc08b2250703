package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

func (p *planner) compareMetadata() {
	t := p.target
	for _, key := range p.changedKeys(podview.Labels, p.Baseline.Labels, t.Values.Labels) {
		if !p.isCallersLabel(key) {
			p.planLabel(key, t.Template.Labels)
		}
	}
	for _, key := range p.changedKeys(podview.Annotations, p.Baseline.Annotations, t.Values.Annotations) {
		p.planAnnotation(key)
	}
	// The caller's own labels go along, and are no change of the template.
	templateChanged := p.templateChanged
	for key := range t.Options.Labels {
		if !podview.SameEntry(p.pod.Labels, t.Options.Labels, key) {
			p.planLabel(key, t.Options.Labels)
		}
	}
	p.templateChanged = templateChanged
}

// changedKeys returns the keys on which the two differ, and those that are unconfirmed.
func (p *planner) changedKeys(kind podview.Keys, applied, want map[string]string) (keys []string) {
	for key := range want {
		if !podview.SameEntry(applied, want, key) {
			keys = append(keys, key)
		}
	}
	for key := range applied {
		if _, kept := want[key]; !kept {
			keys = append(keys, key)
		}
	}
	for path := range p.record.Unconfirmed() {
		if key, ok := kind.KeyAt(path); ok && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		// A forged stamp must not turn us against our own annotations.
		return strings.HasPrefix(key, record.Prefix) || p.reverted(kind.Path(key))
	})
}

func (p *planner) isCallersLabel(key string) bool {
	_, listed := p.target.Options.Labels[key]
	return listed
}

func (p *planner) planLabel(key string, want map[string]string) {
	path, message := podview.Labels.Path(key), arrow(quoted(p.pod.Labels, key), quoted(want, key))
	options, alreadySet := &p.target.Options, podview.SameEntry(p.pod.Labels, want, key)
	class := p.unlessAdmitted(options.EffectOfLabel(key), key, p.pod.Labels)
	if p.isCallersLabel(key) && kuberules.ListedEffect(options.Keys, key) != outcome.EffectRecreate {
		class = outcome.EffectLive
	}
	switch use := selectorUseOf(&p.pod.Spec, key, want[key]); {
	case use == inNoSelector, class == outcome.EffectRecreate, alreadySet:
	case use == inRequiredSelector && !p.isCallersLabel(key):
		p.add(path, outcome.EffectRecreate, reason.AffinityLabel, message+"; required pod affinity or anti-affinity would keep the old value")
		return
	default:
		p.note(path, reason.SelectorKeepsValue, "a scheduling rule keeps the value that this label had when the pod was created")
	}
	if p.planKey(key, path, message, class, alreadySet) {
		p.Labels = withEntry(p.Labels, want, key)
	}
}

func (p *planner) planAnnotation(key string) {
	want := p.target.Template.Annotations
	// The values stay out of the message, which ends up in events and logs.
	message := "changed"
	if _, ok := want[key]; !ok {
		message = "removed"
	} else if _, ok := p.pod.Annotations[key]; !ok {
		message = "added"
	}
	class := p.unlessAdmitted(p.target.Options.EffectOfAnnotation(key), key, p.pod.Annotations)
	if kuberules.AnnotationNeedsNewPod(key) {
		class = outcome.EffectRecreate
	}
	if p.planKey(key, podview.Annotations.Path(key), message, class, podview.SameEntry(p.pod.Annotations, want, key)) {
		p.Annotations = withEntry(p.Annotations, want, key)
	}
}

// unlessAdmitted is for a pod that is compared with the template itself. Another value there may be an injector's,
// which each new pod would get again, so only a key that the caller has listed costs the pod.
func (p *planner) unlessAdmitted(class api.Effect, key string, live map[string]string) api.Effect {
	if _, has := live[key]; has && p.Baseline.FromPod && class == outcome.EffectRecreate {
		return cmp.Or(kuberules.ListedEffect(p.target.Options.Keys, key), outcome.EffectLive)
	}
	return class
}

// planKey reports whether the key is to be written.
func (p *planner) planKey(key, path, message string, class api.Effect, alreadySet bool) bool {
	if class == outcome.EffectRestart {
		// Whoever has set it already has restarted nothing. The least key keeps the plan's words steady.
		p.settingsKey, message = min(cmp.Or(p.settingsKey, key), key), message+"; a change to this key asks for a restart"
	}
	switch {
	case class == outcome.EffectRecreate:
		p.add(path, outcome.EffectRecreate, reason.RecreateKey, message+"; a change to this key asks for a new pod")
	case alreadySet:
		p.addAlreadySet(path)
	default:
		p.add(path, outcome.EffectLive, reason.MetadataChanged, message)
		return true
	}
	return false
}

func quoted(m map[string]string, key string) string {
	if value, ok := m[key]; ok {
		return strconv.Quote(value)
	}
	return ""
}

// withEntry adds to a patch what makes key as it is in want.
func withEntry(patch map[string]*string, want map[string]string, key string) map[string]*string {
	if patch == nil {
		patch = map[string]*string{}
	}
	patch[key] = nil
	if value, ok := want[key]; ok {
		patch[key] = &value
	}
	return patch
}
