package kubeblocks

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
)

// KubeBlocks' policies. Any other is PreferInPlace.
const (
	reCreate      = "ReCreate"
	strictInPlace = "StrictInPlace"
)

// A verdict says how one pod gets to its goal, whatever the quotas. The zero value says that it is there.
type verdict struct {
	desired *corev1.Pod
	// newPod says why the pod is to be replaced.
	newPod string
	// strict says that the policy forbids that.
	strict bool
	// stall is for a goal that no pod can have, or a pod that cannot be planned for.
	stall inplace.Status
	// inPlace is set if none of the above is.
	inPlace *decision
}

// changesPod reports whether the pod is behind in more than a toleration or the end of an update.
func (v verdict) changesPod() bool {
	return v.newPod != "" || v.inPlace != nil && v.inPlace.needsPolicy()
}

func (p *planner) judge(ctx context.Context, pod *corev1.Pod) (verdict, error) {
	if p.updated.has(p.Workload, pod) {
		return verdict{}, nil
	}
	goal, err := p.Goal(pod)
	if err != nil {
		return verdict{}, err
	}
	policy := p.UpdatePolicy
	if goal.isUpgrade(pod, &p.options) {
		policy = p.UpgradePolicy
	}
	replace := func(why string) (verdict, error) {
		return verdict{desired: goal.Desired, newPod: why, strict: policy == strictInPlace}, nil
	}
	switch why := goal.whyNewPod(); {
	case why != "":
		return replace(why)
	case goal.Desired == nil, !hasBegun(pod) && podHas(pod, goal.Desired, &p.options):
		return verdict{}, nil
	case policy != reCreate:
	case p.onlyToolsChange(pod, goal.Desired):
		policy = ""
	case podLacks(pod, goal.Desired, &p.options):
		return replace("the policy is " + reCreate)
	}

	t, err := targetOf(goal.Desired, p.options)
	if err != nil {
		return stalledBy(err, 0), nil
	}
	e, err := p.engine(p.client)
	if err != nil {
		return verdict{}, err
	}
	d, err := e.decide(ctx, pod, t)
	switch {
	case err != nil:
		return stalledBy(err, retryRefusal), nil
	case d.needsPolicy() && d.Phase == inplace.NeedsRecreate:
		return replace(d.Message)
	case d.needsPolicy() && policy == reCreate:
		return replace("the policy is " + reCreate)
	case d.Phase == inplace.Done && d.Write == nil:
		return verdict{}, nil
	}
	return verdict{desired: goal.Desired, inPlace: &d}, nil
}

// stalledBy is for one pod's fault, which as an error would cost the workload its status.
func stalledBy(err error, retry time.Duration) verdict {
	return verdict{stall: inplace.Status{Phase: inplace.Stalled, Reason: inplace.ReasonInvalid, Message: err.Error(), RequeueAfter: retry}}
}

func (p *planner) onlyToolsChange(pod, desired *corev1.Pod) bool {
	return p.OnlyToolsChanged != nil && !lacksAllButImages(pod, desired, &p.options) && p.OnlyToolsChanged(pod, desired)
}

// isStale reports whether the server has deleted or replaced a pod that a cache still shows. To replace it
// again would repeat its switchover, and might delete its successor.
func isStale(ctx context.Context, c client.Client, pod *corev1.Pod) (bool, error) {
	if c == nil {
		return false, nil
	}
	live := &corev1.Pod{}
	err := pastCache{c}.Get(ctx, client.ObjectKeyFromObject(pod), live)
	return live.UID != pod.UID || live.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}

// retryRefusal is how soon a new pod that the server would refuse is offered again.
const retryRefusal = 30 * time.Second

// rehearseCreation asks the server, with a dry run, whether it would take the pod that is to replace one.
// Admission comes before the check of the name, so "already exists" is a yes.
func rehearseCreation(ctx context.Context, c client.Client, desired *corev1.Pod) (refusal inplace.Status, err error) {
	if c == nil || desired == nil {
		return refusal, nil
	}
	err = c.Create(ctx, desired.DeepCopy(), client.DryRunAll)
	var answer apierrors.APIStatus
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return refusal, nil
	case !errors.As(err, &answer):
		return refusal, err
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		// The pod that is to go still counts against the quota.
		return refusal, nil
	case apierrors.IsInvalid(err):
		refusal.Reason = inplace.ReasonInvalid
	case slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden}, answer.Status().Code):
		refusal.Reason = inplace.ReasonWriteDenied
	default:
		return refusal, err
	}
	refusal.Phase, refusal.Message, refusal.RequeueAfter = inplace.Stalled, "a new pod would be refused: "+err.Error(), retryRefusal
	return refusal, nil
}
