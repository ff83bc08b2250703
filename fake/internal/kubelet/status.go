package kubelet

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// podStatus is the kubelet's part of a status, spelled as a strategic merge patch. It has its own
// types because corev1's differ between versions, and because only "" clears a string.
type podStatus struct {
	ObservedGeneration    int64                        `json:"observedGeneration,omitempty"`
	Phase                 corev1.PodPhase              `json:"phase"`
	Reason                string                       `json:"reason,omitempty"`
	Message               string                       `json:"message,omitempty"`
	Conditions            []podCondition               `json:"conditions,omitempty"`
	HostIP                string                       `json:"hostIP,omitempty"`
	PodIP                 string                       `json:"podIP,omitempty"`
	PodIPs                []podIP                      `json:"podIPs,omitempty"`
	StartTime             *metav1.Time                 `json:"startTime,omitempty"`
	InitContainerStatuses []corev1.ContainerStatus     `json:"initContainerStatuses,omitempty"`
	ContainerStatuses     []corev1.ContainerStatus     `json:"containerStatuses,omitempty"`
	Resize                string                       `json:"resize"`
	Resources             *corev1.ResourceRequirements `json:"resources,omitempty"`
	AllocatedResources    corev1.ResourceList          `json:"allocatedResources,omitempty"`
}

type podIP struct {
	IP        string `json:"ip"`
	Directive string `json:"$patch,omitempty"`
}

type podCondition struct {
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	Reason             string                  `json:"reason"`
	Message            string                  `json:"message"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
	ObservedGeneration int64                   `json:"observedGeneration,omitempty"`
	Directive          string                  `json:"$patch,omitempty"`
}

func (s *podStatus) condition(kind corev1.PodConditionType) *podCondition {
	if s == nil {
		return nil
	}
	if i := slices.IndexFunc(s.Conditions, func(c podCondition) bool { return c.Type == kind }); i >= 0 {
		return &s.Conditions[i]
	}
	return nil
}

func (s *podStatus) isReady() bool {
	ready := s.condition(corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// statusToPublish returns nil if the kubelet has nothing to say. During a sync that is the status
// from its start, which only readiness probes can amend.
func (k *Kubelet) statusToPublish(p *podState) *podStatus {
	if k.isDerailed(p) && p.published != nil {
		s := *p.published
		s.Resize = reasonInfeasible
		return &s
	}
	if p.sync == nil {
		return k.stamp(p, k.currentStatus(p))
	}
	s := *p.sync.status
	statuses, inits := slices.Concat(s.InitContainerStatuses, s.ContainerStatuses), len(s.InitContainerStatuses)
	for i, run := range p.sync.runs {
		if statuses[i].State.Running != nil && p.containers[i].spec.ReadinessProbe != nil {
			statuses[i].Ready = run.ready && run.exit == nil
		}
	}
	if s.ContainerStatuses = statuses[inits:]; inits > 0 {
		s.InitContainerStatuses = statuses[:inits]
	}
	s.Conditions = slices.Clone(s.Conditions)
	*s.condition(corev1.PodReady), *s.condition(corev1.ContainersReady) = readyConditions(p, &s)
	return k.stamp(p, &s)
}

// currentStatus describes the pod as last observed and its containers as they are now.
func (k *Kubelet) currentStatus(p *podState) *podStatus {
	s := &podStatus{Phase: p.phase()}
	switch {
	case p.unfit != nil:
		s.Conditions = []podCondition{falseCondition(corev1.PodScheduled, corev1.PodReasonUnschedulable,
			fmt.Sprintf("0/1 nodes are available: 1 Insufficient %s.", p.unfit.resource))}
		return s
	case p.startTime.IsZero():
		return nil
	}
	s.StartTime = ptr.To(kube.APITime(p.startTime))
	if p.ending != nil {
		s.Reason, s.Message = p.ending.reason, p.ending.message
	}
	if k.release.HasObservedGeneration() {
		s.ObservedGeneration = p.seen.Generation
	}
	if !p.admitted {
		return s
	}
	s.HostIP, s.PodIP, s.PodIPs = nodeAddress, p.address, []podIP{{IP: p.address}}
	for _, c := range p.containers {
		if c.init {
			s.InitContainerStatuses = append(s.InitContainerStatuses, k.containerStatus(p, c))
		} else {
			s.ContainerStatuses = append(s.ContainerStatuses, k.containerStatus(p, c))
		}
	}
	k.showPodLevel(p, s)
	s.Conditions = lifecycleConditions(p, s)
	if k.release.HasResizeStatusField() {
		s.Resize = p.resize.statusField()
	} else {
		s.Conditions = append(s.Conditions, k.resizeCondition("PodResizePending", p.resize.pending)...)
		s.Conditions = append(s.Conditions, k.resizeCondition("PodResizeInProgress", p.resize.inProgress)...)
	}
	return s
}

func (k *Kubelet) stamp(p *podState, s *podStatus) *podStatus {
	if s == nil {
		return nil
	}
	for i := range s.Conditions {
		c := &s.Conditions[i]
		kube.SetDefault(&c.ObservedGeneration, s.ObservedGeneration)
		c.LastTransitionTime = kube.APITime(k.now())
		if was := p.published.condition(c.Type); was != nil && was.Status == c.Status {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
	return s
}

func (k *Kubelet) resizeCondition(kind corev1.PodConditionType, notice *resizeNotice) []podCondition {
	if notice == nil {
		return nil
	}
	c := podCondition{Type: kind, Status: corev1.ConditionTrue, Reason: notice.reason, Message: notice.message}
	if k.release.HasObservedGeneration() {
		c.ObservedGeneration = notice.generation
	}
	return []podCondition{c}
}

func trueCondition(kind corev1.PodConditionType) podCondition {
	return podCondition{Type: kind, Status: corev1.ConditionTrue}
}

func falseCondition(kind corev1.PodConditionType, reason, message string) podCondition {
	return podCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func lifecycleConditions(p *podState, s *podStatus) []podCondition {
	sandbox, initialized := trueCondition(corev1.PodReadyToStartContainers), trueCondition(corev1.PodInitialized)
	if p.sandboxDead || kube.IsTerminal(s.Phase) {
		sandbox.Status = corev1.ConditionFalse
	}
	if !p.isInitialized() {
		var incomplete []string
		for _, c := range p.containers {
			if c.holdsUpInit() {
				incomplete = append(incomplete, c.spec.Name)
			}
		}
		initialized = falseCondition(corev1.PodInitialized, "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", incomplete))
	}
	ready, containers := readyConditions(p, s)
	return []podCondition{sandbox, initialized, ready, containers, trueCondition(corev1.PodScheduled)}
}

func readyConditions(p *podState, s *podStatus) (ready, containers podCondition) {
	var unready []string
	for i, status := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		if !status.Ready && !p.containers[i].isPlainInit() {
			unready = append(unready, status.Name)
		}
	}
	containers = trueCondition(corev1.ContainersReady)
	switch {
	case s.Phase == corev1.PodSucceeded:
		containers = falseCondition(corev1.ContainersReady, "PodCompleted", "")
	case s.Phase == corev1.PodFailed:
		containers = falseCondition(corev1.ContainersReady, "PodFailed", "")
	case len(unready) > 0:
		containers = falseCondition(corev1.ContainersReady, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready))
	}
	ready = containers
	ready.Type = corev1.PodReady
	if closed := closedGates(p.seen.Pod); ready.Status == corev1.ConditionTrue && len(closed) > 0 {
		ready = falseCondition(corev1.PodReady, "ReadinessGatesNotReady", strings.Join(closed, ", "))
	}
	return ready, containers
}

// closedGates returns a message for each readiness gate that is not open.
func closedGates(pod *corev1.Pod) []string {
	var messages []string
	for _, gate := range pod.Spec.ReadinessGates {
		if c := kube.FindCondition(pod.Status.Conditions, gate.ConditionType); c == nil {
			messages = append(messages, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if c.Status != corev1.ConditionTrue {
			messages = append(messages, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, c.Status))
		}
	}
	return messages
}

func (k *Kubelet) containerStatus(p *podState, c *containerState) corev1.ContainerStatus {
	s := corev1.ContainerStatus{Name: c.spec.Name, Image: c.spec.Image, RestartCount: c.restarts, Started: ptr.To(false)}
	resources := c.allocated
	if run := c.run; run != nil {
		s.ContainerID, s.Image, s.ImageID = run.id, run.reported.name, run.reported.id
		s.LastTerminationState.Terminated = c.previous
	}
	switch {
	case c.isRunning():
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: kube.APITime(c.run.startedAt)}
		s.Ready, s.Started = c.run.ready, ptr.To(c.run.startup != starting)
		if resources = *c.run.resources.DeepCopy(); k.opts.NoCPUQuota && !resources.Limits.Cpu().IsZero() {
			resources.Limits[corev1.ResourceCPU] = *c.run.firstLimits.Cpu()
		}
	case c.run != nil && (c.waiting == nil || kube.IsTerminal(p.phase())):
		s.State.Terminated, s.Ready = c.run.exit, c.isPlainInit() && c.hasCompleted()
	case c.waiting != nil:
		s.State.Waiting = c.waiting
		if c.run != nil {
			s.LastTerminationState.Terminated = c.run.exit
		}
	case len(p.seen.Spec.InitContainers) > 0:
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
	default:
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	}
	if k.release.Resize {
		if c.run != nil {
			s.Resources = withCPUFloors(resources)
		}
		if k.release.Minor != 32 {
			s.AllocatedResources = c.allocated.Requests.DeepCopy()
		}
	}
	return s
}
