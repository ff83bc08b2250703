package plan

import (
	"math"
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// First is the priority of a change that goes in the first batch, whatever the caller's order.
const First = math.MaxInt

// A Reader is a container that reads, when it starts, values that can change in place.
type Reader struct {
	podview.Container
	reads []read
}

// ReadsChangedMetadata reports whether r reads a label or an annotation that is to change.
func (r Reader) ReadsChangedMetadata() bool {
	return slices.ContainsFunc(r.reads, func(one read) bool { return one.changes() && one.resized == nil })
}

// MountsChangedMetadata reports whether it does so through a file that it mounts by subPath.
func (r Reader) MountsChangedMetadata() bool {
	return slices.ContainsFunc(r.reads, func(one read) bool { return one.mounted && one.changes() && one.resized == nil })
}

// ReadsSizeOf reports whether r reads a changing value of one of the resized containers. It goes by
// their names, as a resize may be only a part of a container's work.
func (r Reader) ReadsSizeOf(resizes []*ContainerWork) bool {
	return slices.ContainsFunc(r.reads, func(one read) bool {
		return one.changes() && one.resized != nil && slices.ContainsFunc(resizes, func(c *ContainerWork) bool { return c.Name == one.resized.Name })
	})
}

// PresentValues returns a digest of what r would read if it started now.
func (r Reader) PresentValues() string { return r.digest(func(one read) string { return one.live }) }

func (r Reader) digest(value func(read) string) string {
	values := make([]string, len(r.reads))
	for i, one := range r.reads {
		values[i] = value(one)
	}
	return digest.Strings(values...)
}

// wantedValues returns the digest that noted has if r started with the target's values. The first
// release noted env vars only, and amounts before rounding, so that digest counts too.
func (r Reader) wantedValues(noted *record.Env) string {
	var first []string
	for _, one := range r.reads {
		if !one.mounted {
			first = append(first, one.unrounded)
		}
	}
	mountChanges := slices.ContainsFunc(r.reads, func(one read) bool { return one.mounted && one.changes() })
	if !mountChanges && noted.Values == digest.Strings(first...) {
		return noted.Values
	}
	return r.digest(func(one read) string { return one.want })
}

// compareEnv finds the containers that would be left with an old value.
func (p *planner) compareEnv() {
	changing := len(p.Labels)+len(p.Annotations) > 0 || p.settingsKey != "" || p.record.Open() || slices.ContainsFunc(p.Containers, (*ContainerWork).Resizes)
	if !changing || !p.scheduled() {
		return
	}
	for c := range podview.Containers(&p.pod.Spec) {
		all := p.readerOf(c)
		reader, ignored := all.followed()
		if freshness := p.judgeEnv(reader); freshness != record.Fresh {
			example := reader.reads[max(0, slices.IndexFunc(reader.reads, read.changes))]
			p.planStaleEnv(c, example, reader.choice(), freshness)
			mounts := slices.ContainsFunc(reader.reads, func(one read) bool { return one.mounted })
			p.StaleMounts = p.StaleMounts || mounts && reader.choice() != target.StaleEnvIgnore
		}
		if ignored != nil {
			p.planStaleEnv(c, *ignored, target.StaleEnvIgnore, record.Stale)
		}
		for _, one := range all.reads {
			p.WakesAgent = p.WakesAgent || one.changes() && one.choice == target.StaleEnvAgent
			if one.changes() && one.resized != nil && one.resized.Name != c.Name {
				// The value has to be in place before its reader restarts, in whichever batch.
				one.resized.Priority = First
			}
		}
	}
}

func (p *planner) judgeEnv(reader Reader) record.Freshness {
	look := record.EnvLook{
		Name: reader.Name, Changing: slices.ContainsFunc(reader.reads, read.changes),
		Moot: reader.choice() == target.StaleEnvIgnore,
	}
	if look.Changing && !look.Moot {
		p.Readers = append(p.Readers, reader)
	}
	if noted := p.record.Container(reader.Name).Env; noted != nil {
		look.ContainerID = podview.StatusOf(p.pod, reader.Name).ContainerID
		look.Present, look.Wanted = reader.PresentValues(), reader.wantedValues(noted)
		look.Resizing = slices.ContainsFunc(reader.reads, func(one read) bool { return one.resizing })
		p.EnvLooks = append(p.EnvLooks, look)
	}
	return p.record.JudgeEnv(look)
}

func (p *planner) planStaleEnv(c podview.Container, example read, mode api.StaleEnv, freshness record.Freshness) {
	path, code, message := c.Path(example.field), reason.StaleEnv, "reads "+example.source
	if example.settings {
		code = reason.SettingsChanged
	}
	if example.settings && example.changes() {
		message += " anew, as " + p.settingsKey + " asks"
	}
	work := p.Container(c.Name)
	if mode == target.StaleEnvAgent && work != nil {
		// An agent restarts a container as soon as its values change, so do the rest then too.
		work.Priority = First
	}
	mayRestart := func() bool {
		return mode == target.StaleEnvAgent || mode == target.StaleEnvRestart && p.canRestartByDigest(c)
	}
	switch {
	case work != nil && work.Restarts():
		if !example.changes() {
			p.add(path, outcome.EffectRestart, code, message+", which has changed")
		}
	case mode == target.StaleEnvIgnore:
		p.add(path, outcome.EffectNextRun, reason.StaleEnv, message+", and keeps the old value until the container restarts")
	case freshness == record.InDoubt && !mayRestart():
		// Doubt may cost a restart that the caller allows, but never the pod.
		p.EnvDoubt = api.Status{
			Phase: outcome.Stalled, Reason: reason.StaleEnv, Since: p.record.Since(),
			Message: "container " + c.Name + " " + message + ", and may have started before that changed",
		}
	case c.RunsOnce():
		p.add(path, outcome.EffectRecreate, reason.StaleEnv, message+", and an init container does not run again")
	case mode == target.StaleEnvAgent:
		p.addRestart(c, path, reason.StaleEnv, message+"; the restart is left to an agent", false)
		work = p.workFor(c)
		work.ByAgent, work.Priority, p.WakesAgent = true, First, true
	case mode == target.StaleEnvRestart:
		p.planRestartByDigest(c, path, code, message)
	default:
		p.add(path, outcome.EffectRecreate, reason.StaleEnv, message+", and would keep the old value")
	}
}
