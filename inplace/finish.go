package inplace

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/target"
)

// Finish is [Updater.Hold] for a pod whose target is not at hand, as when its revision is gone. It
// opens the gate of a new pod, sees restarts that are under way to their end and calls off a drain.
// The pod needs no stamp. Of the options, only Owner, the gate's and those for waiting count.
//
// Done means that nothing is unfinished, and not that the pod has any template. While values are
// still to be written, the pod serves and is Waiting with [ReasonHeld]. The result has no plan.
func (u *Updater) Finish(ctx context.Context, pod *corev1.Pod, options TargetOptions) (Result, error) {
	none, err := exported(target.None(target.Options(options)))
	if err != nil {
		return Result{Pod: pod}, err
	}
	result, err := u.Hold(ctx, pod, none)
	result.Plan = Plan{}
	return result, err
}
