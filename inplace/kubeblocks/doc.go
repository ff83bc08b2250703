// Package kubeblocks fits [inplace] to a controller that works as KubeBlocks does:
//
//   - It has the live pod and the pod that it would create now, but no old template.
//   - Its own revision hash decides about the fields that cannot change in place. Call this package
//     only for a pod whose hash is current.
//   - It plans a whole pass first, and commits one write for each pod afterwards.
//   - Its pods have no readiness gate. It switches the primary over before a restart instead.
//
// [StageOf] serves the workload's status, [Plan] the planning and [Decision.Commit] the commit.
// Pods are compared as by [inplace.Target.Enforced]. A pod that is up to date is recognised without
// preparing a target, so there is nothing to cache.
//
// docs/kubeblocks.md has the whole glue, and every verdict that differs from KubeBlocks' own.
package kubeblocks
