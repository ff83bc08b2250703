package inplace

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// An envRead is an env var that reads something which can change in place.
type envRead struct {
	variable, source string
	// resized is the container whose resources it reads, if those are to change.
	resized *containerChange
	// live is what a container started now would read, and want what it should.
	live, want string
	// unsettled says that a resize is under way, so that it might read an earlier value instead.
	unsettled bool
}

// compareEnv finds the containers that would be left with an old value.
func (p *planner) compareEnv() {
	changing := len(p.labels)+len(p.annotations) > 0 || p.progress.Open()
	for _, c := range p.containers {
		changing = changing || c.resizes()
	}
	if !changing || !p.scheduled() {
		return
	}
	for c := range containers(&p.pod.Spec) {
		reads := p.envReads(c)
		if read, judged := p.judgeEnv(c, reads); judged != envFresh {
			p.planStaleEnv(c, read, judged)
		}
		for _, read := range reads {
			if read.resized != nil && read.resized.Name != c.Name {
				// The value has to be in place before its reader restarts, in whichever batch.
				read.resized.priority = math.MaxInt
			}
		}
	}
}

// freshness says whether a container runs with the values that the target gives it.
type freshness int

const (
	envFresh freshness = iota
	// envInDoubt is for one that started about when a value changed.
	envInDoubt
	envStale
)

// judgeEnv goes by what c started with, so that undoing a change does not count as another one.
// It returns an example of what c reads.
func (p *planner) judgeEnv(c container, reads []envRead) (example envRead, judged freshness) {
	changing := slices.IndexFunc(reads, func(r envRead) bool { return r.live != r.want })
	changes := changing >= 0
	if changes {
		example, judged = reads[changing], envStale
	} else if len(reads) > 0 {
		example = reads[0]
	}
	mode, entry := p.target.options.StaleEnv, p.progress.Containers[c.Name]
	if changes && mode != StaleEnvIgnore {
		p.readers = append(p.readers, c)
	}
	if entry == nil || entry.Env == nil {
		return example, judged
	}
	status := statusOf(p.pod, c.Name)
	asStarted := entry.Env.ContainerID == status.ContainerID && entry.Env.Values == envDigest(reads, func(r envRead) string { return r.want })
	if asStarted && entry.Restart != nil && entry.Restart.Agent {
		// No agent will restart a container whose values are back to what it started with.
		entry.Restart, entry.Env.Restarted = nil, false
	} else if asStarted && entry.Resize != nil && p.progress.Drain == nil {
		// Nor will a parked resize that is being undone.
		entry.Env.Restarted = false
	}
	switch {
	case len(reads) == 0, mode == StaleEnvIgnore:
		entry.Env = nil
		return example, judged
	case entry.Env.Restarted:
		return example, judged
	case asStarted:
		judged = envFresh
	case changes, entry.Env.Describes(status.ContainerID):
		judged = envStale
	default:
		judged = envInDoubt
	}
	if judged == envFresh && !changes && !slices.ContainsFunc(reads, func(r envRead) bool { return r.unsettled }) {
		entry.Env = nil
	}
	return example, judged
}

func (p *planner) planStaleEnv(c container, read envRead, judged freshness) {
	path, message := c.path(".env["+read.variable+"]"), "reads "+read.source
	mode, change := p.target.options.StaleEnv, p.findChange(c.Name)
	if mode == StaleEnvAgent && change != nil {
		// An agent restarts a container as soon as its values change, so do the rest then too.
		change.priority = math.MaxInt
	}
	switch {
	case change != nil && change.restarts():
		if read.live == read.want {
			p.add(path, EffectRestart, ReasonStaleEnv, message+", which has changed")
		}
	case mode == StaleEnvIgnore:
		p.add(path, EffectNextRun, ReasonStaleEnv, message+", and keeps the old value until the container restarts")
	case judged == envInDoubt && mode != StaleEnvAgent && (mode != StaleEnvRestart || !p.canRespell(c)):
		// Doubt may cost a restart that the caller allows, but never the pod.
		p.envDoubt = Status{
			Phase: Stalled, Reason: ReasonStaleEnv, Since: ptr.Deref(p.progress.Since, time.Time{}),
			Message: "container " + c.Name + " " + message + ", and may have started before that changed",
		}
	case c.runsOnce():
		p.add(path, EffectRecreate, ReasonStaleEnv, message+", and an init container does not run again")
	case mode == StaleEnvAgent:
		p.addRestart(c, path, ReasonStaleEnv, message+"; the restart is left to an agent", false)
		change = p.changeOf(c)
		change.agent, change.priority = true, math.MaxInt
	case mode == StaleEnvRestart:
		p.planRespell(c, path, ReasonStaleEnv, message)
	default:
		p.add(path, EffectRecreate, ReasonStaleEnv, message+", and would keep the old value")
	}
}

func (p *planner) envReads(c container) (reads []envRead) {
	for i := range c.Env {
		read, from := envRead{variable: c.Env[i].Name}, c.Env[i].ValueFrom
		switch {
		case from == nil:
		case from.FieldRef != nil:
			p.readMetadata(&read, from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			p.readResource(&read, c, from.ResourceFieldRef)
		}
		if read.source != "" {
			reads = append(reads, read)
		}
	}
	return reads
}

func (p *planner) readMetadata(read *envRead, fieldPath string) {
	live, patch := p.pod.Labels, p.labels
	key, ok := strings.CutPrefix(fieldPath, "metadata.labels['")
	if !ok {
		live, patch = p.pod.Annotations, p.annotations
		key, ok = strings.CutPrefix(fieldPath, "metadata.annotations['")
	}
	if key = strings.TrimSuffix(key, "']"); !ok || strings.HasPrefix(key, record.Prefix) {
		return
	}
	read.source, read.live, read.want = fieldPath, live[key], live[key]
	if value, changes := patch[key]; changes {
		read.want = ptr.Deref(value, "")
	}
}

func (p *planner) readResource(read *envRead, reader container, ref *corev1.ResourceFieldSelector) {
	source := findContainer(&p.pod.Spec, cmp.Or(ref.ContainerName, reader.Name))
	for s := range slots {
		if source.Container == nil || ref.Resource != s.String() {
			continue
		}
		read.source, read.live = source.slotPath(s), amountsOf(source.Resources)[s]
		read.want, read.unsettled = read.live, p.progress.Peek(source.Name).Resize != nil
		if change := p.findChange(source.Name); change != nil && change.from[s] != change.to[s] {
			read.want, read.resized = change.to[s], change
		}
	}
}

func envDigest(reads []envRead, value func(envRead) string) string {
	values := make([]string, len(reads))
	for i, read := range reads {
		values[i] = value(read)
	}
	return digest.Strings(values...)
}

// noteEnv records what each container started with, ahead of a write that changes what it reads.
func (p *planner) noteEnv(written func(envRead) bool) {
	for _, c := range p.readers {
		reads, changes := p.envReads(c), false
		for _, read := range reads {
			changes = changes || read.live != read.want && written(read)
		}
		entry, id := p.progress.Container(c.Name), statusOf(p.pod, c.Name).ContainerID
		if !changes || entry.Env != nil && !entry.Env.Restarted && entry.Env.ContainerID == id {
			continue
		}
		noted := &record.Env{ContainerID: id}
		switch {
		case entry.Env != nil && entry.Env.ContainerID == id:
			// Its restart is under way, and any doubt that this brings is about the next container.
			noted.Values = entry.Env.Values
		case entry.Env == nil && entry.Restart == nil:
			noted.Values = envDigest(reads, func(r envRead) string { return r.live })
		}
		entry.Env = noted
	}
}

// readsMetadata reports whether any container reads a label or annotation that is to change.
func (p *planner) readsMetadata() bool {
	for _, c := range p.readers {
		for _, read := range p.envReads(c) {
			if read.live != read.want && read.resized == nil {
				return true
			}
		}
	}
	return false
}
