package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

type reconciler struct {
	client client.Client
	// rawPods creates pods from JSON.
	rawPods dynamic.NamespaceableResourceInterface
	cluster inplace.Cluster
	roller  *workload.Roller
	events  events.EventRecorder
	metrics *metrics
	// rollouts needs no lock, since the controller has one worker.
	rollouts map[types.NamespacedName]*rollout
}

// Reconcile makes one pass over a set.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	set, key := &api.PodSet{}, request.NamespacedName
	if err := r.client.Get(ctx, key, set); apierrors.IsNotFound(err) || set.DeletionTimestamp != nil {
		// The garbage collector removes the pods. The claims have no owner, and stay.
		r.roller.Forget(key)
		delete(r.rollouts, key)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if ro := r.rollouts[key]; ro == nil || ro.set.UID != set.UID {
		r.rollouts[key] = &rollout{set: set, written: set.Status, lastRecreation: set.Status.LastRecreation}
	}
	ro := r.rollouts[key]
	// After an invalid edit, the last valid spec stays in force: no pod is left half drained.
	ro.revise(set)
	result, err := r.roller.ReconcileCustom(ctx, r.describe(ro))
	if r.report(ro, result); err == nil {
		err = r.writeStatus(ctx, ro, result)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: result.RequeueAfter}, nil
}

// describe puts a set into the terms of the library's rollout loop.
func (r *reconciler) describe(ro *rollout) workload.Custom {
	w := workload.Custom{
		Owner: ro.set, Selector: labels.SelectorFromSet(labels.Set{api.SetLabel: ro.set.Name}),
		Eager: true, IgnoreDisruptionBudgets: true,
		Check:  func(ctx context.Context, pod *corev1.Pod) (inplace.Status, error) { return r.check(ctx, ro, pod) },
		Create: func(ctx context.Context, name string) error { return r.create(ctx, ro, name) },
		Delete: func(ctx context.Context, pod *corev1.Pod) error { return r.delete(ctx, ro, pod) },
	}
	if ro.revision != nil {
		w.Target, w.Revision = ro.target, strconv.FormatInt(ro.generation, 10)
		w.Replicas, w.MaxUnavailable = ro.replicas, ro.maxUnavailable
	}
	return w
}

// check finds the reasons for a delete that the template does not show, and sees to the pod's claims.
func (r *reconciler) check(ctx context.Context, ro *rollout, pod *corev1.Pod) (inplace.Status, error) {
	if ro.isSurplus(pod) {
		return inplace.Status{Phase: inplace.NeedsRecreate, Reason: reasonScaledDown, Message: "the set has fewer replicas"}, nil
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		// The pod reaches a minimum age, so that one which fails at once makes no hot loop.
		ended, err := inplace.Progress(pod, time.Now())
		if ended.RequeueAfter = time.Until(pod.CreationTimestamp.Add(10 * time.Second)); ended.RequeueAfter <= 0 {
			ended.Phase = inplace.NeedsRecreate
		}
		return ended, err
	}
	claims, err := r.syncClaims(ctx, ro, pod)
	return storageStatus(claims, ro.policy), err
}

func (ro *rollout) isSurplus(pod *corev1.Pod) bool {
	ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, ro.set.Name+"-"))
	return err == nil && ordinal >= ro.replicas
}

// delete removes a pod. The pass that sees it gone makes the next one.
func (r *reconciler) delete(ctx context.Context, ro *rollout, pod *corev1.Pod) error {
	if !ro.isSurplus(pod) {
		if err := r.prepareReplacement(ctx, ro, pod.Name); err != nil {
			return err
		}
	}
	return r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
}

// changed maps a pod or a claim to its set, and tells the roller which pod needs a visit.
func (r *reconciler) changed(_ context.Context, object client.Object) []reconcile.Request {
	set := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[api.SetLabel]}
	if set.Name == "" {
		return nil
	}
	pod := object.GetName()
	if _, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim {
		pod = object.GetAnnotations()[api.PodAnnotation]
	}
	r.roller.Changed(set, pod)
	return []reconcile.Request{{NamespacedName: set}}
}
