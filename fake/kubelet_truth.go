package fake

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Container is the truth about the latest run of a container, whatever the pod's status says.
type Container struct {
	// PodUID tells whose container it is: the kubelet may not have seen a pod's replacement yet.
	PodUID types.UID
	// ID is the containerID that status shows, or will show.
	ID string
	// Image is the name in the spec that the container was started from, and Content what it held.
	Image, Content string
	// Running is false once the container has exited. Stopping is true from the signal until then.
	Running, Stopping bool
	RestartCount      int32
	// Resources are those in force.
	Resources corev1.ResourceRequirements
	// Env has the values that the container started with: literal, fieldRef and resourceFieldRef.
	Env map[string]string
}

// Event is the start or the stop of a container. A slow stop is recorded when it begins.
type Event struct {
	Time      time.Time
	Pod       types.NamespacedName
	PodUID    types.UID
	Container string
	// Started is true for a start and false for a stop.
	Started bool
	// Cause is why the container stopped. A restart has the cause of the stop before it.
	Cause Cause
	// Image is the name in the spec that the container was started from.
	Image string
	// PodReady is whether the Ready condition that the kubelet had last published was True.
	PodReady bool
}

// Cause is the reason for an Event.
type Cause string

// The causes of an Event.
const (
	CauseCreation    Cause = "Creation"    // the first start
	CauseSpecChange  Cause = "SpecChange"  // the image changed
	CauseResize      Cause = "Resize"      // a resize under the RestartContainer policy
	CauseCrash       Cause = "Crash"       // the container failed, or could not start
	CauseCompletion  Cause = "Completion"  // an init container finished
	CauseTermination Cause = "Termination" // the pod was deleted, passed its deadline or ended
)

// Container returns the truth about a container, or false if it has never started.
func (k *Kubelet) Container(pod types.NamespacedName, name string) (Container, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	p, c := k.find(pod, name)
	if c == nil || c.run == nil {
		return Container{}, false
	}
	return Container{
		PodUID: p.seen.UID, ID: c.run.id, Image: c.run.imageName, Content: c.run.image.Content,
		Running: c.isRunning(), Stopping: c.isRunning() && c.run.stopping, RestartCount: c.restarts,
		Resources: *c.run.resources.DeepCopy(), Env: maps.Clone(c.run.env),
	}, true
}

// TakeEvents returns the starts and stops since the last call, oldest first.
func (k *Kubelet) TakeEvents() []Event { return k.events.take() }

// Crash makes a running container exit with code 1. Status and any restart follow in later steps.
func (k *Kubelet) Crash(pod types.NamespacedName, name string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p, c := k.find(pod, name)
	if c == nil || !c.isRunning() {
		return fmt.Errorf("kubelet: pod %s has no running container %q", pod, name)
	}
	k.crash(p, c)
	p.wakeAt(k.now())
	return nil
}

// FailNextResize makes the next attempt to resize one of the pod's containers without a restart
// fail with the message. The kubelet reports the error and tries again after a backoff.
func (k *Kubelet) FailNextResize(pod types.NamespacedName, message string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.pods[pod]
	if p == nil {
		return fmt.Errorf("kubelet: pod %s has not been observed", pod)
	}
	p.resize.faults = append(p.resize.faults, message)
	return nil
}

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
	k.events.add(Event{
		Time: k.now(), Pod: keyOf(p.seen), PodUID: p.seen.UID, Container: c.spec.Name,
		Started: started, Cause: c.cause, Image: c.run.imageName, PodReady: p.published.isReady(),
	})
}
