// Package workload rolls a new template out to the pods of a StatefulSet or DaemonSet, in place.
//
// The set needs the update strategy OnDelete or, for a StatefulSet, the policies that go with
// [InPlaceAnnotation]. Kubernetes then keeps the revisions and creates the pods, and leaves the updates to
// you. The pods need the readiness gate [inplace.DefaultGate], from the template or from those policies.
// Make one [Roller], and call [Roller.Reconcile] whenever the set, its pods or its
// ControllerRevisions change, and after the result's RequeueAfter. For a set that is gone, call
// [Roller.Release]. docs/workloads.md has the rules.
//
// A controller that creates its own pods gets the same loop from [Roller.ReconcileCustom].
// Package workloadtest stands in for Kubernetes' controllers in a test.
package workload
