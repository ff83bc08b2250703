// Package inplace changes a running pod's images, resources and metadata without recreating it,
// and says when only a new pod will do. In the repository, docs/tutorial.md builds a controller
// with it, and docs/concepts.md defines its terms at more length.
//
// # A controller
//
// A [Target] is a pod template, checked and prepared, with your options. An [Updater] brings one pod
// to a target. A [Budget] limits how many of a workload's pods are out of service at once.
//
//  1. Make one updater with [NewUpdater], and give it what [Discover] says of the cluster.
//  2. Make a target for each revision of the template, with [NewTarget] or a [TargetCache].
//  3. Pass each new pod through [Target.Stamp] before you create it.
//  4. Keep one budget for each workload. In each reconcile call [Budget.Refresh], and then
//     [Budget.Reconcile] for every pod.
//  5. Where the phase is [NeedsRecreate], delete the pod inside [Budget.Spend].
//  6. Come back when a pod changes, and after the shortest RequeueAfter.
//
// [Updater.Reconcile] alone starts at once, so a loop over all replicas restarts them together. For a
// StatefulSet or a DaemonSet, [github.com/podupdate/podupdate/inplace/workload] does all of this in one call.
//
// # What is compared
//
// The stamp is an annotation that describes the template last applied to a pod. A [Plan] compares
// that with the target, and only the difference is written. So what admission or another controller
// did to the pod is not undone. For a pod that has no stamp, see [Target.From], [Adopt] and
// [Target.Vouched]. Any difference that is not known to be safe in place, even in a field that the Go
// types lack, is a reason to recreate.
//
// # What is done
//
// Resizes that need no restart go first. Then, only if a container will restart, the pod is drained:
// its readiness gate is closed, it turns unready, and the grace period passes. The containers restart,
// and the gate opens when the new ones run. All state is on the pod, in the stamp and a second
// annotation, the progress record. So any replica can resume after any write, and a new target can take
// over at any point.
//
// # Without I/O
//
// The [Updater] is a thin loop around pure functions, which callers can use alone: [Compare]
// for two templates, [PlanPod] for a live pod, [NextStep] for the next write, and [Progress],
// [Unavailable] and [Restarts] for what a pod's own record says. None changes its arguments.
package inplace
