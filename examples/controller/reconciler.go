package main

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/storage"
)

type reconciler struct {
	client client.Client
	// rawPods creates pods from JSON.
	rawPods  dynamic.NamespaceableResourceInterface
	cluster  inplace.Cluster
	updater  *inplace.Updater
	rollouts *rollouts
	events   events.EventRecorder
	metrics  *metrics
}

// Reconcile makes one pass over a set.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set := &api.PodSet{}
	if err := r.client.Get(ctx, request.NamespacedName, set); apierrors.IsNotFound(err) || set.DeletionTimestamp != nil {
		// The garbage collector removes the pods. The claims have no owner, and stay.
		r.rollouts.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	ro := r.rollouts.of(set)
	// After an invalid edit, the last valid spec stays in force: no pod is left half drained.
	ro.revise(set)
	if err := ro.readPods(ctx, r.client); err != nil {
		return reconcile.Result{}, err
	}
	if ro.revision != nil {
		if err := r.syncPods(ctx, ro); err != nil {
			return reconcile.Result{}, err
		}
	}
	if err := r.writeStatus(ctx, ro); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: ro.untilDue()}, nil
}

// syncPods visits the pods that have changed or are due, and those that wait for the budget for
// as long as it has room.
func (r *reconciler) syncPods(ctx context.Context, ro *rollout) error {
	if err := ro.budget.Refresh(ctx, ro.pods(), ro.replicas, ro.maxUnavailable); err != nil {
		return err
	}
	now, full := time.Now(), false
	for _, m := range ro.members {
		if m.due(now) || m.held() && !full {
			result, err := r.syncPod(ctx, ro, m)
			r.report(ctx, ro, m, result, err)
			full = full || m.held()
		}
	}
	return nil
}

func (r *reconciler) syncPod(ctx context.Context, ro *rollout, m *member) (inplace.Result, error) {
	switch {
	case m.pod == nil:
		return r.create(ctx, ro, m)
	case m.pod.DeletionTimestamp != nil:
		// Hold writes nothing to a terminating pod, but ends its pre-pull.
		return r.updater.Hold(ctx, m.pod, ro.target)
	case m.pod.UID == m.deleted:
		return inplace.Result{Status: m.status}, nil
	case m.ordinal >= ro.replicas:
		return r.remove(ctx, ro, m, m.pod, inplace.Status{Reason: reasonScaledDown, Message: "the set has fewer replicas"})
	}

	// Storage comes first: a pod that needs other volumes is not worth an update in place.
	claims, err := r.syncClaims(ctx, ro, m.pod)
	if err != nil {
		return r.hold(ctx, ro, m.pod, "its claims are not in order", err)
	}
	if claims.Action == storage.RecreatePod && ro.policy != inplace.InPlaceOnly {
		return r.remove(ctx, ro, m, m.pod, storageStatus(claims))
	}

	result, err := ro.budget.Reconcile(ctx, r.updater, m.pod, ro.target)
	switch {
	case err != nil:
		return result, err
	case result.Phase == inplace.NeedsRecreate:
		return r.remove(ctx, ro, m, result.Pod, result.Status)
	case result.Phase == inplace.Ended:
		return r.replaceEnded(ctx, ro, m, result)
	case result.Phase == inplace.Done:
		result.Status = storageStatus(claims)
	}
	return result, nil
}

// remove deletes a pod if the budget has room. The pass that sees it gone makes the next one.
func (r *reconciler) remove(ctx context.Context, ro *rollout, m *member, pod *corev1.Pod, why inplace.Status) (inplace.Result, error) {
	spent, err := ro.budget.Spend(pod, func() error {
		if m.ordinal < ro.replicas {
			if err := r.prepareReplacement(ctx, ro, pod.Name); err != nil {
				return err
			}
		}
		return r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	})
	if !spent || err != nil {
		return r.hold(ctx, ro, pod, "it waits to be deleted: "+why.Message, err)
	}
	m.deleted = pod.UID
	r.reportDelete(ro, m, why)
	return inplace.Result{Status: inplace.Status{Phase: inplace.Ended, Reason: inplace.ReasonPodTerminating, Message: why.Message}}, nil
}

// hold looks after the gate of a pod that cannot go on, so that it serves meanwhile.
func (r *reconciler) hold(ctx context.Context, ro *rollout, pod *corev1.Pod, why string, cause error) (inplace.Result, error) {
	result, err := r.updater.Hold(ctx, pod, ro.target)
	result.Phase, result.Reason, result.Message = inplace.Waiting, inplace.ReasonHeld, why
	return result, cmp.Or(cause, err)
}

// replaceEnded lets a pod reach a minimum age, so that one which fails at once makes no hot loop.
func (r *reconciler) replaceEnded(ctx context.Context, ro *rollout, m *member, ended inplace.Result) (inplace.Result, error) {
	if ended.RequeueAfter = time.Until(m.pod.CreationTimestamp.Add(10 * time.Second)); ended.RequeueAfter > 0 {
		return ended, nil
	}
	return r.remove(ctx, ro, m, m.pod, ended.Status)
}
