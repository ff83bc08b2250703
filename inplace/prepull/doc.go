// Package prepull gets an update's images onto the node while the pod still serves. Without it,
// the kubelet stops a container first and pulls afterwards, so a slow pull is downtime and a
// mistyped tag is an outage.
//
// Give the updater the puller of [New], and ask for it in each target that wants it:
//
//	puller := prepull.New(clientset.CoreV1(), prepull.Options{})
//	updater := inplace.NewUpdater(pods, inplace.Options{Cluster: cluster, Puller: puller})
//	target, err := inplace.NewTarget(template, inplace.TargetOptions{PrePull: true})
//
// # How it pulls
//
// There is no node agent. The puller makes a small, short-lived pod on the workload's node, with
// the new images and a command under /dev/null/, where no image can have one. The kubelet pulls
// the images and then fails to start them, so none of their code runs.
//
// The workload's pod owns the pulling pod. Pods of one namespace that need the same images on
// the same node, with the same credentials, share one, and the last to leave deletes it.
//
// # When it cannot
//
// A pull that fails stalls the update with [inplace.ReasonImagePullFailed], and a node or a quota
// with no room for the pulling pod stalls it with [inplace.ReasonNoRoomToPull]. Either way the
// workload's containers are untouched, and the updater tries again later.
//
// The puller creates and deletes pods. docs/rbac.md has its permissions.
package prepull
