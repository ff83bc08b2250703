// Package kruise puts package inplace behind OpenKruise's controllers, and moves running pods from
// Kruise's own in-place update and back, with no restart. docs/kruise.md has the whole glue.
//
// # Kruise's verbs
//
// A [Control] has CanUpdateInPlace, Update and Refresh, with Kruise's feature gates as [Options].
// [Updating] says whether a pod's update is unfinished, and [NeedsRefresh] whether an event matters.
// Both read Kruise's records as well as ours. [WithStall] puts a stall or a refusal into a workload's
// status. Only a Control does I/O.
//
// # Taking over
//
// Kruise leaves a pod settled, in its grace period, waiting for a container, or between two
// batches. In all but the first, the pod's revision label is ahead of what it runs. A Control takes
// such pods over by itself. For a controller with a loop of its own, [TakeOver] returns one write
// that turns Kruise's records into ours, after which [inplace.Updater] finishes the update, or goes
// on to any other target:
//
//	write, err := kruise.TakeOver(pod, current, time.Now())
//	if write != nil {
//		pod, err = write.Send(ctx, pods, pod)
//	}
//
// Kruise's records are not trusted. They say which values are left to write; the values themselves come
// from the caller's target. [Priorities] reads the order of a pod's containers, and [Witness] accepts
// the report of Kruise's node daemon that a container has restarted. Both go into
// [inplace.TargetOptions].
//
// # Handing back
//
// [HandBack] removes our records from a settled pod, for a controller that returns to Kruise's
// own code.
package kruise
