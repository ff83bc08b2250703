package fake

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/kubelet"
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
	// Started is true once it has run for its image's StartTime.
	Started      bool
	RestartCount int32
	// Resources are the container's own requests and limits, as they are applied to it.
	Resources corev1.ResourceRequirements
	// LimitsInForce are the CPU and memory limits that bind the container: its own, or the pod's
	// where that is lower or it inherits one. Before 1.35.11 and 1.36.4, the pod's cgroup misses a
	// container's limit that is raised while the container is down, or in the same sync as a new image.
	LimitsInForce corev1.ResourceList
	// PodLimits are the CPU and memory limits of the pod's cgroup, which its containers share: those
	// of spec.resources, or else the containers' total.
	PodLimits corev1.ResourceList
	// Env has the values that the container started with: literal, fieldRef and resourceFieldRef.
	Env map[string]string
	// Files has, by path in the container, the downward API files that come from a fieldRef. They
	// follow the pod, except those mounted by subPath, which are as old as the container.
	Files map[string]string
	// MemoryVolumes has, by mount path, the size in bytes of each memory-backed emptyDir. No resize changes it.
	MemoryVolumes map[string]int64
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
	CauseCreation    Cause = kubelet.CauseCreation    // the first start
	CauseSpecChange  Cause = kubelet.CauseSpecChange  // the image changed
	CauseResize      Cause = kubelet.CauseResize      // a resize under the RestartContainer policy
	CauseCrash       Cause = kubelet.CauseCrash       // the container failed, could not start, or lost its sandbox
	CauseCompletion  Cause = kubelet.CauseCompletion  // an init container finished
	CauseTermination Cause = kubelet.CauseTermination // the pod was deleted, passed its deadline or ended
)

// Container returns the truth about a container, or false if it has never started.
func (k *Kubelet) Container(pod types.NamespacedName, name string) (Container, bool) {
	c, ok := k.node.Container(pod, name)
	return Container(c), ok
}

// TakeEvents returns the starts and stops since the last call, oldest first.
func (k *Kubelet) TakeEvents() []Event {
	var events []Event
	for _, e := range k.node.TakeEvents() {
		events = append(events, Event{
			Time: e.Time, Pod: e.Pod, PodUID: e.PodUID, Container: e.Container,
			Started: e.Started, Cause: Cause(e.Cause), Image: e.Image, PodReady: e.PodReady,
		})
	}
	return events
}
