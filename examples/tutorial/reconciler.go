package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

const replicas, maxUnavailable = 3, 1

type reconciler struct {
	client  client.Client
	live    client.Reader // No cache serves it.
	updater *inplace.Updater
	targets inplace.TargetCache
	// budgets needs no lock while the controller has one worker.
	budgets map[client.ObjectKey]*inplace.Budget
}

func newReconciler(c client.Client, live client.Reader, options inplace.Options) *reconciler {
	updater := inplace.NewUpdater(podadapter.NewRuntimeWithReader(c, live), options)
	return &reconciler{client: c, live: live, updater: updater, budgets: map[client.ObjectKey]*inplace.Budget{}}
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	set := &corev1.PodTemplate{}
	if err := r.client.Get(ctx, request.NamespacedName, set); apierrors.IsNotFound(err) {
		delete(r.budgets, request.NamespacedName)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	target, err := r.targets.ForTemplate(&set.Template, inplace.TargetOptions{GracePeriod: time.Second})
	if err != nil {
		return ctrl.Result{}, err
	}
	// A pod that cannot be created must not keep the others' gates closed.
	pods, podsErr := r.ensurePods(ctx, set, target)
	result, err := r.rollOut(ctx, r.budgetOf(set), pods, target)
	if err := errors.Join(podsErr, err); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

// ensurePods returns the pods that exist, and creates the others.
func (r *reconciler) ensurePods(ctx context.Context, set *corev1.PodTemplate, target *inplace.Target) (pods []*corev1.Pod, _ error) {
	var errs []error
	for i := range replicas {
		pod, name := &corev1.Pod{}, fmt.Sprintf("%s-%d", set.Name, i)
		switch err := r.client.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, pod); {
		case apierrors.IsNotFound(err):
			errs = append(errs, r.create(ctx, set, name, target))
		case err != nil:
			errs = append(errs, err)
		case !metav1.IsControlledBy(pod, set):
			errs = append(errs, fmt.Errorf("pod %s belongs to someone else", name))
		default:
			pods = append(pods, pod)
		}
	}
	return pods, errors.Join(errs...)
}

func (r *reconciler) create(ctx context.Context, set *corev1.PodTemplate, name string, target *inplace.Target) error {
	pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: name}, Spec: set.Template.Spec})
	if err != nil {
		return err
	}
	if err := ctrl.SetControllerReference(set, pod, r.client.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, pod)) // The cache may be behind.
}

func (r *reconciler) budgetOf(set *corev1.PodTemplate) *inplace.Budget {
	key := client.ObjectKeyFromObject(set)
	if r.budgets[key] == nil {
		r.budgets[key] = inplace.NewBudget(r.live, inplace.BudgetOptions{Selection: []client.ListOption{client.InNamespace(set.Namespace)}})
	}
	return r.budgets[key]
}

func (r *reconciler) rollOut(ctx context.Context, budget *inplace.Budget, pods []*corev1.Pod, target *inplace.Target) (ctrl.Result, error) {
	errs := []error{budget.Refresh(ctx, pods, replicas, maxUnavailable)}
	wait := 30 * time.Second // A budget can gain room with no event.
	for _, pod := range pods {
		result, err := budget.Reconcile(ctx, r.updater, pod, target) // Restarts only if there is room.
		errs = append(errs, err)
		if result.Phase == inplace.NeedsRecreate || result.Phase == inplace.Ended && pod.DeletionTimestamp == nil {
			seen := client.Preconditions{UID: &pod.UID, ResourceVersion: &result.Pod.ResourceVersion}
			_, err := budget.Spend(result.Pod, func() error { return r.client.Delete(ctx, pod, seen) }) // Deletes only if there is room.
			errs = append(errs, client.IgnoreNotFound(err))
		}
		if result.RequeueAfter > 0 {
			wait = min(wait, result.RequeueAfter)
		}
		if result.Phase != inplace.Done {
			ctrl.LoggerFrom(ctx).Info(result.String(), "pod", pod.Name)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err // Beside an error, RequeueAfter would be ignored.
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}
