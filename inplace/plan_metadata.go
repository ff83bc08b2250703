package inplace

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/record"
)

const (
	labelPrefix      = "metadata.labels["
	annotationPrefix = "metadata.annotations["
)

func labelPath(key string) string      { return labelPrefix + key + "]" }
func annotationPath(key string) string { return annotationPrefix + key + "]" }

func (p *planner) compareMetadata() {
	t := p.target
	for _, key := range p.changedKeys(labelPrefix, p.applied.Labels, t.values.Labels) {
		if _, overridden := t.options.Labels[key]; !overridden {
			p.planLabel(key, t.template.Labels)
		}
	}
	for _, key := range p.changedKeys(annotationPrefix, p.applied.Annotations, t.values.Annotations) {
		p.planAnnotation(key)
	}
	templateChanged := p.templateChanged
	for key := range t.options.Labels {
		if !sameEntry(p.pod.Labels, t.options.Labels, key) {
			p.planLabel(key, t.options.Labels)
		}
	}
	p.templateChanged = templateChanged
}

// changedKeys returns the keys on which the two differ, and those that are unconfirmed.
func (p *planner) changedKeys(pathPrefix string, applied, target map[string]string) (keys []string) {
	for key := range target {
		if !sameEntry(applied, target, key) {
			keys = append(keys, key)
		}
	}
	for key := range applied {
		if _, kept := target[key]; !kept {
			keys = append(keys, key)
		}
	}
	for path := range p.progress.Unconfirmed {
		if key, ok := keyIn(path, pathPrefix); ok && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		// A forged stamp must not turn us against our own annotations.
		return strings.HasPrefix(key, record.Prefix) || p.reverted(pathPrefix+key+"]")
	})
}

func (p *planner) planLabel(key string, want map[string]string) {
	message := arrow(quoted(p.pod.Labels, key), quoted(want, key))
	if p.planKey(labelPath(key), message, slices.Contains(p.target.options.RecreateKeys, key), sameEntry(p.pod.Labels, want, key)) {
		p.labels = withEntry(p.labels, want, key)
	}
}

func (p *planner) planAnnotation(key string) {
	want := p.target.template.Annotations
	// The values stay out of the message, which ends up in events and logs.
	message := "changed"
	if _, ok := want[key]; !ok {
		message = "removed"
	} else if _, ok := p.pod.Annotations[key]; !ok {
		message = "added"
	}
	recreate := slices.Contains(p.target.options.RecreateKeys, key) || key == "kubectl.kubernetes.io/restartedAt" ||
		key == corev1.MirrorPodAnnotationKey || strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/")
	if p.planKey(annotationPath(key), message, recreate, sameEntry(p.pod.Annotations, want, key)) {
		p.annotations = withEntry(p.annotations, want, key)
	}
}

// planKey reports whether the key is to be written.
func (p *planner) planKey(path, message string, recreate, alreadySet bool) bool {
	switch {
	case recreate:
		p.add(path, EffectRecreate, ReasonRecreateKey, message+"; a change to this key asks for a new pod")
	case alreadySet:
		p.addAlreadySet(path)
	default:
		p.add(path, EffectLive, ReasonMetadataChanged, message)
		return true
	}
	return false
}

func (p *planner) addAlreadySet(path string) {
	p.add(path, EffectLive, ReasonAlreadySet, "the pod's spec has this already")
}

func sameEntry(a, b map[string]string, key string) bool {
	x, inA := a[key]
	y, inB := b[key]
	return x == y && inA == inB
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
