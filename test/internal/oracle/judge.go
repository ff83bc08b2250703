//go:build linux

package oracle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/node"
)

// judge is what the oracle remembers of a pod.
type judge struct {
	lives map[string]*life
	// newest has the last process that each container started.
	newest map[string]*life
	// aimed says that there has been an update, and done that the present target was called Done.
	aimed, done bool
	// held has the process of each container that Done was said of.
	held map[string]string
	// specs has the last target that was Done, and those since.
	specs []Spec
	// allowed is how many more times each container may be stopped for them.
	allowed map[string]int
	// shownFrom is where a timeline begins: at the Done before the last.
	shownFrom, lastDone time.Time
	// injured is when the test last killed something of the pod, and lostSandbox when that was its sandbox.
	injured, lostSandbox time.Time
}

func newJudge(spec Spec) judge {
	return judge{lives: map[string]*life{}, newest: map[string]*life{}, specs: []Spec{spec}, allowed: map[string]int{}}
}

func (p *Pod) fault(kind Fault, format string, args ...any) {
	if p.faulted {
		return
	}
	p.faulted = true
	p.world.count(string(kind))
	p.log.update("truth", p.truth().String())
	p.t.Errorf("%s: %s\ntraits: %+v\ntarget: %s\n%s", kind, fmt.Sprintf(format, args...), p.Traits, p.Spec, merged(p.shownFrom, &p.log, &p.world.kubelet))
}

// expect allows for the stops that a new target needs. An image and an env value share one.
// A resize that restarts has its own, because the server takes it in a separate write.
func (p *Pod) expect(next Spec) {
	for i, c := range next.Containers {
		old := p.Spec.Containers[i]
		if old.Image != c.Image || i == 0 && p.Spec.Label != next.Label {
			p.allowed[nameOf(i)]++
		}
		if p.restartsBetween(old.Limits, c.Limits) {
			p.allowed[nameOf(i)]++
		}
		// One restart for both could lose the CPU limit. The plan has a note on that.
		if c.CPU > old.CPU && c.Memory < old.Memory && slices.Contains(p.RestartsFor, corev1.ResourceCPU) && slices.Contains(p.RestartsFor, corev1.ResourceMemory) {
			p.allowed[nameOf(i)]++
		}
	}
	p.aimed, p.done, p.held, p.specs = true, false, nil, append(p.specs, next)
}

func (p *Pod) judgeStop(n notice, l *life) {
	if l.doomed {
		return
	}
	p.world.count("stops judged")
	switch {
	case p.done:
		p.fault(FalseDone, "process %.6s was told to stop after Done (the pod was Ready: %t)", n.id, n.ready)
	case n.ready:
		p.fault(StopWhileReady, "process %.6s was told to stop while the pod was Ready", n.id)
	case p.allowed[l.container] == 0:
		p.fault(NeedlessRestart, "no change of target accounts for the stop of process %.6s", n.id)
	}
	p.allowed[l.container]--
}

// judgeReady looks at a pod that has turned Ready. A process that was told to stop before the
// server is asked, and still runs afterwards, was shutting down at the time of the answer.
func (p *Pod) judgeReady() {
	if p.catchUp(); !p.Gated {
		return
	}
	for _, process := range p.truth().Processes {
		same := func(other node.Process) bool { return other.ID == process.ID }
		if l := p.life(process.ID); l.told && !l.doomed && p.world.isReady(p.Latest.Name) && slices.ContainsFunc(p.truth().Processes, same) {
			p.fault(ReadyWhileStopping, "the pod turned Ready while process %.6s was shutting down", process.ID)
		}
	}
	// The server is asked first this time, since a process that has started stays so.
	if p.ProbeSeconds == 0 || !p.world.isReady(p.Latest.Name) {
		return
	}
	for _, process := range p.truth().Processes {
		if p.isStarting(process) {
			p.fault(ReadyWhileStarting, "the pod turned Ready before process %.6s had started", process.ID)
		}
	}
}

// isStarting leaves out a process that follows a crash or a lost sandbox, for which no update answers.
// A kubelet that restarts calls any pod's starting container started, which is counted apart.
func (p *Pod) isStarting(process node.Process) bool {
	l := p.life(process.ID)
	starting := p.ProbeSeconds > 0 && l.planned && !l.doomed && !process.Started
	if starting && p.world.restartedSince(l.began) {
		p.world.count("processes that a restarted kubelet called started too soon")
		l.planned = false
		return false
	}
	return starting
}

// judgeDone judges the first Done of a target, which was said of the given version of the pod.
func (p *Pod) judgeDone(pod *corev1.Pod) {
	if p.catchUp(); !p.aimed || p.done || p.faulted {
		return
	}
	p.world.count(Judged)
	truth := p.truthAtDone(pod)
	p.log.update("truth", truth.String())
	p.done, p.held = true, map[string]string{}
	if p.Gated && !condition.IsTrue(pod, inplace.DefaultGate) {
		p.fault(FalseDone, "the gate is closed")
	}
	for i := range p.Spec.Containers {
		if process, ok := truth.container(i); ok {
			p.held[nameOf(i)] = process.ID
		} else if why := p.whyNotDown(i, pod); why != "" {
			p.fault(FalseDone, "nothing runs in container %s, and %s", nameOf(i), why)
		}
	}
	p.compare(truth)
	p.specs, p.shownFrom, p.lastDone = []Spec{p.Spec}, p.lastDone, time.Now()
	clear(p.allowed)
	clear(p.writes.restarted)
}

// truthAtDone returns what runs, and has heard from all of it. The node is read at once, and again only
// for a container that the runtime had started but not yet handed over to its image's shell.
func (p *Pod) truthAtDone(pod *corev1.Pod) truth {
	truth := p.truth()
	for _, status := range pod.Status.ContainerStatuses {
		if process, runs := truth.find(status.Name); runs {
			p.awaitStart(process.ID)
		} else if status.State.Running != nil {
			p.awaitStart(idOf(status))
			if late, runs := p.truth().find(status.Name); runs && late.ID == idOf(status) {
				truth.Processes = append(truth.Processes, late)
			}
		}
	}
	return truth
}

// DoneAfter returns how long a container's process had run when the present target was first called Done.
func (p *Pod) DoneAfter(container int) time.Duration {
	return p.lastDone.Sub(p.life(p.held[nameOf(container)]).began)
}

// whyNotDown says why a container may not be down at Done. It may if the update did not restart
// it and it died of other causes, or if it had the target and status does not show its death yet.
func (p *Pod) whyNotDown(i int, pod *corev1.Pod) string {
	name := nameOf(i)
	if !p.writes.restarted[name] {
		if last := p.newest[name]; last == nil || !last.doomed {
			return "the test did not bring it down"
		}
		return ""
	}
	for _, status := range pod.Status.ContainerStatuses {
		if l := p.life(idOf(status)); status.Name == name && status.State.Running != nil && l.doomed {
			if why := p.mismatch(i, l.start); why != "" {
				return "the process that status shows " + why
			}
			return ""
		}
	}
	return "the update restarted it"
}

// recheck holds the node to the last Done, for as long as the target stays.
func (p *Pod) recheck() {
	if p.catchUp(); p.done && !p.faulted {
		p.compare(p.truth())
	}
}

func (p *Pod) compare(truth truth) {
	var sum node.Limits
	for i, want := range p.Spec.Containers {
		sum.CPU, sum.Memory = sum.CPU+want.CPU, sum.Memory+want.Memory
		name := nameOf(i)
		process, runs := truth.container(i)
		if held := p.held[name]; held != "" && held != process.ID && !p.life(held).doomed {
			p.fault(FalseDone, "process %.6s did not stay", held)
		}
		if !runs {
			continue
		}
		if why := p.mismatch(i, start{name, process.Content, process.Env["LABEL"]}); why != "" {
			p.fault(FalseDone, "process %.6s %s", process.ID, why)
		}
		if l := p.life(process.ID); l.told && !l.doomed {
			p.fault(FalseDone, "process %.6s is shutting down", process.ID)
		}
		if p.isStarting(process) {
			p.fault(FalseDone, "process %.6s has not started", process.ID)
		}
		if process.Limits != want.Limits {
			p.fault(FalseDone, "process %.6s has the limits %+v, not %+v", process.ID, process.Limits, want.Limits)
		}
	}
	if truth.Limits.CPU < sum.CPU || truth.Limits.Memory < sum.Memory {
		p.fault(FalseDone, "the pod's cgroup has the limits %+v, below its containers' %+v", truth.Limits, sum)
	}
}

// mismatch says how a process differs from the target. A tag that has moved is met by any
// content that it has had: the target does not say when to pull.
func (p *Pod) mismatch(i int, s start) string {
	if want := p.world.Registry.Contents(p.Spec.Containers[i].Image); !slices.Contains(want, s.content) {
		return fmt.Sprintf("runs %s, and the target's image has %v", s.content, want)
	}
	if i == 0 && s.label != p.Spec.Label {
		return fmt.Sprintf("has the env value %q, not %q", s.label, p.Spec.Label)
	}
	return ""
}
