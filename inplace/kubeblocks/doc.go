// Package kubeblocks fits [inplace] to a controller that works as KubeBlocks does:
//
//   - It has the live pod and the pod that it would create now, but no old template.
//   - Its own revision hash decides about the fields that cannot change in place.
//   - It plans a whole pass first, and commits it afterwards.
//   - Its pods have no readiness gate. It switches the primary over before a restart instead.
//
// [Updater.IsUpdated] and [TakenDown] serve the workload's status. [Updater.Plan] takes the place of
// the loop over its pods, and [Updater.Commit] makes the writes. Pods are compared as by
// [inplace.Target.Enforced], so they need no stamp.
//
// docs/kubeblocks.md has the whole glue, and every verdict that differs from KubeBlocks' own.
package kubeblocks
