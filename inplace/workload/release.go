package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/podadapter"
)

// Release takes the place of [Roller.Reconcile] for a workload that is gone, or that the caller no longer
// rolls out. It calls drains off and sees restarts to their end, so that the pods serve, and then forgets
// the workload, of which it needs only the type, the namespace and the name. Call it again when one of the
// pods changes, and after requeueAfter unless that is zero. Of the options, those count that
// [inplace.Updater.Finish] goes by, except Pauses.
//
// It opens the gates of new pods. It also finds the pods that an earlier process has left drained: at once
// if they have no owner. Otherwise another controller may be updating them, so it waits
// until that update is past its deadline.
func (r *Roller) Release(ctx context.Context, workload client.Object, options inplace.TargetOptions) (requeueAfter time.Duration, err error) {
	switch {
	case r == nil || r.cache == nil:
		return 0, errNoClient
	case isNil(workload) || workload.GetNamespace() == "" || workload.GetName() == "":
		return 0, errors.New("the workload is nil, or has no namespace or no name")
	}
	var list corev1.PodList
	if err := r.cache.List(ctx, &list, client.InNamespace(workload.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		return 0, fmt.Errorf("reading the pods: %w", err)
	}
	ro, unfinished := r.remembered(workload), false
	ro.passing.Lock()
	defer ro.passing.Unlock()
	// If the workload is taken up again, its next pass has to look at every pod.
	ro.revision = ""
	for i := range list.Items {
		pod := &list.Items[i]
		m, owner := ro.byName[pod.Name], metav1.GetControllerOfNoCopy(pod)
		ours := m.has(pod) && (owner == nil || owner.UID == ro.uid)
		if !ours {
			if abandoned, after := r.isAbandoned(workload.GetName(), pod, options); !abandoned {
				requeueAfter = outcome.Sooner(requeueAfter, after)
				continue
			}
		}
		status, podErr := r.letServe(ctx, pod, ours && m.unconfirmed, options)
		// Held means that the pod serves, and has values that nobody is going to write.
		unfinished = unfinished || ours && status.Phase != inplace.Done && status.Phase != inplace.Ended && status.Reason != inplace.ReasonHeld
		requeueAfter, err = outcome.Sooner(requeueAfter, status.RequeueAfter), cmp.Or(err, podErr)
	}
	if !unfinished && err == nil {
		r.forget(workload)
	}
	return requeueAfter, err
}

// isAbandoned reports whether a set of this name has made the pod, and nobody is going to open its gate.
// If only time will tell, it says how long that takes.
func (r *Roller) isAbandoned(set string, pod *corev1.Pod, options inplace.TargetOptions) (abandoned bool, after time.Duration) {
	gate := cmp.Or(options.Gate, inplace.DefaultGate)
	if !isMadeBy(set, pod) || len(podview.GatesToOpen(pod, gate)) == 0 {
		return false, 0
	}
	// Any controller opens the gate of a new pod, and Kubernetes goes on making pods from revisions that have it.
	if metav1.GetControllerOfNoCopy(pod) == nil || condition.Get(pod, gate) == nil {
		return true, 0
	}
	status, err := inplace.Progress(pod, r.clock.Now())
	if err != nil || status.Reason == inplace.ReasonPaused {
		return false, 0
	}
	return status.Phase == inplace.Stalled, status.RequeueAfter
}

// letServe reads the pod from the server if the cache may not show its drain yet.
func (r *Roller) letServe(ctx context.Context, pod *corev1.Pod, reread bool, options inplace.TargetOptions) (status inplace.Status, err error) {
	if reread {
		fresh := &corev1.Pod{}
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(pod), fresh); err != nil || fresh.UID != pod.UID {
			return inplace.Status{Phase: inplace.Ended}, client.IgnoreNotFound(err)
		}
		pod = fresh
	}
	result, err := r.updater.Finish(ctx, pod, finishing(options))
	if podadapter.IsPodMissing(err) || podadapter.IsPodReplaced(err) {
		return inplace.Status{Phase: inplace.Ended}, nil
	}
	return result.Status, err
}

// isMadeBy reports whether a StatefulSet or DaemonSet of this name has made the pod, whoever owns it now.
func isMadeBy(set string, pod *corev1.Pod) bool {
	return pod.GenerateName == set+"-" && revisionLabel(pod) != ""
}

// finishing returns what [inplace.Updater.Finish] needs of options, which may be invalid otherwise. It
// leaves out the pauses, since only a target can be resumed.
func finishing(options inplace.TargetOptions) inplace.TargetOptions {
	return inplace.TargetOptions{
		Owner: options.Owner, Gate: options.Gate, NoDrain: options.NoDrain, Witness: options.Witness,
		Deadline: max(options.Deadline, 0), ResizeDeadline: max(options.ResizeDeadline, 0),
		SettlePeriod: max(options.SettlePeriod, 0), PauseDeadline: max(options.PauseDeadline, 0),
	}
}
