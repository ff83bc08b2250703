// Package storage compares a pod and its claims with a workload's claim templates, and says what
// would make them match. It does no I/O and modifies no argument.
//
// A pod's volumes are immutable, so a new claim template needs a new pod, whatever else could be
// updated in place. A larger size needs a patch to the claim and no new pod. A smaller size or
// another class cannot be had at all, and a controller that recreates the pod for it does so for
// ever. This package tells these apart.
//
// # Checking a pod
//
// [CheckStatefulSet] takes a StatefulSet. For any other workload, fill in a [Workload] with a
// [NamingRule] and call [Check]. Both look only at the pod's volumes unless the [Cluster] holds the
// live claims.
//
//	result, err := storage.CheckStatefulSet(pod, set, storage.Cluster{Claims: &claims, Classes: &classes, Version: server})
//	if err != nil {
//		return err // no verdict: delete nothing
//	}
//	for _, p := range result.Patches {
//		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}
//		if err := c.Patch(ctx, claim, client.RawPatch(p.Type, p.Data)); err != nil {
//			return err
//		}
//	}
//	if result.Action == storage.RecreatePod {
//		// Delete the pod with a UID precondition, within the workload's own budget.
//	}
//
// The [Result] has one overall [Action] and a [Mismatch], with a stable [Reason], for each
// difference. No result asks for a claim to be deleted.
//
// # Without a pod
//
// [Compare] judges a change from one list of claim templates to another, as in a webhook.
package storage
