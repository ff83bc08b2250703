// Package inplace changes a running pod's images, resources and metadata without recreating it,
// and says for certain when that cannot be done.
//
// # A whole controller
//
// Make one [Updater], and one [Target] for each revision of a template:
//
//	cluster, err := inplace.Discover(discoveryClient)
//	pods := podadapter.NewRuntimeWithReader(mgr.GetClient(), mgr.GetAPIReader())
//	updater := inplace.NewUpdater(pods, inplace.Options{Cluster: cluster})
//	target, err := inplace.NewTarget(&set.Spec.Template, inplace.TargetOptions{})
//
// Pass each new pod through [Target.Stamp] before creating it. Then, whenever a pod changes:
//
//	result, err := updater.Reconcile(ctx, pod, target)
//	if result.Phase == inplace.NeedsRecreate {
//		// Delete the pod, under your own budget. result.Plan names the fields that forced it.
//	}
//	return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
//
// # What is compared
//
// A plan compares the template last applied with the new one, and applies the difference to
// the pod. What admission or another controller did to the pod is therefore never undone. The
// template last applied is known from the stamp. For a pod that has none, see [Target.From],
// [Target.Vouched] and [Adopt]. Any difference that is not known to be safe in place, even in a
// field that the Go types lack, is a reason to recreate.
//
// # What is done
//
// Resizes that need no restart go first. Then, only if a container will restart, the readiness
// gate is closed, the pod turns unready, the grace period passes, containers restart, and the
// gate opens when the new ones run. All state is in two annotations on the pod, so any
// replica can resume after any write, and a new target can take over at any point.
//
// # Without I/O
//
// The [Updater] is a thin loop around pure functions, which callers can use alone: [Compare]
// for two templates, [PlanPod] for a live pod, [NextStep] for the next write, and [Progress],
// [Unavailable] and [Restarts] for what a pod's own record says. None changes its arguments.
package inplace
