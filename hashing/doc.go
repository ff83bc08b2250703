// Package hashing has two kinds of digest. It links neither client-go nor controller-runtime.
//
// # The kubelet's
//
// A kubelet restarts a container when the hash of its spec changes. [Container] is that hash
// from 1.31 on, bit for bit, and [ContainerForKubelet] gives an older kubelet's as well.
// [WillRestart] answers the question behind them: will the kubelet restart this container for
// this change?
//
// # A template's
//
// [Template] and [TemplateJSON] return a [Fingerprint]: a digest for each field of a pod template
// that cannot change in place. It is the same for every spelling of one template, under every
// version of k8s.io/api, so it is safe to store. [Fingerprint.Diff] names the fields that differ.
// A controller that has a revision hash of its own can take it over [StripInPlace] instead.
package hashing
