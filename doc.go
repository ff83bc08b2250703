// Package podupdate is the root of a library of Kubernetes pod update primitives. With them a
// controller changes a running pod's images, resources and metadata without recreating it, and
// knows for certain when that cannot be done. This package has no code.
//
// Start with [github.com/podupdate/podupdate/inplace], which plans an update, carries it out and
// reports its progress. The other packages also stand alone:
//
//   - podadapter sends one patch to a pod, its resize or its status.
//   - condition reads, sets and removes one pod condition, and keeps a gate with several holders.
//   - hashing has the kubelet's container hash and a stable fingerprint of a template.
//   - storage compares a pod and its claims with claim templates.
//   - fake is a pod API server and a kubelet for tests.
//
// Optional parts are subpackages: inplace/resize resizes a pod with no template,
// inplace/prepull pulls images ahead of an update, and inplace/kruise and podadapter/compat serve forks of Kruise.
package podupdate
