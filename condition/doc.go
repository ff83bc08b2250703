// Package condition reads, sets and removes one pod condition without touching the rest of the
// pod's status. It also keeps a readiness gate that several controllers can hold closed.
//
// # Reading
//
// [Get] and [IsTrue] do no I/O and allocate nothing, so they suit event filters.
//
// # Writing
//
// A [Writer] sends a patch that names one condition. Other conditions survive it, and so do status
// fields that the caller's version of k8s.io/api lacks, which an update of the whole status erases.
// Writers of different types never conflict. Each patch carries the pod's UID, so none lands on a
// later pod of the same name.
//
//	pods := podadapter.NewRuntimeWithReader(mgr.GetClient(), mgr.GetAPIReader())
//	writer := condition.NewWriter(pods, condition.Options{})
//
//	// In Reconcile:
//	if caughtUp && !condition.IsTrue(pod, "example.com/CaughtUp") {
//		_, err := writer.Set(ctx, pod, corev1.PodCondition{Type: "example.com/CaughtUp", Status: corev1.ConditionTrue})
//		if podadapter.IsPodMissing(err) || podadapter.IsPodReplaced(err) {
//			return ctrl.Result{}, nil
//		}
//		return ctrl.Result{}, err
//	}
//
// A Writer always writes, because the pod that it is given may be stale. Set and Remove never retry.
// Set [Options.Lock] when a write is right only if the pod has not changed since it was read.
//
// The kubelet and the scheduler overwrite their own conditions, Ready among them. To affect
// readiness, list your type in the pod's spec.readinessGates.
//
// # A gate with several holders
//
// [Writer.Hold] closes a readiness gate in the name of a [Holder], and [Writer.Release] opens it once
// the last holder has let go. [Holders] lists them. No holder is lost, however many write at once.
//
// # Permissions
//
// Writing needs the patch verb on pods/status and nothing else.
package condition
