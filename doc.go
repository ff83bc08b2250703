// Package podupdate is the root of a library of Kubernetes pod update primitives. With them a
// controller changes a running pod's images, resources and metadata without recreating it, and
// is told when only a new pod will do. This package has no code.
//
// Start with the package for your case:
//
//   - [github.com/podupdate/podupdate/inplace/workload] rolls out a StatefulSet or a DaemonSet.
//   - [github.com/podupdate/podupdate/inplace] is for a controller that creates its own pods. It plans
//     an update, carries it out under a budget and reports its progress.
//   - [github.com/podupdate/podupdate/inplace/resize] changes a pod's CPU and memory, with no template.
//   - [github.com/podupdate/podupdate/condition] reads, sets and removes one pod condition, and keeps
//     a readiness gate that several controllers hold.
//   - [github.com/podupdate/podupdate/inplace/kruise] and podadapter/compat are for forks of Kruise.
//   - [github.com/podupdate/podupdate/inplace/kubeblocks] is for forks of KubeBlocks.
//
// These help:
//
//   - inplace/prepull pulls images ahead of an update.
//   - storage compares a pod and its claims with claim templates.
//   - podadapter sends one patch to a pod, its resize or its status.
//   - hashing has the kubelet's container hash and a stable fingerprint of a template.
//   - fake is a pod API server and a kubelet for tests.
//
// In the repository, docs/concepts.md defines the terms, and docs/tutorial.md builds a controller.
package podupdate
