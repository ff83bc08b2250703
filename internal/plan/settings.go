package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/target"
)

// Settings are the ConfigMaps and Secrets that a container reads when it starts. We never read them: a key
// such as a checksum says that they have changed. They count as one more value that each of the template's
// containers reads at its start, even one that mounts none, since it may ask the API or a neighbour. So the
// env rule says when a container has the new ones.

// settingsRead returns that read, from the change of the key until c is known to have started after it.
func (p *planner) settingsRead(c podview.Container) (one read, reads bool) {
	noted := p.record.Container(c.Name).Env
	if _, ours := p.target.Contents.Images[c.Name]; !ours || c.RunsOnce() || p.settingsKey == "" && (noted == nil || !noted.Settings) {
		return read{}, false
	}
	own, _ := podview.Find(&p.target.Template.Spec, c.Name)
	return read{source: "its configuration", settings: true, mounted: p.mountsSettings(own), choice: target.StaleEnvRestart, want: p.settingsKey}, true
}

// checkSettings finds the parts of the pod that may have read the settings, and that no restart renews. It goes
// by the template, as admission gives every container of the pod a volume with a ConfigMap in it.
func (p *planner) checkSettings() {
	if p.settingsKey == "" || !p.scheduled() {
		return
	}
	spec, options := &p.target.Template.Spec, &p.target.Options
	message := "may read the settings that " + p.settingsKey + " stands for, and "
	for c := range podview.Containers(spec) {
		switch {
		case !c.Init || !p.mountsSettings(c) && !hasSettingsInEnv(c):
		case c.RunsOnce() && options.Accept.InitNotRun:
			p.note(c.Path(""), reason.InitDoesNotRun, message+"does not run again")
		case c.RunsOnce():
			p.add(c.Path(""), outcome.EffectRecreate, reason.SettingsReadOnce, message+"only a new pod runs it again")
		case p.preparesFiles(c) && !p.restartsFirst(c):
			p.add(c.Path(""), outcome.EffectRecreate, reason.SettingsReadOnce, message+"only in a new pod do the others wait for its files")
		}
	}
	for _, volume := range spec.Volumes {
		if volume.CSI != nil && strings.HasPrefix(volume.CSI.Driver, "secrets-store.") {
			p.add(volumePath(volume.Name), outcome.EffectRecreate, reason.SettingsReadOnce, message+"is filled when the pod starts")
		}
	}
}

// preparesFiles reports whether a sidecar holds up the start of the pod, and can write files for the others meanwhile.
func (p *planner) preparesFiles(c podview.Container) bool {
	holdsUp := c.StartupProbe != nil || c.Lifecycle != nil && c.Lifecycle.PostStart != nil
	return holdsUp && slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return !m.ReadOnly && !p.settingsVolumes().Has(m.Name) })
}

// restartsFirst reports whether the caller has a sidecar restart, and turn ready, ahead of every regular container.
func (p *planner) restartsFirst(sidecar podview.Container) bool {
	priorities := p.target.Options.Priorities
	return !slices.ContainsFunc(p.target.Template.Spec.Containers, func(c corev1.Container) bool { return priorities[c.Name] >= priorities[sidecar.Name] })
}

func hasSettingsInEnv(c podview.Container) bool {
	return len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && (v.ValueFrom.ConfigMapKeyRef != nil || v.ValueFrom.SecretKeyRef != nil)
	})
}

func (p *planner) mountsSettings(c podview.Container) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return p.settingsVolumes().Has(m.Name) })
}

func (p *planner) settingsVolumes() sets.Set[string] {
	if p.readable.settings == nil {
		p.readable.settings = sets.New[string]()
		hasSettings := func(source corev1.VolumeProjection) bool { return source.ConfigMap != nil || source.Secret != nil }
		for _, v := range p.target.Template.Spec.Volumes {
			if v.ConfigMap != nil || v.Secret != nil || v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, hasSettings) {
				p.readable.settings.Insert(v.Name)
			}
		}
	}
	return p.readable.settings
}

// ReadsChangedSettings reports whether r has to start anew for a key that is to change.
func (r Reader) ReadsChangedSettings() bool {
	return slices.ContainsFunc(r.reads, func(one read) bool { return one.settings && one.changes() })
}
