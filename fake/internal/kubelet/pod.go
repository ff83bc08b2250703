package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// podState is all that the node knows of one pod.
type podState struct {
	seen              *livePod          // the version being worked on
	containers        []*containerState // init containers first
	queued            *livePod          // observed during a sync, and taken up when that ends
	bound             bool
	unfit             *shortage // why the pod cannot be bound
	admitted          bool
	reserved          usage
	allocatedRequests corev1.ResourceList
	podLevel          podLevel
	startTime         time.Time
	address           string
	cgroup            corev1.ResourceList // the pod's own limits; zero is none
	memoryVolumes     map[string]int64    // sizes by name
	sandboxDead       bool
	sync              *podSync // under way
	synced            *livePod // the version of the latest sync
	outdated          bool     // the kubelet has restarted, and does nothing until it has read the pod
	resize            resizeState
	ending            *ending
	removed           bool // the final delete has been sent

	published      *podStatus
	writtenVersion string
	overwritten    bool // someone else has changed the published status
	gone           bool // a write found the pod deleted or replaced

	wake    *time.Time // when there is next something to do without news from the API
	replies replyCache // belongs to the step under way
}

// ending is a decision to stop the pod for good. With no phase, exit codes decide it.
type ending struct {
	phase           corev1.PodPhase
	reason, message string
}

func newPodState(pod *livePod) *podState {
	p := &podState{cgroup: corev1.ResourceList{}}
	for c := range kube.AllContainers(&pod.Spec) {
		init := len(p.containers) < len(pod.Spec.InitContainers)
		p.containers = append(p.containers, &containerState{sidecar: init && kube.IsSidecar(c), init: init, cause: CauseCreation, attempts: noAttempts()})
	}
	p.see(pod)
	if kube.IsTerminal(pod.Status.Phase) {
		p.end(pod.Status.Phase, pod.Status.Reason, pod.Status.Message)
	}
	return p
}

func (p *podState) see(pod *livePod) {
	p.seen, p.bound = pod, p.bound || pod.Spec.NodeName != ""
	i := 0
	for spec := range kube.AllContainers(&pod.Spec) {
		p.containers[i].spec = spec
		i++
	}
}

func (p *podState) end(phase corev1.PodPhase, reason, message string) {
	p.ending, p.sync = &ending{phase, reason, message}, nil
}

func (p *podState) wakeAt(t time.Time) {
	if p.wake == nil || t.Before(*p.wake) {
		p.wake = &t
	}
}

// isDue reports whether t has come, and otherwise asks for a step then.
func (k *Kubelet) isDue(p *podState, t time.Time) bool {
	if k.now().Before(t) {
		p.wakeAt(t)
		return false
	}
	return true
}

func (p *podState) anyRunning() bool {
	return slices.ContainsFunc(p.containers, (*containerState).isRunning)
}

func (k *Kubelet) act(ctx context.Context, p *podState) (bool, error) {
	if p == nil || p.outdated {
		return false, nil
	}
	p.wake = nil
	switch {
	case !p.bound:
		return k.schedule(ctx, p)
	case p.seen.Spec.NodeName == "":
		return false, nil
	case p.ending != nil:
		return k.windDown(ctx, p)
	}
	if why := k.reasonToEnd(p); why != nil {
		p.end(why.phase, why.reason, why.message)
		return true, nil
	}
	ranOnItsOwn := func(c *containerState) bool { return k.runProcess(p, c) }
	return k.admit(p) || slices.ContainsFunc(p.containers, ranOnItsOwn) || k.advanceSync(p), nil
}

// schedule checks room and scheduling gates only: no selectors, affinity or taints.
func (k *Kubelet) schedule(ctx context.Context, p *podState) (bool, error) {
	pod := p.seen
	held := len(pod.Spec.SchedulingGates) > 0 || pod.Spec.SchedulerName != corev1.DefaultSchedulerName
	if held || pod.DeletionTimestamp != nil || p.ending != nil || p.gone {
		return false, nil
	}
	want := pod.usage()
	if short := k.shortageOf(want, k.usedByOthers(p)); short != nil {
		first := p.unfit == nil
		p.unfit = short
		p.wakeAt(k.now())
		return first, nil
	}
	p.reserved, p.unfit = want, nil
	err := k.unlocked(func() error {
		return k.api.Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: k.opts.NodeName},
		}, metav1.CreateOptions{})
	})
	// If someone else bound or deleted the pod, the next Observe tells.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		p.reserved = usage{}
		return false, err
	}
	p.bound = true
	return true, nil
}

func (k *Kubelet) admit(p *podState) bool {
	if p.admitted {
		return false
	}
	p.startTime = k.now()
	want := p.seen.usage()
	if short := k.shortageOf(want, k.usedByOthers(p)); short != nil {
		p.end(corev1.PodFailed, "OutOf"+string(short.resource), "Pod was rejected: "+short.String())
		return true
	}
	k.serial++
	p.admitted, p.address = true, podAddress(k.serial)
	p.allocate(want)
	for _, c := range p.containers {
		c.admitted = c.allocated
	}
	p.setCgroup()
	k.mountMemoryVolumes(p)
	return true
}

// podAddress spells a number as an address in 10.0.0.0/8.
func podAddress(n int) string { return fmt.Sprintf("10.%d.%d.%d", n/256/256%256, n/256%256, n%256) }

// reasonToEnd returns nil for a pod that goes on. Only a deletion cuts a sync short.
func (k *Kubelet) reasonToEnd(p *podState) *ending {
	deadline := p.seen.Spec.ActiveDeadlineSeconds
	switch {
	case p.seen.DeletionTimestamp != nil:
		return &ending{}
	case !p.admitted, p.sync != nil:
		return nil
	case deadline != nil && k.isDue(p, p.startTime.Add(kube.Seconds(*deadline))):
		return &ending{corev1.PodFailed, "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"}
	case p.hasRunItsCourse(), p.sandboxDead && p.seen.Spec.RestartPolicy == corev1.RestartPolicyNever:
		return &ending{}
	}
	return nil
}

// hasRunItsCourse reports whether no container is left to run but sidecars.
func (p *podState) hasRunItsCourse() bool {
	for _, c := range p.containers {
		over := c.hasExited() && !c.wantsStart(p)
		switch {
		case c.sidecar:
		case c.init && over && c.run.exit.ExitCode != 0:
			return true
		case !c.init && !over:
			return false
		}
	}
	return true
}

// windDown stops the containers, sidecars last, and then finishes a graceful deletion.
func (k *Kubelet) windDown(ctx context.Context, p *podState) (bool, error) {
	for _, sidecars := range []bool{false, true} {
		waiting := false
		for _, c := range slices.Backward(p.containers) {
			if c.sidecar != sidecars || !c.isRunning() {
				continue
			}
			if stopFor(CauseTermination)(k, p, c) != blocked {
				return true, nil
			}
			waiting = true
		}
		if waiting {
			return false, nil
		}
	}
	if p.reserved != (usage{}) {
		p.reserved = usage{}
		return true, nil
	}
	pod := p.seen
	if pod.DeletionTimestamp == nil || p.removed {
		return false, nil
	}
	err := k.unlocked(func() error {
		return k.api.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	})
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return false, err
	}
	p.removed = true
	return true, nil
}

func (p *podState) phase() corev1.PodPhase {
	if p.ending != nil && p.ending.phase != "" {
		return p.ending.phase
	}
	started, succeeded := true, true
	for _, c := range p.containers {
		if !c.init {
			started = started && c.run != nil
			succeeded = succeeded && c.hasExited() && c.run.exit.ExitCode == 0
		}
	}
	over := p.ending != nil && !p.anyRunning()
	switch {
	case over && succeeded:
		return corev1.PodSucceeded
	case over:
		return corev1.PodFailed
	case started:
		return corev1.PodRunning
	}
	return corev1.PodPending
}
