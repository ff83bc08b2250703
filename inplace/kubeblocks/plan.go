package kubeblocks

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
)

// A Rollout is a workload's pods and its rules for updating them, as they stand in one pass.
type Rollout struct {
	Workload
	// Conditions are those in the workload's status. [Updater.Plan] sets InstanceUpdateRestricted
	// there while an update is forbidden, refused or stalled, and otherwise removes it.
	Conditions *[]metav1.Condition
	// UpgradePolicy holds where an image changes, and UpdatePolicy otherwise. Each is ReCreate,
	// PreferInPlace or StrictInPlace. Empty means PreferInPlace.
	UpdatePolicy, UpgradePolicy string

	// Pods are in the order in which they are to be updated.
	Pods []*corev1.Pod
	// Window is how many of them, from the first, are to be updated at all.
	Window int
	// UnavailableQuota is maxUnavailable, less the pods that are unavailable. Count those that are [TakenDown].
	UnavailableQuota int
	// MemberQuota is how many pods may be in an update at once, such as one for serial updates.
	MemberQuota int
	// CanUpdate reports whether a pod is fit to start an update. No pod after one that is not starts either.
	CanUpdate func(*corev1.Pod) bool

	// Switchover is called once before a serving pod restarts or is replaced. It may be nil.
	Switchover func(*corev1.Pod) error
	// Reconfigure is called before a pod gets the desired labels and annotations, or is replaced. It may be nil.
	Reconfigure func(*corev1.Pod) error
}

// A Pass is what [Updater.Plan] has decided. The zero value starts nothing.
type Pass struct {
	// Recreate has the pods that the caller is to delete. They have had their switchover.
	Recreate []*corev1.Pod

	rollout *Rollout
	writes  []decision
	warning *warning
	retry   time.Duration
}

// Plan decides which pods are updated now, and how. It changes no object on the server: it reads through c, and
// tries a new pod with a dry run before it asks for the old one to be deleted. With a nil c, it does neither.
//
// An unfinished update keeps its place in each quota, and one that is stalled halts the rollout. A pod that
// an update has left unready takes a new goal whatever the quotas, so that a rollback reaches it.
func (u *Updater) Plan(ctx context.Context, c client.Client, r Rollout) (Pass, error) {
	switch {
	case r.Object == nil || r.Goal == nil:
		return Pass{}, errNoWorkload
	case r.Conditions == nil || r.CanUpdate == nil || slices.Contains(r.Pods, nil):
		return Pass{}, errors.New("the rollout needs Conditions and CanUpdate, and no pod may be nil")
	}
	p := &planner{Updater: u, Rollout: &r, client: c, options: u.options(), spare: r.UnavailableQuota, members: r.MemberQuota}
	p.pass.rollout = &r
	for i, pod := range r.Pods {
		if err := p.attend(ctx, pod, i < r.Window); err != nil {
			return Pass{}, err
		}
	}
	if err := p.start(ctx); err != nil {
		return Pass{}, err
	}
	p.pass.warning = report(r.Object, r.Conditions, conditionsOf(p.troubles))
	return p.pass, nil
}

type planner struct {
	*Updater
	*Rollout
	client  client.Client
	options inplace.TargetOptions

	pass     Pass
	troubles []trouble
	// spare and members are what is left of the two quotas.
	spare, members int
	// halted says that no further update starts in this pass.
	halted bool
}

// attend sees to a pod that cannot wait for its turn: one whose update has begun, or that has never run.
func (p *planner) attend(ctx context.Context, pod *corev1.Pod, inWindow bool) error {
	begun, pending := hasBegun(pod), pod.Status.Phase == corev1.PodPending && !podview.HasEnded(pod)
	if !begun {
		p.note(pod, pullFailure(pod))
	}
	if !begun && (!pending || !inWindow || len(p.pass.Recreate) > 0) {
		return nil
	}
	v, err := p.judge(ctx, pod)
	switch {
	case err != nil:
		return err
	case pending && inWindow && v.changesPod():
		// It has served nobody, so neither the quotas nor the policies have a say.
		p.halted = true
		return p.recreate(ctx, pod, v.desired)
	case !begun:
		return nil
	}

	down := inplace.Unavailable(pod)
	mayDisrupt := down && (p.spare >= 0 || !isReady(pod)) || !down && p.spare > 0 && p.members > 0 && p.CanUpdate(pod)
	if inWindow || down {
		p.members--
	}
	if inWindow && !down {
		// The caller has counted the others.
		p.spare--
	}
	switch d := v.inPlace; {
	case d != nil && !d.changesPod(), inWindow && (mayDisrupt || d != nil && !d.Plan.Disrupts()):
		return p.admit(ctx, pod, v)
	case d != nil:
		p.note(pod, d.Status)
	default:
		p.note(pod, v.stall)
	}
	return nil
}

// start begins updates, in order, for as long as the quotas last.
func (p *planner) start(ctx context.Context) error {
	for i, pod := range p.Pods {
		if i >= p.Window || p.halted || p.spare <= 0 || p.members <= 0 || TakenDown(pod) {
			break
		}
		if hasBegun(pod) {
			continue
		}
		if !p.CanUpdate(pod) {
			break
		}
		v, err := p.judge(ctx, pod)
		if err != nil {
			return err
		}
		if v == (verdict{}) {
			continue
		}
		p.spare, p.members = p.spare-1, p.members-1
		if err := p.admit(ctx, pod, v); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) admit(ctx context.Context, pod *corev1.Pod, v verdict) error {
	switch {
	case v.inPlace != nil:
		p.pass.writes = append(p.pass.writes, *v.inPlace)
		p.halt(pod, v.inPlace.Status)
	case v.strict:
		p.halt(pod, inplace.Status{Phase: inplace.BlockedByPolicy, Message: "the policy is " + strictInPlace + ", but it needs a new pod: " + v.newPod})
	case v.newPod != "":
		return p.recreate(ctx, pod, v.desired)
	default:
		p.halt(pod, v.stall)
	}
	return nil
}

func (p *planner) recreate(ctx context.Context, pod, desired *corev1.Pod) error {
	if stale, err := isStale(ctx, p.client, pod); stale || err != nil {
		p.halted, p.pass.retry = true, outcome.Sooner(p.pass.retry, retryConflict)
		return err
	}
	refusal, err := rehearseCreation(ctx, p.client, desired)
	if p.halt(pod, refusal) || err != nil {
		return err
	}
	if isReady(pod) {
		if err := call(p.Reconfigure, pod); err != nil {
			return err
		}
		if err := call(p.Switchover, pod); err != nil {
			return err
		}
	}
	p.pass.Recreate = append(p.pass.Recreate, pod)
	p.troubles = slices.DeleteFunc(p.troubles, func(t trouble) bool { return t.pod == pod.Name })
	return nil
}

// note keeps a status for the report if it tells of trouble.
func (p *planner) note(pod *corev1.Pod, status inplace.Status) bool {
	troubled := status.Phase == inplace.Stalled || status.Phase == inplace.BlockedByPolicy || status.Phase == inplace.NeedsRecreate
	if troubled {
		p.troubles = append(p.troubles, trouble{pod.Name, status})
		p.pass.retry = outcome.Sooner(p.pass.retry, status.RequeueAfter)
	}
	return troubled
}

// halt is note, and starts no further update after trouble.
func (p *planner) halt(pod *corev1.Pod, status inplace.Status) bool {
	troubled := p.note(pod, status)
	p.halted = p.halted || troubled
	return troubled
}

func isReady(pod *corev1.Pod) bool { return condition.IsTrue(pod, corev1.PodReady) }

func call(hook func(*corev1.Pod) error, pod *corev1.Pod) error {
	if hook == nil {
		return nil
	}
	return hook(pod)
}
