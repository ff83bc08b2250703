package kubelet

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Container has the fields of fake.Container, which documents them.
type Container struct {
	PodUID            types.UID
	ID                string
	Image, Content    string
	Running, Stopping bool
	Started           bool
	RestartCount      int32
	Resources         corev1.ResourceRequirements
	LimitsInForce     corev1.ResourceList
	PodLimits         corev1.ResourceList
	Env               map[string]string
	Files             map[string]string
	MemoryVolumes     map[string]int64
}

// Event has the fields of fake.Event, which documents them.
type Event struct {
	Time      time.Time
	Pod       types.NamespacedName
	PodUID    types.UID
	Container string
	Started   bool
	Cause     string
	Image     string
	PodReady  bool
}

// The causes of an Event. See fake.Cause.
const (
	CauseCreation    = "Creation"
	CauseSpecChange  = "SpecChange"
	CauseResize      = "Resize"
	CauseCrash       = "Crash"
	CauseCompletion  = "Completion"
	CauseTermination = "Termination"
)

// Container returns the truth about a container, or false if it has never started.
func (k *Kubelet) Container(pod types.NamespacedName, name string) (Container, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	p, c := k.find(pod, name)
	if c == nil || c.run == nil {
		return Container{}, false
	}
	inForce, podLimits := p.limitsInForce(c), p.podLimitsInForce()
	if k.opts.NoCPUQuota {
		delete(inForce, corev1.ResourceCPU)
		delete(podLimits, corev1.ResourceCPU)
	}
	return Container{
		PodUID: p.seen.UID, ID: c.run.id, Image: c.run.imageName, Content: c.run.image.Content,
		Running: c.isRunning(), Stopping: c.isRunning() && c.run.stopping, RestartCount: c.restarts,
		Started:   c.isRunning() && !k.now().Before(c.run.startedAt.Add(c.run.image.StartTime)),
		Resources: *c.run.resources.DeepCopy(), LimitsInForce: inForce, PodLimits: podLimits,
		Env: maps.Clone(c.run.env), Files: p.downwardFiles(c), MemoryVolumes: p.memoryVolumesOf(c),
	}, true
}

// ImageVolumes returns, by mount path, the content that each image volume had when the container started.
func (k *Kubelet) ImageVolumes(pod types.NamespacedName, name string) map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, c := k.find(pod, name)
	if c == nil || c.run == nil {
		return nil
	}
	return maps.Clone(c.run.imageVolumes)
}

// TakeEvents returns the starts and stops since the last call, oldest first.
func (k *Kubelet) TakeEvents() []Event { return k.events.Take() }

func (k *Kubelet) find(pod types.NamespacedName, name string) (*podState, *containerState) {
	if p := k.pods[pod]; p != nil {
		for _, c := range p.containers {
			if c.spec.Name == name {
				return p, c
			}
		}
	}
	return nil, nil
}

func (k *Kubelet) record(p *podState, c *containerState, started bool) {
	// A start or a stop makes the kubelet ask the runtime about all of the pod's containers again.
	// CRI-O repeats what it worked out when it created each.
	for _, each := range p.containers {
		if each.run != nil && (k.opts.Runtime != RuntimeCRIO || (started && each == c)) {
			each.run.reported = k.images.report(each.run.image.Content)
		}
	}
	k.events.Add(Event{
		Time: k.now(), Pod: keyOf(p.seen), PodUID: p.seen.UID, Container: c.spec.Name,
		Started: started, Cause: c.cause, Image: c.run.imageName, PodReady: p.published.isReady(),
	})
}
