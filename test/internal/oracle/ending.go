//go:build linux

package oracle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const (
	// patience is how long a pod may show no progress, beyond the kubelet's own back-off. It covers
	// a shutdown, a pause and a restart of the kubelet, and the longest wait for a pod with no gate:
	// two grace periods, the settle period and a minute.
	patience = 110 * time.Second
	// limit ends a wait in which the pod goes round in circles.
	limit = 6 * time.Minute
)

// Await runs the pod until done says yes. If that takes too long, the pod is [Stuck].
func (p *Pod) Await(what string, done func() bool) bool {
	began := time.Now()
	for p.progressed = began; !p.faulted; {
		if p.Run(time.Second, done) {
			return true
		}
		if time.Since(p.progressed) > patience+p.BackOff || time.Since(began) > limit {
			p.fault(Stuck, "waited %.0f s for %s; the last answer was %s, and the last error %v", time.Since(began).Seconds(), what, p.Status, p.Err)
		}
	}
	return false
}

// backOffOf is the longest wait that the kubelet puts before a start. It leaves out a container
// that the runtime cannot start, for which waiting is no use.
func backOffOf(pod *corev1.Pod) (longest time.Duration) {
	for _, status := range pod.Status.ContainerStatuses {
		last := status.LastTerminationState.Terminated
		if status.State.Waiting == nil || last != nil && last.Reason == "StartError" {
			continue
		}
		var text string
		if _, err := fmt.Sscanf(status.State.Waiting.Message, "back-off %s", &text); err == nil {
			d, _ := time.ParseDuration(text)
			longest = max(longest, d)
		}
	}
	return longest
}

// Ended reports whether the controller has given its last word on the target: Done, a stall whose
// reason is true, or a verdict that the pod must go.
func (p *Pod) Ended() bool {
	if p.Status.Phase == inplace.Stalled {
		return slices.Contains(p.obstacles(), p.Status.Reason) || p.Status.Reason == inplace.ReasonLimitInDoubt && p.diedAroundARaise()
	}
	return p.Status.Phase != "" && p.Status.Phase != inplace.Waiting
}

// Finish runs the pod until it has [Pod.Ended], and judges and counts that ending. It returns the
// phase, or "" after a fault.
func (p *Pod) Finish() inplace.Phase {
	if !p.Await("an ending", func() bool { return p.Ended() || p.lacksUsage() }) {
		return ""
	}
	if !p.Ended() {
		p.world.count("endings: serving, while the kubelet lacks the usage to lower a memory limit")
		return inplace.Waiting
	}
	if phase := p.Status.Phase; phase != inplace.Done && phase != inplace.Stalled && !p.needsNewPod() {
		p.fault(FalseVerdict, "nothing accounts for %s", p.Status)
		return ""
	}
	p.world.count("endings: " + inplace.Status{Phase: p.Status.Phase, Reason: p.Status.Reason}.String())
	return p.Status.Phase
}

// lacksUsage reports a wait that is the kubelet's alone. It lowers a memory limit only once it has
// measured the container, which after its own restart can take minutes.
func (p *Pod) lacksUsage() bool {
	resize := condition.Get(p.Latest, "PodResizeInProgress")
	return resize != nil && strings.Contains(resize.Message, "memory usage") && strings.Contains(resize.Message, "missing") &&
		p.Status.Reason == inplace.ReasonResizing && time.Since(p.progressed) > 30*time.Second && p.allServe()
}

func (p *Pod) allServe() bool {
	for i := range p.Spec.Containers {
		if id, _ := p.Serving(i); id == "" {
			return false
		}
	}
	return true
}

// Serve waits, after Done, for every container to run and for the pod to be Ready.
func (p *Pod) Serve() bool {
	return p.Await("the pod to serve", func() bool { return p.Status.Phase == inplace.Done && rig.IsReady(p.Latest) && p.allServe() })
}

// Broken reports whether no pod could run the target.
func (p *Pod) Broken() bool { return len(p.obstacles()) > 0 }

// obstacles returns the true reasons for a stall.
func (p *Pod) obstacles() (reasons []inplace.Reason) {
	for _, c := range p.Spec.Containers {
		switch contents := p.world.Registry.Contents(c.Image); {
		case len(contents) == 0:
			reasons = append(reasons, inplace.ReasonImagePullFailed)
		case slices.Contains(contents, "crash") || c.Memory <= int64(p.Needs):
			reasons = append(reasons, inplace.ReasonContainerCrashed)
		}
	}
	return reasons
}

// needsNewPod reports whether the verdict NeedsRecreate is true. It is where a limit is raised
// on a container that cannot run at its old size and the kubelet would lose that, and where 1.33 cannot lower a memory limit.
func (p *Pod) needsNewPod() bool {
	if p.Status.Phase != inplace.NeedsRecreate {
		return false
	}
	for i, want := range p.Spec.Containers {
		crashes := slices.Contains(p.world.Registry.Contents(want.Image), "crash")
		for _, spec := range p.specs {
			old := spec.Containers[i]
			raised, lowered := want.CPU > old.CPU || want.Memory > old.Memory, want.Memory < old.Memory
			if p.Status.Reason == inplace.ReasonMemoryLimitLowered {
				if lowered && !p.CanLowerMemory() {
					return true
				}
			} else if !p.world.KeepsRaises() && raised && (crashes || old.Memory <= int64(p.Needs)) || p.diedAroundARaise() && p.cgroupIsLow() {
				return true
			}
		}
	}
	return false
}

// diedAroundARaise reports whether, since the last Done, a limit was raised and a container could go
// down without the kubelet meaning it to. On a kubelet that keeps raises, only a lost sandbox counts.
func (p *Pod) diedAroundARaise() bool {
	raised, died := false, p.injured.After(p.lastDone.Add(-30*time.Second)) || p.world.restartedSince(p.lastDone)
	for i, want := range p.Spec.Containers {
		for _, spec := range p.specs {
			old := spec.Containers[i]
			raised = raised || want.CPU > old.CPU || want.Memory > old.Memory
			died = died || slices.Contains(p.world.Registry.Contents(old.Image), "crash") || old.Memory <= int64(p.Needs)
		}
	}
	if p.world.KeepsRaises() {
		died = p.lostSandbox.After(p.lastDone.Add(-30 * time.Second))
	}
	return raised && died
}

func (p *Pod) cgroupIsLow() bool {
	spare := p.truth().Limits
	for _, c := range p.Spec.Containers {
		spare.CPU, spare.Memory = spare.CPU-c.CPU, spare.Memory-c.Memory
	}
	return spare.CPU < 0 || spare.Memory < 0
}

// CanLowerMemory reports whether the server lets this pod's memory limits go down.
func (p *Pod) CanLowerMemory() bool {
	return p.world.Minor != 33 || slices.Contains(p.RestartsFor, corev1.ResourceMemory)
}
