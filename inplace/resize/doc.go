// Package resize changes the CPU and memory of a live pod with no template, for autoscalers and
// start-up boosts.
//
//	resizer := resize.New(podadapter.NewRuntime(c), inplace.Options{Cluster: cluster})
//
//	// In Reconcile:
//	result, err := resizer.Resize(ctx, pod, resize.Request{Containers: sizes})
//	if err != nil {
//		return ctrl.Result{}, err
//	}
//	return ctrl.Result{RequeueAfter: result.RequeueAfter}, nil
//
// It compares a [Request] with the pod itself, and changes only the values that are named. A resize
// is one patch to pods/resize. It reads nothing, and touches no gate, label or annotation. [Plan]
// says with no I/O what would happen, by the same rules as an [inplace.Updater].
//
// A workload's Updater may work on the same pod. It leaves a value alone until its template changes
// that value, and a Resizer waits where it would disturb an update that is under way.
//
// Nothing is recorded on the pod, so a [Result] rests on the one version of the pod that was passed.
// docs/resize.md says what that cannot show.
package resize
