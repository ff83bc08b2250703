// Package kruise moves running pods from OpenKruise's in-place update to package inplace, and
// back, with no restart. It does no I/O.
//
// # Taking over
//
// Kruise leaves a pod settled, in its grace period, waiting for a container, or between two
// batches. In all but the first, the pod's revision label is ahead of what it runs. [TakeOver]
// returns one write that turns Kruise's records into ours, after which [inplace.Updater]
// finishes the update, or goes on to any other target:
//
//	write, err := kruise.TakeOver(pod, current, time.Now())
//	if write != nil {
//		pod, err = write.Send(ctx, pods, pod)
//	}
//
// Kruise's records are not trusted. They say which values are owed; the values themselves come
// from the caller's target.
//
// # Keeping Kruise's behaviour
//
// [Priorities] reads the order of a pod's containers, and [Witness] accepts the word of Kruise's
// node daemon that a container has restarted. Both go into [inplace.TargetOptions]. To leave the
// restart for a changed env value to that daemon, set [inplace.StaleEnvAgent] too.
//
// # Handing back
//
// [HandBack] removes our records from a settled pod, for a controller that returns to Kruise's
// own code.
package kruise
