package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/examples/internal/operator"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

// A reconciler serves the sets of one kind.
type reconciler struct {
	kind    string
	empty   client.Object
	client  client.Client
	roller  *workload.Roller
	events  events.EventRecorder
	metrics *metrics
	// reported needs no lock, since the controller has one worker.
	reported map[types.NamespacedName]news
}

// news is an event about a whole set.
type news struct {
	set                   types.UID
	kind, reason, message string
}

// Reconcile makes one pass over a set.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set := r.empty.DeepCopyObject().(client.Object)
	set.SetNamespace(request.Namespace)
	set.SetName(request.Name)
	if err := r.client.Get(ctx, request.NamespacedName, set); err != nil && !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	options, served, invalid := optionsOf(set.GetAnnotations())
	if !served {
		// The set is gone or no longer ours, and may have left a pod drained.
		delete(r.reported, request.NamespacedName)
		r.metrics.show(r.kind, request.NamespacedName, workload.Result{})
		after, err := r.roller.Release(ctx, set, inplace.TargetOptions{})
		// The condition must not go on saying that a later generation has rolled out.
		return requeue(ctx, after, cmp.Or(err, r.publish(ctx, set, 0, false)))
	}
	result, err := r.roller.Reconcile(ctx, set, options)
	err = cmp.Or(invalid, err)
	for _, move := range result.Moves {
		log.FromContext(ctx).Info("Pod moved", "pod", move.Pod, "to", move.To.String(), "after", move.After)
	}
	r.metrics.show(r.kind, request.NamespacedName, result)
	r.report(set, result, err)
	if set.GetDeletionTimestamp() == nil {
		err = cmp.Or(err, r.publish(ctx, set, options.Partition, err == nil && result.Phase == inplace.Done))
	}
	return requeue(ctx, result.RequeueAfter, err)
}

// requeue keeps the roller's own timing where it has one: the backoff after an error can grow to many
// minutes, and a drained pod would wait that long.
func requeue(ctx context.Context, after time.Duration, err error) (reconcile.Result, error) {
	if err != nil && after > 0 {
		// A set that is invalid has its event, and is looked at every second.
		if !errors.Is(err, workload.ErrInvalid) {
			log.FromContext(ctx).Error(err, "Cannot roll out")
		}
		err = nil
	}
	return reconcile.Result{RequeueAfter: after}, err
}

func (r *reconciler) report(set client.Object, result workload.Result, err error) {
	for _, evicted := range result.Deleted {
		operator.PodEvent(r.events, set, evicted.Pod.Name, corev1.EventTypeNormal, "Evicted", evicted.Status)
	}
	n := news{set: set.GetUID(), kind: corev1.EventTypeWarning, reason: string(result.Reason), message: result.String()}
	switch {
	case errors.Is(err, workload.ErrInvalid):
		n.reason, n.message = "Invalid", err.Error()
	case err != nil:
		n.reason, n.message = string(workload.ReasonError), err.Error()
	case result.Phase == inplace.Done:
		n.kind, n.reason = corev1.EventTypeNormal, "RolledOut"
		n.message = fmt.Sprintf("%d of %d pods have revision %s", result.Updated, result.Pods, result.Revision)
	case result.Phase == inplace.Waiting && result.Reason == inplace.ReasonHeld:
		n.kind = corev1.EventTypeNormal
	case result.Phase == inplace.Waiting, result.Phase == inplace.Ended:
		return
	}
	if key := client.ObjectKeyFromObject(set); r.reported[key] != n {
		r.reported[key] = n
		r.events.Eventf(set, nil, n.kind, n.reason, "RollOut", "%s", operator.Shorten(n.message))
	}
}

// podChanged maps a pod to its set, and spares the roller a listing of the set's other pods.
func (r *reconciler) podChanged(_ context.Context, pod client.Object) []reconcile.Request {
	// An orphan still has the name of the set that made it, and may be behind a closed gate.
	set := types.NamespacedName{Namespace: pod.GetNamespace(), Name: strings.TrimSuffix(pod.GetGenerateName(), "-")}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != r.kind || set.Name == "" {
		return nil
	} else if owner != nil {
		set.Name = owner.Name
	}
	r.roller.Changed(set, pod.GetName())
	return []reconcile.Request{{NamespacedName: set}}
}
